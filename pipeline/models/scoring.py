"""Running a model over a store's rows, and reporting its scores."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from ...storage.batches import BatchStream
from ...storage.errors import InputError
from ...storage.manifest import Json
from ...storage.sparse_rows import dense
from ...storage.store import FeatureStore
from ..neighbours.names import basis_name
from ..nodes.drift import Drift
from ..nodes.transforms import Transforms
from ..results import Scores
from .architecture import Architecture
from .in_numpy import InNumpy
from .metrics import RANKING, ClassMap, Counts, Decider, Outcome
from .model import Model
from .number_metrics import OF_NUMBERS, number_scores
from .reliability import Reliability

STREAM_BYTES = 96 << 20  # the least that training's budget leaves for rows
SAMPLE_RUNS = 16


def sample_of(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `rows`. A store's rows are shuffled, so a few runs are a fair sample, and are quick to read."""
    if len(rows) <= most:
        return rows
    runs = min(SAMPLE_RUNS, most)
    return np.concatenate([part[: most // runs] for part in np.array_split(rows, runs)])


def _fitted_on(store: FeatureStore, name: str) -> str:
    """The fingerprint of the store on which a GPCA set's components were found. Updates keep them."""
    basis = store.manifest.tables.get(basis_name(name))
    return basis.details["fitted_on"] if basis and basis.kind == "basis" else store.manifest.fingerprint


def diffusion_record(store: FeatureStore, sets: list[str], architecture: Architecture) -> Json:
    """What decides the meaning of diffused sets. A model that reads them needs the same in any other store."""
    if sets == ["x"] and not architecture.diffuses:
        return {}
    config: Mapping[str, object] = store.manifest.config
    tables = [store.feature_table(name) for name in sets]
    record = {key: config[key] for key in ("operator", "self_loops", "directed", "hop_weights", "pagerank")}
    fitted_on = {_fitted_on(store, name) for name, table in zip(sets, tables) if table.details["kind"] == "gpca"}
    if architecture.diffuses:
        fitted_on.add(store.manifest.origin)
    return {**record, "sets": [table.details for table in tables], "store": " ".join(sorted(fitted_on)) or None}


def _check_store(model: Model, store: FeatureStore, theirs: Transforms) -> None:
    ours = model.transforms
    if theirs.width != ours.width:
        raise InputError(f"{store.root} has {theirs.width} features, but the model takes {ours.width}.")
    if model.description["diffusion"]:
        record = diffusion_record(store, model.sets, model.architecture)
        if theirs.blocks != ours.blocks or record != model.description["diffusion"]:
            raise InputError(
                f"{store.root} was scaled or diffused differently from the model's own store. Train on it instead."
            )
    if [block.meaning() for block in theirs.blocks] != [block.meaning() for block in ours.blocks]:
        raise InputError(
            f"{store.root} has other columns or another vocabulary than the model. Give `predict` the node table."
        )


def _hidden_over_graph(model: Model, store: FeatureStore) -> np.ndarray:
    """For every store row, of a model that diffuses between its layers."""
    from .whole_graph import GpcaSmoothing, all_features, operator_of

    options = model.description["options"]
    smoothing = GpcaSmoothing(options["alpha"], options["beta"], options["diffusion_steps"])
    diffusion = smoothing.over(operator_of(store), store.view(options["label_set"]), store.rows())
    operations = InNumpy(model.weights, diffusion)
    return model.architecture.hidden(operations, [operations.diffuse(all_features(store))])


class StoredNodes:
    """A model on a store's own nodes. A store that was scaled differently from the model's own is converted."""

    def __init__(self, model: Model, store: FeatureStore) -> None:
        self.model = model
        self._theirs = Transforms.from_json(store.manifest.transforms)
        _check_store(model, store, self._theirs)
        self.store = model.readable(store)
        self._whole = _hidden_over_graph(model, self.store) if model.architecture.diffuses else None
        self._converts = self._theirs.blocks != model.transforms.blocks
        self._norms = np.empty((len(store), 0), np.float32)
        if self._converts and self._theirs.normalised:
            self._norms = store.column("row_norms").flatten().to_numpy().reshape(len(store), -1)

    def _hidden(self, rows: np.ndarray, values: Mapping[str, np.ndarray], drift: Drift) -> np.ndarray:
        inputs = [values[name].astype(np.float32, copy=False) for name in self.model.sets]
        if self._converts or self.model.architecture.is_linear:  # a first layer takes sparse rows as they are
            inputs = [dense(part) for part in inputs]
        if self._converts:
            inputs = [self.model.intake.scaled(self._theirs.unscale(inputs[0], self._norms[rows]), drift)]
        return self.model.hidden(inputs)

    def _in_chunks(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, range(self.model.chunk_rows, len(rows), self.model.chunk_rows))

    def streamed(self, rows: np.ndarray, drift: Drift) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(rows, hidden layer) in chunks, for ascending rows. The next ones are read meanwhile."""
        model = self.model
        if self._whole is not None:
            yield from ((chunk, self._whole[chunk]) for chunk in self._in_chunks(rows))
            return
        stream = BatchStream(self.store, model.sets, rows, batch_size=model.chunk_rows, memory=STREAM_BYTES, seed=None)
        for chunk, values in stream.epoch(0):
            yield chunk, self._hidden(chunk, values, drift)

    def looked_up(self, rows: np.ndarray, drift: Drift) -> Iterator[np.ndarray]:
        """The hidden layer in chunks, for a few rows in any order."""
        for chunk in self._in_chunks(rows):
            if self._whole is not None:
                yield self._whole[chunk]
            else:
                yield self._hidden(chunk, self.store.read_sets(self.model.sets, chunk), drift)


def hidden_rows(model: Model, store: FeatureStore, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(rows, hidden layer) in chunks."""
    drift = Drift(model.transforms)
    yield from StoredNodes(model, store).streamed(rows, drift)
    drift.report(store.root)


def store_outcomes(model: Model, store: FeatureStore, rows: np.ndarray) -> Iterator[Outcome]:
    """`rows` are labelled, ascending, and there is at least one."""
    classes = ClassMap(model.classes, store.classes)
    for chunk, hidden in hidden_rows(model, store, rows):
        truth = classes.truth(store.labels, chunk)
        yield model.outcome(truth, hidden, len(classes.names))


def _measured(outcomes: Iterable[Outcome], decider: Decider, reliability: Reliability) -> Iterator[Outcome]:
    for outcome in outcomes:
        reliability.add(outcome, decider)
        yield outcome


def _describe_numbers(outcome: Outcome, priors: np.ndarray, metric: str, degrees: np.ndarray | None) -> Scores:
    decider = Decider(multilabel=False)
    report: Scores = {
        "score": outcome.score(metric, decider),
        "baseline": outcome.constant(metric, decider, priors).score(metric, decider),
        "nodes": len(outcome.truth),
        "numbers": number_scores(outcome.truth, outcome.scores),
    }
    if degrees is not None:
        isolated = outcome.subset(degrees == 0)
        connected = outcome.subset(degrees > 0)
        report["isolated"] = {"nodes": len(isolated.truth), "score": isolated.score(metric, decider)}
        report["connected"] = {"nodes": len(connected.truth), "score": connected.score(metric, decider)}
    return report


def describe(
    outcomes: Iterable[Outcome],
    decider: Decider,
    priors: np.ndarray,
    classes: ClassMap,
    metric: str,
    degrees: np.ndarray | None = None,
) -> Scores:
    """The score beside the baseline, by class, and for isolated and connected nodes apart; and the calibration.

    Only a ranking holds every probability at once. The other metrics are counted chunk by chunk.
    """
    if metric in OF_NUMBERS:
        return _describe_numbers(Outcome.join(list(outcomes)), priors, metric, degrees)
    reliability = Reliability()
    outcomes = _measured(outcomes, decider, reliability)
    plain = Decider(decider.multilabel, decider.positive)
    counts: dict[str, Counts] = {}
    scores: dict[str, float | None] = {}
    done = 0
    for outcome in [Outcome.join(list(outcomes))] if metric in RANKING else outcomes:
        views = {"score": outcome, "baseline": outcome.constant(metric, decider, priors)}
        if degrees is not None:
            is_isolated = degrees[done : done + len(outcome.truth)] == 0
            views |= {"isolated": outcome.subset(is_isolated), "connected": outcome.subset(~is_isolated)}
        for name, view in views.items():
            added = view.counts(plain if name == "baseline" else decider)
            counts[name] = counts[name] + added if name in counts else added
            scores[name] = view.score(metric, decider) if metric in RANKING else counts[name].score(metric)
        done += len(outcome.truth)
    by_class = counts["score"].by_class(classes.names)
    report: Scores = {"score": scores["score"], "baseline": scores["baseline"], "nodes": done, "by_class": by_class}
    report["calibration"] = reliability.score()
    if degrees is not None:
        report["isolated"] = {"nodes": counts["isolated"].rows, "score": scores["isolated"]}
        report["connected"] = {"nodes": counts["connected"].rows, "score": scores["connected"]}
    return report


def store_report(model: Model, store: FeatureStore, rows: np.ndarray, metric: str) -> Scores:
    outcomes = store_outcomes(model, store, rows)
    classes = ClassMap(model.classes, store.classes)
    degrees = store.column("degree").to_numpy()[rows]
    return describe(outcomes, model.decider, model.priors, classes, metric, degrees)
