"""What a server counts, for Prometheus. No label takes its value from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from .reloading import Reloader

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("infomlp_requests", "Requests to /predict.", ["status"], registry=registry)
        self.seconds = Histogram("infomlp_request_seconds", "Time to answer one.", buckets=SECONDS, registry=registry)
        self.nodes = Counter("infomlp_nodes", "Nodes that were answered for.", registry=registry)
        self.noted = Counter("infomlp_noted_requests", "Answers with a note on odd input.", registry=registry)
        self._reloads = Gauge("infomlp_reloads", "New models or store versions taken up.", registry=registry)
        self._stale = Gauge("infomlp_stale", "1 while a newer model or store is refused.", registry=registry)
        self._version = Gauge("infomlp_store_version", "The store's version, or 0 with none.", registry=registry)
        self._model = Gauge("infomlp_model", "The model that is served.", ["fingerprint"], registry=registry)

    def text(self, reloader: Reloader) -> bytes:
        served = reloader.served
        store = served.predictor.store
        self._reloads.set(reloader.reloads)
        self._stale.set(reloader.problem is not None)
        self._version.set(store.version if store else 0)
        self._model.clear()
        self._model.labels(served.model_name).set(1)
        return generate_latest(self._registry)
