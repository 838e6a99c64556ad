import itertools

import numpy as np
import pytest
from helpers import arrays, real

from infomlp.pipeline import preprocess
from infomlp.pipeline.entropy.estimators import bins, squared_distances
from infomlp.pipeline.entropy.pairs import sample_pairs
from infomlp.pipeline.entropy.sweep import DepthScore, choose_depth
from infomlp.pipeline.graph.edges import store_edges
from infomlp.pipeline.options import Preprocessing, Resources
from infomlp.pipeline.runtime.runner import LIGHT, Runner
from infomlp.storage import FeatureStore

DEPTHS = [0, 1, 2, 3, 5, 10]
# Each has a standard error of 0.002 to 0.006, from the sample of pairs.
EXPECTED = {
    ("cora", "bins"): [0.530, 0.064, 0.041, 0.041, 0.045, 0.057],
    ("cora", "kde"): [0.527, 0.059, 0.035, 0.036, 0.040, 0.051],
    ("citeseer", "bins"): [0.420, 0.021, 0.019, 0.020, 0.022, 0.026],
    ("citeseer", "kde"): [0.413, 0.015, 0.011, 0.012, 0.014, 0.018],
    ("photo", "bins"): [0.614, 0.257, 0.203, 0.196, 0.193, 0.196],
    ("photo", "kde"): [0.612, 0.259, 0.214, 0.214, 0.226, 0.268],
    ("computers", "bins"): [0.616, 0.278, 0.226, 0.216, 0.211, 0.220],
    ("computers", "kde"): [0.614, 0.283, 0.238, 0.235, 0.250, 0.315],
    ("cs", "bins"): [0.215, 0.124, 0.119, 0.123, 0.130, 0.142],
}

THREADS = Runner(Resources())


@pytest.mark.parametrize(("name", "estimator"), EXPECTED)
def test_real_graphs_give_the_reference_values(tmp_path, monkeypatch, name, estimator):
    # As many pairs as the reference drew, since their number sets the bandwidth.
    monkeypatch.setattr("infomlp.pipeline.preprocessing.sweeping.MAX_PAIRS", 20_000)
    entropy = preprocess(real(name), tmp_path, scale="none", estimator=estimator, k=0, rank=0)["entropy"]
    for depth, expected in zip(DEPTHS, EXPECTED[name, estimator]):
        assert entropy[depth] == pytest.approx(expected, abs=min(0.01, expected / 4))


def sampled_distances(folder, name):
    """The squared distances of a small store's 3,000 edges and then its sampled non-edges, from the stored rows."""
    store = FeatureStore(folder)
    left, right = sample_pairs(THREADS, LIGHT, [store_edges(store)], 600, 3000, 3000, seed=0)
    rows = store.to_numpy(name)[name].astype(float)
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return ((unit[left] - unit[right]) ** 2).sum(axis=1)


def test_kde_agrees_with_scikit_learn_on_the_same_pairs(tmp_path):
    from sklearn.neighbors import KernelDensity

    summary = preprocess(arrays(), tmp_path, estimator="kde", k=3, setting="transductive")
    for name, depth in (("x", 0), ("x_aug", 3)):
        distances = sampled_distances(tmp_path, name)[:, None]
        kernel = KernelDensity(bandwidth=0.9 * distances.std() * 3000**-0.2, rtol=1e-6)
        p, q = (kernel.fit(half).score_samples(distances) for half in np.split(distances, 2))
        expected = np.mean(np.logaddexp(p, q) - np.concatenate([p[:3000], q[3000:]]))
        assert summary["entropy"][depth] == pytest.approx(expected, rel=5e-4)


def test_bins_agree_with_plain_histograms_on_the_same_pairs(tmp_path):
    summary = preprocess(arrays(), tmp_path, k=3, setting="transductive")
    for name, depth in (("x", 0), ("x_aug", 3)):
        early, late = np.split(sampled_distances(tmp_path, name).reshape(2, 3000), 2, axis=1)
        losses = []
        for fitted, scored in ((early, late), (late, early)):
            cuts = np.quantile(fitted, np.arange(1, 40) / 40)
            counts = np.stack([np.bincount(np.digitize(row, cuts), minlength=40) + 0.5 for row in fitted])
            shares = counts / counts.sum(axis=0)
            losses += [-np.log(shares[kind, np.digitize(scored[kind], cuts)]) for kind in (0, 1)]
        assert summary["entropy"][depth] == pytest.approx(np.mean(losses), rel=1e-3)


def test_pairs_are_distinct_edges_and_distinct_non_edges(tmp_path, small_shards):
    dense = np.array(list(itertools.combinations(range(60), 2)))[np.random.default_rng(0).random(1770) < 0.9]
    preprocess({"features": np.ones((60, 1)), "edges": dense}, tmp_path)
    edges = store_edges(FeatureStore(tmp_path))
    present = {pair for chunk in edges.chunks() for pair in zip(*chunk[:2])}
    pairs = sample_pairs(THREADS, LIGHT, [edges], 60, len(dense), 10**5, 0)
    sampled, absent = (set(zip(*half)) for half in np.split(pairs, 2, axis=1))
    assert len(sampled) == len(absent) == 1770 - len(dense)
    assert sampled <= present
    assert all(a < b and (a, b) not in present for a, b in absent)


def test_bins_span_zero_to_ln_2():
    rng = np.random.default_rng(0)
    assert bins(rng.random((2, 20_000))).mean() == pytest.approx(np.log(2), abs=0.003)
    assert bins(np.zeros((2, 100))).mean() == pytest.approx(np.log(2))
    assert bins(rng.random((2, 20_000)) + np.array([[0], [2]])).mean() < 0.01


def test_a_zero_row_is_at_one_from_others_and_zero_from_its_like():
    assert squared_distances(np.zeros(3), np.array([0.0, 0, 4]), np.array([0.0, 9, 9])).tolist() == [0, 1, 2]


@pytest.mark.parametrize("edges", [np.zeros((2, 0), int), np.array(list(itertools.combinations(range(30), 2))).T])
def test_no_edges_or_no_non_edges_gives_no_entropy_and_says_so(tmp_path, edges):
    summary = preprocess({"features": np.random.default_rng(0).random((30, 2)), "edges": edges}, tmp_path)
    assert summary["entropy"] == [None] * 11
    assert summary["k"] == 2
    assert "not estimated" in summary["notes"][0]
    assert np.isfinite(FeatureStore(tmp_path).to_numpy("x_aug")["x_aug"]).all()


def test_each_rule_picks_its_own_best(source, tmp_path):
    by_entropy, by_probe = (preprocess(source, tmp_path / rule, select=rule) for rule in ("entropy", "validation"))
    assert by_entropy["k"] == 1 + np.argmin(by_entropy["entropy"][1:])
    assert by_probe["probe"][by_probe["k"]] == max(by_probe["probe"][1:])
    assert by_probe["entropy"] == by_entropy["entropy"]


@pytest.mark.parametrize(("error", "degree", "depth"), [(0.005, 4, 1), (0.05, 4, 10), (0.05, 12, 5), (0.05, 100, 2)])
def test_an_unsure_probe_gives_way_to_the_usual_depth_for_the_degree(error, degree, depth):
    scores = [DepthScore(np.zeros(4), None, probe, error) for probe in [0.7, 0.76, *[0.75] * 9]]
    assert choose_depth(scores, Preprocessing(), degree)[0] == depth


@pytest.mark.parametrize("setting", ["transductive", "cold-start"])
def test_the_probe_is_a_nearest_class_mean(source, tmp_path, setting):
    summary = preprocess(source, tmp_path, k=2, setting=setting)
    train, valid = (FeatureStore(tmp_path).to_numpy("x_aug", split) for split in ("train", "valid"))
    scored, hits = valid if setting == "transductive" else train, []
    for row, values, label in zip(scored["row"], scored["x_aug"], scored["label"]):
        means = np.stack([train["x_aug"][(train["label"] == c) & (train["row"] != row)].mean(0) for c in range(3)])
        hits.append(np.argmax(means @ values / np.linalg.norm(means, axis=1)) == label)
    assert summary["probe"][2] == pytest.approx(np.mean(hits))


def test_noise_explains_only_the_edges_that_it_was_diffused_over(tmp_path):
    rng = np.random.default_rng(0)
    graph = {"features": rng.standard_normal((3000, 200)), "edges": rng.integers(3000, size=(2, 8000))}
    usual, held_out = (preprocess(graph, tmp_path / str(held), k=2, held_out_edges=held) for held in (False, True))
    assert usual["entropy"][2] < 0.2
    assert held_out["entropy"][2] > 0.66
    assert np.array_equal(*(FeatureStore(tmp_path / name).to_numpy("x_aug")["x_aug"] for name in ("False", "True")))


def test_a_learned_distance_finds_edges_between_unlike_nodes_and_nothing_in_noise(tmp_path):
    rng = np.random.default_rng(0)
    kinds = np.arange(2000) % 10
    sources = rng.integers(2000, size=1500)
    targets = 10 * rng.integers(200, size=1500) + (kinds[sources] ^ 1)
    found = {}
    for name, x in {
        "kinds": np.eye(10)[kinds] + 0.05 * rng.random((2000, 10)),
        "noise": rng.random((2000, 10)),
    }.items():
        graph = {"features": x, "edges": np.stack([sources, targets])}
        found[name] = preprocess(graph, tmp_path / name, distance="learned", max_k=1)["entropy"][0]
    assert found["kinds"] < 0.25
    assert found["noise"] > 0.67
