"""Models, `add` and repairs on a store that has been updated, stores of earlier formats, and the report."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from changing import Graph, assert_same_store, check_against_formulas, node_table
from helpers import QUICK, ROOT, assert_close, by_id, contents

from infomlp.jobs import text
from infomlp.pipeline import add, evaluate, load_model, predict, preprocess, restore, train, update
from infomlp.storage import FeatureStore, InputError, StoreError

FIXTURES = ROOT / "tests/storage"


def copy_of(name, tmp_path):
    return shutil.copytree(FIXTURES / name / "store", tmp_path / "store")


def damage(store, table):
    file = min((store / table).glob("*.parquet"))
    file.write_bytes(file.read_bytes()[:-30])


def test_a_store_of_format_1_takes_a_change_and_its_model_still_answers(tmp_path):
    store = copy_of("version_1_tables", tmp_path)
    model = FIXTURES / "version_1_tables/model"
    nodes = pd.read_csv(FIXTURES / "version_1_tables/nodes.csv", dtype={"region": str})
    assert not update(store, nodes=nodes)["is_changed"]
    before = evaluate(model, store)
    result = update(store, nodes=nodes[:5].assign(id=[f"m{n}" for n in range(5)], label=None), edges=[("m0", "n1")])
    assert (result["version"], result["nodes"], result["edges"]) == (2, 65, 61)
    opened = FeatureStore(store)
    assert_close(opened.lookup(["m0", "m4"])["x"], opened.lookup(["n0", "n4"])["x"])
    assert evaluate(model, store)["score"] == before["score"]


def test_a_store_of_format_1_keeps_its_added_sets_and_labels(tmp_path):
    store = copy_of("version_1", tmp_path)
    before = {name: by_id(store, name) for name in ("x", "x_aug", "hop_1")}, node_table(store, "labels")
    update(store, nodes=[{"id": 1000, "x": [3.0, 0, 0, 4], "label": 7}])
    for name, values in before[0].items():
        assert_close(by_id(store, name), np.vstack([values, np.array([0.6, 0, 0, 0.8], values.dtype)]))
    assert node_table(store, "labels")[:-1].equals(before[1])
    assert restore(store, 1)["nodes"] == len(before[1])


def test_a_hybrid_model_works_on_after_new_classes_and_a_repair(tmp_path):
    folder = FIXTURES / "version_2_hybrid"
    store, model = copy_of("version_2_hybrid", tmp_path), load_model(folder / "model")
    new, edges = pd.read_csv(folder / "new.csv"), pd.read_csv(folder / "new_edges.csv")
    before = model.predict_proba(new, edges=edges, store=store)
    classes = FeatureStore(store).classes
    update(store, nodes=new[:8].assign(id=[f"v{n}" for n in range(8)], label="amber", split="train"))
    assert FeatureStore(store).classes == [*classes, "amber"]
    assert_close(model.predict_proba(new, edges=edges, store=store), before)

    result = update(store, nodes=new.assign(label="amber", split="test"), edges=edges)
    assert "the class 'amber'" in result["preprocess_afresh"][0]
    scores = evaluate(model, store)
    assert scores["by_class"][-1] == {"class": "amber", "nodes": len(new), "recall": 0, "precision": None}
    whole = contents(store)
    damage(store, "neighbour_labels")
    add(store, "neighbours")
    assert contents(store) == whole
    train(store, tmp_path / "model", **QUICK)
    assert load_model(tmp_path / "model").classes[-1] == "amber"


@pytest.fixture(scope="module")
def updated(tmp_path_factory):
    """Its first version had a GPCA set but no basis, as format 1 wrote it."""
    folder = tmp_path_factory.mktemp("updated")
    graph = Graph(0, {"neighbours": False, "setting": "transductive"}, [("gpca", {"k": 2, "components": 4})])
    tables = graph.tables()
    store = graph.preprocess(folder / "store")
    basis = FeatureStore(store).column("basis", "gpca_basis")
    manifest = FeatureStore(store).manifest
    older = replace(manifest, tables={name: table for name, table in manifest.tables.items() if name != "gpca_basis"})
    (store / "manifest.json").write_bytes(older.to_bytes())
    shutil.rmtree(store / "gpca_basis")
    train(store, folder / "model", method="gpca", **QUICK)
    update(store, **graph.change())
    assert FeatureStore(store).column("basis", "gpca_basis") == basis
    return graph, tables, folder


def test_a_gpca_model_works_until_its_components_are_fitted_again(updated, tmp_path):
    graph, _, folder = updated
    store = shutil.copytree(folder / "store", tmp_path / "store")
    whole = contents(store)
    damage(store, "gpca")
    add(store, "gpca", k=2, components=4)
    assert contents(store) == whole
    assert predict(folder / "model", store, tmp_path / "p.csv")["nodes"] == len(graph.nodes)
    damage(store, "gpca_basis")
    add(store, "gpca", k=2, components=4)
    check_against_formulas(graph, store)
    with pytest.raises(InputError, match="diffused differently"):
        evaluate(folder / "model", store)


def test_the_first_files_never_roll_a_store_back_and_it_repairs_itself(updated, tmp_path):
    graph, tables, folder = updated
    store = shutil.copytree(folder / "store", tmp_path / "store")
    damage(store, "x_aug")
    with pytest.raises(StoreError, match="has been updated since this input made it"):
        preprocess(out=store, **tables, categorical="region", text="about", k=2, max_k=2, **graph.options)
    update(store)
    assert_same_store(store, folder / "store")

    damage(store, "x")
    with pytest.raises(StoreError, match="preprocess --like` a full export"):
        update(store, edges=[("n91", "n92")])
    version = preprocess(out=store, like=store, **graph.tables(), categorical="region", k=2)["version"]
    assert_same_store(store, folder / "store")
    again = preprocess(out=store, like=store, **graph.tables(), categorical="region", k=2)
    assert (again["is_changed"], again["version"]) == (False, version)


def test_like_refuses_what_would_change_the_meaning(updated, tmp_path):
    graph, _, folder = updated
    like = {"out": tmp_path / "s", "like": folder / "store", **graph.tables()}
    for options, message in [
        ({"k": 3}, "--k differs"),
        ({"text": "region"}, "--text differs"),
        ({"nodes": like["nodes"].drop(columns="size")}, "has no column size"),
        ({"nodes": like["nodes"].drop(columns="label")}, "has no labels"),
    ]:
        with pytest.raises(InputError, match=message):
            preprocess(**like | options)
    assert preprocess(**like, dry_run=True)["nodes"] == len(graph.nodes)
    preprocess(**like)
    add(tmp_path / "s", "hops", k=1)
    whole = contents(tmp_path / "s")
    damage(tmp_path / "s", "x")
    preprocess(**like)
    assert contents(tmp_path / "s") == whole
    with pytest.raises(StoreError, match="Add --overwrite"):
        preprocess(**like | {"edges": like["edges"][1:]})


def test_the_report_tells_usual_nodes_from_strange_ones(tmp_path):
    graph = Graph(1, {"neighbours": False}, size=600)
    usual, strange = graph.nodes[400:500].reset_index(), graph.nodes[500:].reset_index()
    graph.nodes, graph.edges = graph.nodes[:400], {("n0", "n1"): (1, {None})}
    store = graph.preprocess(tmp_path / "store")
    result = update(store, nodes=usual)
    assert result["novelty"] == {"nodes": 100, "unknown": [], "shifted": [], "notes": []}
    assert result["preprocess_afresh"] == []

    strange = strange.assign(size=strange["size"] + 4, about="red quux", region=["north", "moon"] * 50)
    strange.loc[:2, "age"] = 4e6
    result = json.loads(json.dumps(update(store, nodes=strange)))
    found = [(one["column"], one["share"], one["commonest"]) for one in result["novelty"]["unknown"]]
    assert found == [("region", 0.5, ["moon"]), ("about", 0.5, ["quux"])]
    (shifted,) = result["novelty"]["shifted"]
    fitted = FeatureStore(store).manifest.transforms[0]
    shift = (strange["size"].mean() - fitted["mean"][0]) / fitted["deviation"][0]
    assert shifted == {"column": "size", "shift": pytest.approx(shift)}
    assert result["novelty"]["notes"] == ["column age: 3 values are far outside the training range, and were cut off."]
    assert len(result["preprocess_afresh"]) == 3
    assert "about: 50.0% of the words are unknown (0.0% is usual), such as 'quux'." in text.update(result)
