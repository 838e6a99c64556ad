"""The sweep's shortcuts for large graphs, made to apply to a small one."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SMALL, arrays, assert_close, by_id, dense_operator, dense_sum

from infomlp.pipeline import preprocess
from infomlp.pipeline.entropy.sweep import DepthScore, choose_depth
from infomlp.pipeline.options import Preprocessing
from infomlp.pipeline.preprocessing import passes, sweeping
from infomlp.pipeline.preprocessing.sketching import Sketch

GRAPH = arrays(replace(SMALL, features=200, edges=20_000))
RAW = {"scale": "none", "setting": "transductive", "neighbours": False}


@pytest.fixture
def hops(monkeypatch):
    """The name, the columns and the depth of each pass."""
    monkeypatch.setattr(sweeping, "LARGE_NODES", 0)
    seen = set()
    diffuse = passes.diffuse_group

    def recorded(trip, *rest):
        seen.add((trip.key.partition("-")[0], trip.staged.width, trip.diffusion.deepest))
        return diffuse(trip, *rest)

    monkeypatch.setattr(passes, "diffuse_group", recorded)
    return seen


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    return preprocess(GRAPH, tmp_path_factory.mktemp("exact"), **RAW)


def assert_is_the_formula(store, k):
    operator = dense_operator(600, GRAPH["edges"])
    assert_close(by_id(store, "x_aug"), dense_sum(operator, GRAPH["features"], [0, *[1 / k] * k]))


@pytest.mark.parametrize("machines", [1, 5])
def test_a_sketch_spares_the_deep_hops_and_keeps_the_scores(tmp_path, monkeypatch, exact, hops, machines):
    monkeypatch.setattr(sweeping, "SKETCHED_DEGREE", 50)
    found = preprocess(GRAPH, tmp_path, machines=machines, **RAW)
    assert {hop for hop in hops if hop[0] == "sweep"} == {("sweep", 64, 10), ("sweep", 200, 2)}
    assert found["entropy"][:3] == pytest.approx(exact["entropy"][:3], abs=1e-6)
    assert found["entropy"] == pytest.approx(exact["entropy"], abs=0.02)
    assert found["k"] == exact["k"]
    assert "beyond K = 2 are estimated" in found["notes"][-1]
    assert_is_the_formula(tmp_path, found["k"])


@pytest.mark.parametrize(("loaded", "width"), [(32, 32), (64, 8), (8, 32)])
def test_a_sketch_is_the_same_in_panels_of_any_width(loaded, width):
    values = np.random.default_rng(0).standard_normal((5, 150), np.float32)
    factors = np.arange(150, dtype=np.float32)

    class Held:
        width = 150

        def load(self, first, panel, place_of):
            panel[:] = np.pad(values, ((0, 0), (0, 64)))[:, first : first + loaded]

    panels = np.empty((64 // width, 5, width), np.float32)
    for number, panel in enumerate(panels):
        Sketch(None, Held(), loaded, factors).load(number * width, panel, None)
    assert_close(np.hstack(panels), (values * factors) @ np.eye(64)[np.arange(150) % 64])


def test_a_saved_depth_needs_no_second_pass(tmp_path, monkeypatch, exact, hops):
    monkeypatch.setattr(sweeping, "LIKELY_DEPTH", exact["k"])
    found = preprocess(GRAPH, tmp_path, **RAW)
    assert hops == {("sweep", 200, 10)}
    assert (found["k"], found["entropy"]) == (exact["k"], exact["entropy"])
    assert_is_the_formula(tmp_path, found["k"])


@pytest.mark.parametrize(("best", "lead", "chosen"), [(9, 0.002, 8), (9, 0.01, 9), (5, 0.002, 4), (2, 0.002, 2)])
def test_a_saved_depth_is_taken_only_if_it_is_near_and_scores_as_well(best, lead, chosen):
    scores = [DepthScore(np.zeros(4), None, 0.7 + lead * (depth == best), 0.005) for depth in range(11)]
    assert choose_depth(scores, Preprocessing(), 12, saved=(4, 8))[0] == chosen
