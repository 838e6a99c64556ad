"""What must hold for any table, on seeded random ones."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from frames import FLAGS, FORMS, random_graph, stored, written
from helpers import QUICK, assert_close, by_id, weights

from infomlp.pipeline import load_model, predict, preprocess, train
from infomlp.storage import FeatureStore, InputError


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("properties")
    stored(folder / "s", *random_graph(100), **FLAGS)
    train(folder / "s", folder / "m", **QUICK)
    return load_model(folder / "m")


@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS)))
def test_every_form_gives_the_same_store_and_a_prediction_for_each_row(tmp_path, model, seed, form):
    nodes, edges = random_graph(seed)
    given = written(form, nodes, tmp_path / "nodes")
    clean_rows, clean_values = stored(tmp_path / "clean", nodes, edges, **FLAGS)
    rows, values = stored(tmp_path / "s", given, written(form, edges, tmp_path / "edges"), **FLAGS)
    assert rows == clean_rows
    assert rows["node_id"] == sorted(nodes["id"])
    assert_close(values, clean_values)

    assert predict(model, given, tmp_path / "p.parquet")["nodes"] == len(nodes)
    found = pq.read_table(tmp_path / "p.parquet").to_pandas().set_index("node_id").loc[nodes["id"]]
    assert_close(found["confidence"].to_numpy(), model.predict_proba(nodes).max(1))


@pytest.mark.parametrize("seed", range(40))
def test_stray_quotes_lose_no_row(tmp_path, model, seed, monkeypatch):
    monkeypatch.setattr("infomlp.pipeline.sources.tables.text.BLOCK_BYTES", [300, 1 << 20][seed % 2])
    rng, separator = np.random.default_rng(seed), "\t,"[seed // 2 % 2]
    nodes = random_graph(seed, 40, line_breaks=False)[0]
    nodes["about"] = "red apple"
    for row in rng.choice(40, rng.integers(1, 5), replace=False):
        nodes.loc[row, "about"] = rng.choice(['"red apple', 'red apple"', '"red" apple', 'red 27" apple', '"'])
    lines = [separator.join("" if pd.isna(cell) else str(cell) for cell in row) for row in nodes.to_numpy()]
    (tmp_path / "n.txt").write_text("\n".join([separator.join(nodes.columns), *lines]))
    try:
        assert predict(model, tmp_path / "n.txt", tmp_path / "p.csv")["nodes"] == 40
    except InputError as error:
        assert separator == "," and "a quote opens a cell" in str(error)
        assert predict(model, tmp_path / "n.txt", tmp_path / "p.csv", quoting="none")["nodes"] == 40


SHAPES = {
    "normal": lambda rng, count: rng.normal(size=count),
    "uniform": lambda rng, count: rng.random(count),
    "heavy tail": lambda rng, count: rng.lognormal(0, 2.5, count),
    "two tails": lambda rng, count: rng.standard_cauchy(count),
    "mostly zero": lambda rng, count: rng.lognormal(0, 2, count) * (rng.random(count) < 0.3),
}


@pytest.mark.parametrize("company", [3, 70, 150])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_units_and_the_zero_of_a_column_change_nothing(tmp_path, shape, company):
    rng = np.random.default_rng([list(SHAPES).index(shape), company])
    column, dummies = SHAPES[shape](rng, 400), np.eye(company)[rng.integers(company, size=400)]
    graph = {"edges": rng.integers(400, size=(2, 1200)), "labels": rng.integers(3, size=400)}

    def features(factor, offset, as_table):
        values = np.column_stack([dummies, column * factor + offset])
        given = pd.DataFrame(values).add_prefix("f") if as_table else values
        summary = preprocess({**graph, "features": given}, tmp_path / "s", max_k=3, neighbours=False, overwrite=True)
        return summary["k"], by_id(tmp_path / "s", "x")

    depth, expected = features(1, 0, False)
    for factor, offset, as_table in [(1e6, 0, False), (1e-6, 0, True), (1, 2e7, False), (37, -1.7e9, True)]:
        found_depth, found = features(factor, offset, as_table)
        assert_close(found, expected, 1e-4)
        assert found_depth == depth


SPLITS = {
    "hashed": lambda nodes, folder: (nodes.drop(columns="split"), {}),
    "column": lambda nodes, folder: (nodes, {}),
    "few labels": lambda nodes, folder: (nodes, {"labels_per_class": 5}),
    "masks": lambda nodes, folder: (nodes.join(pd.get_dummies(nodes.pop("split")).add_suffix("_mask")), {}),
    "files": lambda nodes, folder: (nodes.drop(columns="split"), {"split_files": split_files(nodes, folder)}),
    "time": lambda nodes, folder: (nodes, {"split_by_time": "joined"}),
    "group": lambda nodes, folder: (nodes.assign(firm=np.arange(len(nodes)) % 9), {"split_by_group": "firm"}),
}


def split_files(nodes, folder):
    for name, members in nodes.groupby("split"):
        members[["id"]].to_csv(folder / f"{name}.csv", index=False)
    return [f"{name}={folder}/{name}.csv" for name in ("train", "valid", "test")]


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(SPLITS)))
def test_hidden_nodes_change_no_weight(tmp_path, seed, kind):
    nodes, edges = random_graph(seed, 200)
    nodes, options = SPLITS[kind](nodes, tmp_path)

    def trained(name, nodes, edges):
        nodes.to_csv(tmp_path / f"{name}.csv", index=False)
        preprocess(out=tmp_path / name, nodes=tmp_path / f"{name}.csv", edges=edges, max_k=3, **FLAGS, **options)
        train(tmp_path / name, tmp_path / f"{name}.model", method="distill", alpha=0.01, **QUICK)
        return weights(tmp_path / f"{name}.model")

    expected = trained("first", nodes, edges)
    # Where the split is by time or group, the hidden nodes are found from that, and not from the store.
    hidden = nodes["id"].isin(FeatureStore(tmp_path / "first").to_numpy("x", "test")["node_id"])
    if kind == "time":
        hidden = nodes["joined"] >= nodes["joined"][hidden & nodes["label"].notna()].min()
    if kind == "group":
        hidden = nodes["firm"].isin(nodes["firm"][hidden])
    changed = nodes.copy()
    changed.loc[hidden, ["size", "income", "region", "about"]] = [np.nan, 1e12 + 0.5, "moon", "secret words"]
    changed.loc[hidden & nodes["label"].notna(), "label"] = "ant"
    more = pd.DataFrame({"src": nodes["id"][hidden].to_numpy(), "dst": nodes["id"][: hidden.sum()].to_numpy()})
    assert trained("second", changed, pd.concat([edges, more], ignore_index=True)) == expected
