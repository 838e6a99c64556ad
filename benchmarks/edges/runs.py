"""Running ours and the peers on a problem. Each result is measured once and kept."""

import importlib
import sys
import tempfile
import time
from functools import lru_cache, partial
from pathlib import Path

from caching import files_fingerprint
from peers.inputs import EDGE_COUNTS
from records import Records

from infomlp import pipeline
from infomlp.storage.checksums import fingerprint

from .problems import PROBLEMS, edge_frame

OURS = ("hybrid", "infomlp")
# Each peer's module, and those that it uses.
PEERS = {
    "boosting": ("boosting", "inputs", "scores"),
    "sage": ("sage", "inputs", "tensors"),
    "gcn": ("tuned_gcn", "inputs", "tensors"),
}
SEARCH_SEED = 0


@lru_cache(maxsize=4)
def load(name, seed):
    return PROBLEMS[name](seed)


def _on_new_nodes(problem, method, model, store, seed):
    """`evaluate`'s result for each number of edges."""
    score = partial(pipeline.evaluate, model, problem.new_nodes)
    results = {"0": score()}
    for count in (*EDGE_COUNTS[1:], "all") if method == "hybrid" else ():
        results[str(count)] = score(edges=edge_frame(problem.graph.new_edges(count, seed)), store=store)
    return results


def run_ours(problem, method, seed, device):
    """With no option but the method, the seed and the device."""
    with tempfile.TemporaryDirectory() as folder:
        store, model = Path(folder) / "store", Path(folder) / "model"
        pipeline.preprocess(out=store, seed=seed, **problem.given)
        result = pipeline.train(store, model, method=method, seed=seed, device=device)
        row = {key: result.get(key) for key in ("valid", "test", "without_edges", "best_epoch", "device")}
        if problem.graph and result["metric"] != problem.graph.metric:
            raise ValueError(f"We score by {result['metric']}, and the peers by {problem.graph.metric}.")
        if problem.new_nodes is not None:
            results = _on_new_nodes(problem, method, model, store, seed)
            result = results.get("all", results["0"])
            row |= {"test": result["score"], "by_edges": {count: one["score"] for count, one in results.items()}}
    calibration = result.get("calibration") or {}
    return row | {
        "calibration_error": calibration.get("error"),
        "calibration_by_chance": calibration.get("by_chance"),
        "rank_correlation": result.get("numbers", {}).get("rank_correlation"),
    }


class Runs:
    """Only the `columns` are measured. The others are read from the records, where they are there."""

    def __init__(self, folder, columns, seeds, device):
        self.columns = columns
        self.seeds = seeds
        self.device = device
        self.ours = Records(Path(folder) / "hybrid.jsonl")
        self.peers = {
            peer: Records(Path(folder) / "peers.jsonl", files_fingerprint(*(f"peers/{name}.py" for name in modules)))
            for peer, modules in PEERS.items()
        }

    def _row(self, records, run, **keys):
        def measure():
            started = time.process_time()
            row = run() | {"cpu_seconds": round(time.process_time() - started, 1)}
            print(keys, row, file=sys.stderr, flush=True)
            return row

        if keys["column"] in self.columns:
            return records.once(measure, **keys)
        return next(iter(records.where(**keys)), None)

    def _our_row(self, name, method, seed):
        def run():
            return run_ours(load(name, seed), method, seed, self.device)

        return self._row(self.ours, run, graph=name, column=method, seed=seed)

    def _peer_row(self, name, peer, seed, choice):
        graph = load(name, seed).graph
        keys = {"graph": name, "column": peer, "seed": seed, "split": fingerprint(graph.split.tolist())}
        run = partial(peer_module(peer).fit, graph, choice, seed, self.device)
        return self._row(self.peers[peer], run, **keys, choice=choice)

    def _peer_rows(self, name, peer):
        """The settings are those with the best validation score on one seed."""
        if peer not in self.columns and not self.peers[peer].where(graph=name):
            return []
        choices = peer_module(peer).choices(load(name, SEARCH_SEED).graph)
        trials = [self._peer_row(name, peer, SEARCH_SEED, choice) for choice in choices]
        if None in trials:
            return []
        best = max(trials, key=lambda row: row["valid"])["choice"]
        return [self._peer_row(name, peer, seed, best) for seed in self.seeds]

    def rows(self, name, column):
        """By seed."""
        if column in PEERS:
            rows = self._peer_rows(name, column)
        else:
            rows = [self._our_row(name, column, seed) for seed in self.seeds]
        return {row["seed"]: row for row in rows if row}


def peer_module(peer):
    """Imported late, so that ours runs where a peer's library is missing."""
    return importlib.import_module(f"peers.{PEERS[peer][0]}")
