import csv
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from helpers import QUICK, SMALL, arrays, assert_close, write_tables

from infomlp.pipeline import add, evaluate, export, load_model, predict, preprocess, train
from infomlp.storage import InputError

GRAPH = arrays()


def predictions(model, given, folder, **options):
    predict(model, given, folder / "p.parquet", overwrite=True, **options)
    return pq.read_table(folder / "p.parquet").sort_by("node_id")


def test_the_saved_weights_mean_what_the_docs_say(model):
    loaded = load_model(model)
    w, scaler = {k: torch.tensor(v).double() for k, v in loaded.weights.items()}, loaded.transforms.blocks[0]
    x = torch.tensor((GRAPH["features"] - scaler.mean) / scaler.deviation)
    z = (x @ w["input0.weight"] + w["input0.bias"]).relu() @ w["embed.weight"] + w["embed.bias"]
    before = GRAPH["features"].copy()
    assert_close(loaded.embed(GRAPH["features"]), z.numpy())
    assert_close(loaded.predict_proba(GRAPH["features"]), (z @ w["head.weight"] + w["head.bias"]).softmax(1).numpy())
    assert loaded.predict(GRAPH["features"][7]).tolist() == [loaded.predict(GRAPH["features"])[7]]
    assert np.array_equal(GRAPH["features"], before)


@pytest.mark.parametrize("scale", ["auto", "l2", "none"])
def test_a_store_of_any_scaling_predicts_like_the_raw_array(source, model, tmp_path, scale):
    preprocess(source, tmp_path / "s", scale=scale, max_k=1, seed=3)
    from_store = predictions(model, tmp_path / "s", tmp_path, embeddings=True, probabilities=True)
    from_array = predictions(model, source / "feats.npy", tmp_path)
    assert from_store.column_names == ["node_id", "prediction", "confidence", "p_0", "p_1", "p_2", "embedding"]
    assert from_store["prediction"] == from_array["prediction"]
    assert_close(from_store["confidence"].to_numpy(), from_array["confidence"].to_numpy())
    test = GRAPH["test"]
    right = from_array["prediction"].to_numpy()[test] == GRAPH["labels"][test]
    assert right.mean() == load_model(model).description["result"]["test"] == evaluate(model, tmp_path / "s")["score"]


def test_a_wrong_width_or_a_nan_writes_nothing(model, tmp_path):
    late = np.zeros((200_000, 20), np.float32)
    late[-1, 3] = np.nan
    for values, message in (
        (np.zeros((5, 19)), r"shape \(5, 19\), but the model takes 20"),
        (late, "feature 3 of row 199999"),
    ):
        np.save(tmp_path / "x.npy", values)
        with pytest.raises(InputError, match=message):
            predict(model, tmp_path / "x.npy", tmp_path / "p.csv")
        assert [file.name for file in tmp_path.iterdir()] == ["x.npy"]


def test_an_existing_file_is_kept(model, source, tmp_path):
    (tmp_path / "p.csv").write_text("last week")
    with pytest.raises(InputError, match="--overwrite"):
        predict(model, source / "feats.npy", tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text() == "last week"


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    files = write_tables(folder)
    files["nodes"].write_text(files["nodes"].read_text().replace("c0", "=1+1"))
    preprocess(out=folder / "s", neighbours=False, **files)
    train(folder / "s", folder / "m", epochs=20, hidden=16, learning_rate=0.01)
    return folder


def test_columns_are_matched_by_name_in_files_and_frames(tables, tmp_path):
    import pandas as pd
    import polars as pl

    frame, expected = pd.read_csv(tables / "nodes.csv"), predictions(tables / "m", tables / "s", tmp_path)
    other = frame[frame.columns[::-1]].rename(columns=str.upper).assign(note="ignored")
    other.to_parquet(tmp_path / "other.parquet")
    assert predictions(tables / "m", tmp_path / "other.parquet", tmp_path)["prediction"] == expected["prediction"]
    for given in (other.sort_values("ID"), pl.read_csv(tables / "nodes.csv").sort("id")):
        assert load_model(tables / "m").predict(given).tolist() == expected["prediction"].to_pylist()
    with pytest.raises(InputError, match="no column f3"):
        load_model(tables / "m").predict(frame.drop(columns="f3"))
    right = np.mean(load_model(tables / "m").predict(frame) == frame["label"])
    assert evaluate(tables / "m", tables / "nodes.csv", split="all")["score"] == pytest.approx(right)


def test_text_in_a_csv_is_no_formula(tables, tmp_path):
    header, *lines = (tables / "nodes.csv").read_text().splitlines()
    ids = ["=cmd()", "@sum", "+1+1", "-2+3", "-5", "007"]
    (tmp_path / "n.csv").write_text(
        "\n".join([header, *(f"{i},{line.partition(',')[2]}" for i, line in zip(ids, lines)), *lines])
    )
    predict(tables / "m", tmp_path / "n.csv", tmp_path / "p.csv")
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert [row["node_id"] for row in rows[:6]] == ["'=cmd()", "'@sum", "'+1+1", "'-2+3", "-5", "007"]
    assert {row["prediction"] for row in rows} == {"'=1+1", "c1", "c2"}


def test_a_model_of_an_array_takes_a_list_column(model, source, tmp_path):
    pq.write_table(pa.table({"id": np.arange(600), "x": list(GRAPH["features"])}), tmp_path / "n.parquet")
    assert predictions(model, tmp_path / "n.parquet", tmp_path) == predictions(model, source / "feats.npy", tmp_path)


@pytest.mark.parametrize("kind", ["classes", "binary", "multilabel"])
def test_onnx_agrees_with_predict(tmp_path, kind):
    import onnxruntime

    graph = arrays(replace(SMALL, multilabel=kind == "multilabel", classes=8))
    graph["labels"] = graph["labels"] < 2 if kind == "binary" else graph["labels"]
    graph["features"][0] = 0
    preprocess(graph, tmp_path / "s", scale="l2" if kind == "classes" else "standard", neighbours=False)
    train(tmp_path / "s", tmp_path / "m", epochs=20, hidden=16, learning_rate=0.01)
    export(tmp_path / "m", tmp_path / "m.onnx")
    chances, decided = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"features": graph["features"]})
    loaded, table = load_model(tmp_path / "m"), predictions(tmp_path / "m", tmp_path / "s", tmp_path)
    assert_close(chances, loaded.predict_proba(graph["features"]))
    names = [np.array(loaded.classes)[row].tolist() for row in decided]
    assert names == table["prediction"].to_pylist() == list(loaded.predict(graph["features"]))
    assert (loaded.decider.thresholds != (0.5,)) == (kind != "classes")
    assert ("p_True" in table.column_names) == (kind == "binary")


@pytest.mark.parametrize("method", ["sgc", "sign", "gpca", "zaug"])
def test_models_of_diffused_features_refuse_raw_ones(store, source, tmp_path, method):
    add(store, "gpca", components=8)
    result = train(store, tmp_path / "m", method=method, **QUICK)
    assert evaluate(tmp_path / "m", store)["score"] == result["test"]
    with pytest.raises(InputError, match="reads diffused features"):
        predict(tmp_path / "m", source / "feats.npy", tmp_path / "p.csv")
    preprocess(source, tmp_path / "other", k=2, keep_hops=True, operator="row")
    add(tmp_path / "other", "gpca", components=8)
    with pytest.raises(InputError, match="diffused differently"):
        predict(tmp_path / "m", tmp_path / "other", tmp_path / "p.csv")


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import infomlp.jobs.cli", {"torch", "ray", "numpy"}),
        ("p.preprocess(source, out)", {"torch", "ray"}),
        ("p.train(store, out, epochs=1, hidden=4)", {"ray", "numba"}),
        ("p.load_model(model)", {"torch", "ray", "numba"}),
        (
            "p.predict(model, source + '/feats.npy', out + '.csv'); p.predict(model, store, out + '.parquet')",
            {"torch", "ray"},
        ),
    ],
)
def test_each_job_imports_only_what_it_needs(source, shared_store, model, tmp_path, code, absent):
    script = (
        "import sys; from infomlp import pipeline as p; source, store, model, "
        f"out = sys.argv[1:]; {code}; print(*sys.modules)"
    )
    loaded = subprocess.check_output(
        [sys.executable, "-c", script, source, shared_store, model, tmp_path / "out"], text=True
    )
    assert not absent & set(loaded.split())
