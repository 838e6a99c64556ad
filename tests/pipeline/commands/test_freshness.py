"""'Up to date' covers all that shapes an output and nothing else, and an option that cannot apply is refused."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, arrays

from infomlp.pipeline import add, predict, preprocess, train, tune
from infomlp.pipeline.commands import preprocess as preprocessing
from infomlp.pipeline.options import Preprocessing
from infomlp.pipeline.options.checking import option
from infomlp.pipeline.preprocessing import inputs
from infomlp.storage import FeatureStore, InputError, StoreError

NODES = pd.DataFrame({"id": np.arange(200), "f": np.arange(200) % 7 / 4, "label": ["cat", "dog"] * 100})
EDGES = pd.DataFrame({"src": np.arange(199), "dst": np.arange(1, 200)})


@pytest.mark.parametrize(
    "change", [{"f": NODES["f"] * 2}, {"label": NODES["label"] + "s"}], ids=["a doubled column", "renamed classes"]
)
def test_a_model_is_outdated_by_what_leaves_the_stored_rows_alike(tmp_path, change):
    preprocess(out=tmp_path / "s", nodes=NODES, edges=EDGES)
    train(tmp_path / "s", tmp_path / "m", **QUICK)
    preprocess(out=tmp_path / "s", nodes=NODES.assign(**change), edges=EDGES, overwrite=True)
    with pytest.raises(StoreError, match="another store or settings"):
        train(tmp_path / "s", tmp_path / "m", **QUICK)


def test_which_split_a_file_stands_for_counts(tmp_path):
    for name, rows in {"a": NODES[:20], "b": NODES[20:]}.items():
        rows[["id"]].to_csv(tmp_path / name, index=False)
    options = {"out": tmp_path / "s", "nodes": NODES, "edges": EDGES, "setting": "transductive", "overwrite": True}
    for first, second, tested in (("train", "test", 180), ("test", "train", 20)):
        files = f"{first}={tmp_path}/a,{second}={tmp_path}/b"
        assert preprocess(split_files=files, **options)["splits"]["test"] == tested
    for first, second, tested in (("train", "test", 180), ("test", "train", 20)):
        files = f"{first}={tmp_path}/a,{second}={tmp_path}/b"
        assert add(tmp_path / "s", "labels", split_files=files, overwrite=True)["splits"]["test"] == tested


def test_a_partitions_name_counts(tmp_path):
    for name, rows in {"train": NODES[:150], "test": NODES[150:]}.items():
        (tmp_path / f"n/split={name}").mkdir(parents=True)
        rows.to_csv(tmp_path / f"n/split={name}/part.csv", index=False)
    preprocess(out=tmp_path / "s", nodes=tmp_path / "n", edges=EDGES)
    (tmp_path / "n/split=train").rename(tmp_path / "n/split=valid")
    with pytest.raises(StoreError, match="--overwrite"):
        preprocess(out=tmp_path / "s", nodes=tmp_path / "n", edges=EDGES)


def test_a_new_option_orphans_no_store_and_a_new_algorithm_does(tmp_path, monkeypatch, caplog):
    @dataclass(frozen=True, kw_only=True)
    class Later(Preprocessing):
        novelty: int = option(3, "An option of a later release.")

    caplog.set_level("INFO", "infomlp")
    preprocess(out=tmp_path, nodes=NODES, edges=EDGES)
    monkeypatch.setattr(preprocessing, "Preprocessing", Later)
    preprocess(out=tmp_path, nodes=NODES.copy(), edges=EDGES, setting="inductive", seed=0, memory="2GiB")
    assert "is up to date" in caplog.text
    monkeypatch.setattr(inputs, "ALGORITHM", inputs.ALGORITHM + 1)
    with pytest.raises(StoreError, match="earlier release"):
        preprocess(out=tmp_path, nodes=NODES, edges=EDGES)


def test_a_worker_that_outlives_a_search_reads_the_new_store(tmp_path):
    from infomlp.pipeline.commands import tune as tuning

    for seed in (0, 1):
        preprocess(arrays(seed=seed), tmp_path, max_k=1, overwrite=True)
        assert tuning._task(FeatureStore(tmp_path)).store.manifest == FeatureStore(tmp_path).manifest


IDLE = {
    "--sets": lambda store, out: train(store, out, method="mlp", sets="x_aug"),
    "--temperature": lambda store, out: train(store, out, method="infomlp", temperature=0.5),
    "--dropout": lambda store, out: tune(store, f"{out}.json", method="sgc", dropout=0.5),
    "--pagerank": lambda store, out: add(store, "hops", pagerank=0.5),
    "--hop-weights": lambda store, out: add(store, "gpca", hop_weights="0.9,0.1"),
    "--labels": lambda store, out: add(store, "aug", labels="missing.csv"),
    "--k": lambda store, out: add(store, "labels", seed=1, k=2),
    "--split-index": lambda store, out: preprocess(out=out, nodes=NODES, edges=EDGES, split_index=7),
    "--vocabulary": lambda store, out: preprocess(out=out, nodes=NODES, edges=EDGES, vocabulary=7),
    "--select": lambda store, out: preprocess(arrays(), out, k=2, select="entropy"),
    "--categorical": lambda store, out: preprocess(arrays(), out, categorical="f"),
}


@pytest.mark.parametrize("flag", IDLE)
def test_an_option_that_cannot_apply_is_refused(shared_store, tmp_path, flag):
    with pytest.raises(InputError, match=f"{flag} does not apply"):
        IDLE[flag](shared_store, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_store_takes_no_options_for_tables(shared_store, model, tmp_path):
    with pytest.raises(InputError, match="--decimal does not apply"):
        predict(model, shared_store, tmp_path / "p.csv", decimal=",")
