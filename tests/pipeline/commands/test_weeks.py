"""An updated store, with the versions and the models of the week before."""

import gc
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import QUICK, ROOT, arrays

from infomlp.jobs import text
from infomlp.pipeline import add, compare, evaluate, preprocess, prune, restore, train, update
from infomlp.pipeline.serving.reloading import Reloader
from infomlp.storage import FeatureStore, InputError
from infomlp.storage.location import Location
from infomlp.storage.transaction import Transaction

GRAPH = arrays()
IDS = np.array([f"user-{number:04d}" for number in range(600)])
NODES = pd.DataFrame(GRAPH["features"]).add_prefix("f").assign(id=IDS, label=GRAPH["labels"])
EDGES = pd.DataFrame({"src": IDS[GRAPH["edges"][0]], "dst": IDS[GRAPH["edges"][1]]})
IS_OLD = GRAPH["edges"].max(axis=0) < 400
SECOND_WEEK = {"nodes": NODES[400:], "edges": EDGES[~IS_OLD]}


@pytest.fixture(scope="module")
def first_week(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weeks")
    preprocess(out=folder / "s", nodes=NODES[:400], edges=EDGES[IS_OLD], k=1, max_k=1, setting="transductive")
    add(folder / "s", "gpca", beta=0.2, components=4)
    for name, options in {
        "hybrid": {},
        "refitted": {"method": "mlp", "refit": True},
        "gpca": {"method": "gpca"},
    }.items():
        train(folder / "s", folder / name, epochs=2, device="cpu", **options)
    return folder


@pytest.fixture
def week(first_week, tmp_path):
    return shutil.copytree(first_week, tmp_path / "week")


def files_that_name(node, store):
    """Compressed columns count too."""

    def names(file):
        is_shard = file.suffix == ".parquet"
        return node.encode() in file.read_bytes() or (is_shard and node in str(pq.read_table(file).to_pydict()))

    return [file for file in store.rglob("*") if file.is_file() and names(file)]


def test_a_removed_node_is_gone_from_every_file_once_the_server_has_moved_on(week, monkeypatch):
    store = week / "s"
    server = Reloader(Location.of(week / "hybrid"), Location.of(store), None)
    server.stop()  # this test says when it looks
    with monkeypatch.context() as patch:
        patch.setattr(Transaction, "drop_all_work", lambda self: None)
        with monkeypatch.context() as failing, pytest.raises(ZeroDivisionError):
            failing.setattr(Transaction, "commit", lambda *given: 1 / 0)
            update(store, **SECOND_WEEK)
        assert "infomlp prune" in text.update(update(store, remove_nodes=pd.DataFrame({"id": ["user-0007"]})))
    assert {file.relative_to(store).parts[0] for file in files_that_name("user-0007", store)} == {"_retired", "_work"}
    gc.disable()  # a server must let go without waiting for it
    try:
        assert prune(store)["held_bytes"] > 0
        server.check()
        assert prune(store)["held_bytes"] == 0
    finally:
        gc.enable()
    assert files_that_name("user-0007", store) == []


def test_last_weeks_models_are_never_scored_on_what_they_learnt_from(week):
    store = week / "s"
    before = FeatureStore(store)
    learnt = len(before.rows("train")) + len(before.rows("valid"))
    removed = pd.DataFrame({"id": before.ids.take(before.rows("train")[:3]).to_pylist()})
    update(store, **SECOND_WEEK)
    update(store, remove_nodes=removed)
    update(store, nodes=NODES[NODES["id"].isin(removed["id"])].assign(split="test"), split_column="split")
    now = FeatureStore(store)
    tested = len(now.rows("test"))

    with pytest.raises(InputError, match=f"has learnt from 3 of the {tested} test nodes"):
        evaluate(week / "hybrid", store)
    assert evaluate(week / "hybrid", store, split="unseen")["nodes"] == 600 - learnt
    assert evaluate(week / "refitted", store, split="unseen")["nodes"] == 200
    assert compare(store, [week / "hybrid", week / "refitted"])["nodes"] == 200
    assert compare(store, [week / "gpca"])["splits"]["train"] == 0
    train(store, week / "new", method="mlp", **QUICK)
    result = compare(store, [week / "hybrid", week / "new"])
    assert (result["nodes"], result["models"]["hybrid"]["needs_graph"]) == (tested - 3, True)

    restore(store, 3)
    assert evaluate(week / "hybrid", store)["nodes"] == tested - 3


def test_a_model_of_format_1_is_scored_on_the_test_nodes_of_an_updated_store(tmp_path):
    folder = shutil.copytree(ROOT / "tests/storage/version_1_tables", tmp_path / "old")
    nodes = pd.read_csv(folder / "nodes.csv", dtype=str)
    nodes["id"] = "1" + nodes["id"]
    nodes.to_csv(tmp_path / "more.csv", index=False)
    tested = update(folder / "store", nodes=tmp_path / "more.csv")["splits"]["test"]
    assert compare(folder / "store", [folder / "model"])["splits"] == {
        "train": 0,
        "none": 0,
        "valid": 0,
        "test": tested,
    }
