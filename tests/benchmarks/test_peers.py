"""The peers of benchmarks/hybrid.py get what the page on accuracy says they get, and are scored as we are."""

import importlib
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT

from infomlp.pipeline.models.metrics import Decider, Outcome
from infomlp.pipeline.models.reliability import Reliability

NODES = 200


@pytest.fixture
def peers(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    for module in ("boosting", "inputs", "scores"):
        importlib.import_module(f"peers.{module}")
    return importlib.import_module("peers")


@pytest.fixture
def graph(peers):
    """With loops and repeated edges."""
    rng = np.random.default_rng(0)
    edges = np.hstack([rng.integers(NODES, size=(2, 600)), np.tile(np.arange(NODES), (2, 1))])
    split = rng.choice(["train", "valid", "test"], NODES)
    return peers.inputs.Graph(edges, rng.random(NODES), split, "r2", numbers=rng.random((NODES, 3)))


def test_boosting_reads_only_the_training_labels_of_other_nodes(peers, graph):
    def changed_rows(relabelled):
        labels = graph.labels.copy()
        labels[relabelled] += 1
        before, after = (
            peers.boosting.inputs(one, one.labels[:, None], 2, 0) for one in (graph, replace(graph, labels=labels))
        )
        return set(np.flatnonzero(~np.isclose(before, after, equal_nan=True).all(axis=1)))

    assert not changed_rows(graph.split != "train")
    node = graph.rows("train")[0]
    neighbours = set(graph.edges[:, (graph.edges == node).any(axis=0)].ravel()) - {node}
    assert neighbours and changed_rows(node) == neighbours


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_new_node_gets_so_many_of_its_edges_to_older_nodes(graph, count):
    given = graph.new_edges(count, 0).T.tolist()
    both_ways = {pair for source, target in graph.edges.T.tolist() for pair in ((source, target), (target, source))}
    for node in graph.rows("test"):
        older = {other for one, other in both_ways if one == node and graph.split[other] != "test"}
        found = [other for one, other in given if one == node]
        assert len(set(found) & older) == len(found) == min(count, len(older))


@pytest.mark.parametrize(("classes", "positive"), [(2, 0), (2, 1), (5, None)])
def test_peers_and_models_have_one_calibration_error(peers, classes, positive):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(classes), 1000)
    truth = rng.integers(classes, size=1000)
    ours = Reliability()
    ours.add(Outcome(truth, chances, classes), Decider(False, positive))
    assert peers.scores.calibration_error(truth, chances) == pytest.approx(ours.score()["error"])
