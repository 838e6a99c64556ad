"""The neighbour sets, against a dense float64 formula, and what they must never hold."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, arrays, assert_close, by_id, contents
from neighbour_formula import components_of, expected_sets

from infomlp.pipeline import add, preprocess
from infomlp.pipeline.neighbours.names import COMPONENTS
from infomlp.pipeline.preprocessing import neighbour_passes
from infomlp.storage import FeatureStore
from infomlp.storage.errors import InputError, StoreError

QUICK = {"k": 1, "max_k": 1}


@pytest.mark.parametrize(
    ("setting", "directed", "weighted"),
    [("transductive", False, False), ("inductive", False, True), ("inductive", True, True)],
)
def test_the_sets_equal_the_dense_formula(tmp_path, small_shards, setting, directed, weighted):
    graph = arrays()
    if weighted:
        graph["weights"] = np.random.default_rng(0).uniform(0.1, 5, graph["edges"].shape[1]).astype(np.float32)
    preprocess(graph, tmp_path, setting=setting, directed=directed, **QUICK)
    for everything, suffix in [(False, ""), (True, "_all")]:
        features, labels = expected_sets(graph, tmp_path, directed, everything)
        assert_close(by_id(tmp_path, "neighbours" + suffix * (setting == "inductive")), features)
        assert_close(by_id(tmp_path, "neighbour_labels" + suffix), labels)


@pytest.mark.parametrize("weight", [1e-42, 3e38])
def test_weights_at_the_ends_of_float32_still_give_means(tmp_path, weight):
    graph = arrays()
    graph["weights"] = np.full(graph["edges"].shape[1], weight, np.float32)
    preprocess(graph, tmp_path, setting="transductive", **QUICK)
    assert_close(by_id(tmp_path, "neighbour_labels"), expected_sets(graph, tmp_path, False, False)[1])


def test_the_sets_stay_small_and_the_components_are_the_principal_ones(tmp_path):
    from sklearn.decomposition import PCA

    graph = arrays()
    generator = np.random.default_rng(0)
    graph["features"] = graph["features"] @ generator.normal(size=(20, 700)) + generator.normal(size=(600, 700))
    graph["labels"] = np.arange(600) % 90
    sets = preprocess(graph, tmp_path, keep="label", **QUICK)["sets"]
    assert (sets["neighbours"], sets["neighbour_labels"]) == (454, 130)
    store = FeatureStore(tmp_path)
    x = store.read("x", store.rows("visible"))
    found = components_of(store).project(x).var(axis=0, ddof=1)
    exact = PCA(128, svd_solver="full").fit(x).explained_variance_
    assert_close(found[:20], exact[:20], 1e-3)
    assert found.sum() > 0.999 * exact.sum()


def test_no_node_has_its_own_label_and_no_set_for_scoring_has_a_hidden_one(tmp_path):
    graph = arrays()
    preprocess(graph, tmp_path / "before", directed=True, **QUICK)
    hidden = graph["valid"] | graph["test"]
    node = next(node for node in graph["edges"][0] if graph["train"][node])
    for name, changed in [("hidden", hidden), ("own", np.arange(600) == node)]:
        labels = np.where(changed, (graph["labels"] + 1) % 3, graph["labels"])
        preprocess({**graph, "labels": labels}, tmp_path / name, directed=True, **QUICK)

    def differs(name, table):
        return (by_id(tmp_path / name, table) != by_id(tmp_path / "before", table)).any(axis=1)

    assert not differs("hidden", "neighbours").any()
    assert not differs("hidden", "neighbour_labels").any()
    assert differs("hidden", "neighbour_labels_all").any()
    for table in ("neighbour_labels", "neighbour_labels_all"):
        assert differs("own", table).any()
        assert not differs("own", table)[node]


def test_who_gets_the_sets_by_default(tmp_path, source):
    def has_sets(name, given, **options):
        return "neighbours" in preprocess(given, tmp_path / name, **QUICK, **options)["sets"]

    assert not has_sets("benchmark", source)
    assert has_sets("asked", source, neighbours=True)
    assert not has_sets("refused", arrays(), neighbours=False)
    assert not has_sets("cold", arrays(), setting="cold-start")
    unlabelled = {key: arrays()[key] for key in ("features", "edges")}
    assert "neighbour_labels" not in preprocess(unlabelled, tmp_path / "unlabelled", **QUICK)["sets"]


def test_add_makes_what_preprocess_does(tmp_path):
    preprocess(arrays(), tmp_path / "default", **QUICK)
    preprocess(arrays(), tmp_path / "added", neighbours=False, **QUICK)
    sets = add(tmp_path / "added", "neighbours")["sets"]
    for name in sets:
        assert np.array_equal(by_id(tmp_path / "added", name), by_id(tmp_path / "default", name))
    before = contents(tmp_path / "added")
    add(tmp_path / "added", "neighbours")
    assert contents(tmp_path / "added") == before
    with pytest.raises(InputError, match="is kept for"):
        add(tmp_path / "added", "ppr", name="neighbours")


def test_a_store_of_format_1_takes_them(tmp_path):
    store = shutil.copytree(ROOT / "tests/storage/version_1/store", tmp_path / "store")
    assert {"neighbours", "neighbour_labels"} <= add(store, "neighbours")["sets"].keys()
    assert FeatureStore(store).verify() == []


def test_replaced_labels_bring_their_own_sets(tmp_path):
    graph = arrays()
    preprocess(graph, tmp_path, setting="transductive", **QUICK)
    own = by_id(tmp_path, "neighbour_labels")
    for seed in (1, 2):
        add(tmp_path, "labels", name="other", seed=seed, overwrite=True)
        store = FeatureStore(tmp_path, "other")
        train = np.isin(np.arange(600), store.to_numpy("x", "train")["node_id"])
        _, expected = expected_sets({**graph, "train": train}, tmp_path, directed=False, everything=False)
        assert_close(by_id(tmp_path, "other_neighbour_labels"), expected)
    assert np.array_equal(by_id(tmp_path, "neighbour_labels"), own)


@pytest.mark.parametrize("table", ["neighbours", "neighbour_labels_all", COMPONENTS])
def test_a_damaged_set_is_repaired(tmp_path, table):
    preprocess(arrays(), tmp_path, **QUICK)
    whole = contents(tmp_path)
    sorted((tmp_path / table).iterdir())[-1].write_bytes(b"damaged")
    preprocess(arrays(), tmp_path, **QUICK)
    assert contents(tmp_path) == whole


def test_an_interrupted_run_leaves_no_store_and_resumes(tmp_path, monkeypatch):
    preprocess(arrays(), tmp_path / "whole", **QUICK)
    write = neighbour_passes.write_rows

    def fail_late(work, file, *arguments):
        if file.startswith("neighbour_labels/part-00001"):
            raise KeyboardInterrupt
        return write(work, file, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(neighbour_passes, "write_rows", fail_late)
        preprocess(arrays(), tmp_path / "store", **QUICK)
    with pytest.raises(StoreError, match="not a finished store"):
        FeatureStore(tmp_path / "store")
    preprocess(arrays(), tmp_path / "store", **QUICK)
    assert contents(tmp_path / "store") == contents(tmp_path / "whole")
