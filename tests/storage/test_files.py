"""We delete only what we wrote, and only when nobody needs it."""

import errno
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import QUICK, arrays, cli, contents, weights, write_tables

from infomlp.pipeline import add, export, predict, preprocess, prune, report, train, tune
from infomlp.pipeline.commands.outputs import claimed
from infomlp.pipeline.training.loop import Trainer
from infomlp.storage import FeatureStore, InfoMLPError, InputError, ResourceError, StoreError, shards
from infomlp.storage.location import Location


def test_users_copies_and_links_in_a_store_survive(source, store, shared_store, tmp_path):
    other = shutil.copytree(shared_store, tmp_path / "other")
    shutil.copytree(store / "x_aug", store / "backup")
    (store / "linked").symlink_to(other / "x")
    (store / "hop_2" / "notes.txt").write_text("mine")
    with pytest.raises(StoreError, match="no part of the store"):
        add(store, "aug", name="backup")
    add(store, "ppr")
    preprocess(source, store, k=1, overwrite=True)
    assert len(list((store / "backup").iterdir())) == len(list((store / "x_aug").iterdir()))
    assert [file.name for file in (store / "hop_2").iterdir()] == ["notes.txt"]
    assert FeatureStore(other).verify() == []


def test_a_reader_keeps_its_version_until_it_lets_go(source, store, tmp_path, caplog):
    reader = FeatureStore(store)
    expected = reader.to_numpy(["x_aug", "hop_2"])
    add(store, "ppr")
    with pytest.raises(StoreError, match="and with it ppr_10"):
        preprocess(source, store, k=1, seed=1)
    for seed in (1, 2):
        preprocess(source, store, k=1, seed=seed, overwrite=True)
    assert "ppr_10 went with the old store" in caplog.text
    sent = pickle.loads(pickle.dumps(reader.view(None)))
    assert all(np.array_equal(values, expected[name]) for name, values in sent.to_numpy(["x_aug", "hop_2"]).items())
    assert len(pq.read_table(store / "x_aug")) == 600
    del reader
    prune(store)
    preprocess(source, tmp_path / "clean", k=1, seed=2)
    assert contents(store) == contents(tmp_path / "clean")
    with pytest.raises(StoreError, match="was replaced"):
        sent.to_numpy("x_aug")


def test_training_finishes_on_the_version_that_it_opened(source, store, tmp_path, monkeypatch):
    train(store, tmp_path / "clean", **QUICK)
    fit = Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda *given: (preprocess(source, store, seed=1, overwrite=True), fit(*given)))
    train(store, tmp_path / "m", **QUICK)
    assert weights(tmp_path / "m") == weights(tmp_path / "clean")


def test_no_output_replaces_an_input_or_a_part_of_a_store(store, model, tmp_path):
    nodes = write_tables(tmp_path)["nodes"]
    (tmp_path / "latest").symlink_to(tmp_path)
    config, shard = tmp_path / "c.json", next((store / "x").iterdir())
    config.write_text("{}")
    page = shutil.copy(model, tmp_path / "model.html")
    before = contents(store), nodes.read_bytes()
    for attempt in (
        lambda: train(store, nodes, overwrite=True),
        lambda: train(store, store / "manifest.json", overwrite=True),
        lambda: tune(store, store / "manifest.json", overwrite=True),
        lambda: tune(store, config, config=config, overwrite=True),
        lambda: predict(model, tmp_path / "latest" / "nodes.csv", nodes, overwrite=True),
        lambda: predict(model, store, shard, overwrite=True),
        lambda: predict(model, store, store / "x" / "predictions.parquet"),
        lambda: export(model, store / "_work" / "model.onnx"),
        lambda: report(store, page, [page], overwrite=True),
        lambda: preprocess(arrays(), store / "x" / "inner"),
        lambda: preprocess(out=store, nodes=store / "x", edges=tmp_path / "edges.csv", overwrite=True),
    ):
        with pytest.raises(InfoMLPError, match=r"an input|part of the store|never replaced"):
            attempt()
    assert (contents(store), nodes.read_bytes()) == before


def test_a_refused_or_failed_rerun_keeps_the_finished_steps(tmp_path, monkeypatch):
    files = write_tables(tmp_path)

    def fail(*arguments, **options):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(shards, "write_features", fail)
        preprocess(out=tmp_path / "s", **files)
    steps = sorted((tmp_path / "s").rglob("*.done"))
    with pytest.raises(InputError, match="typo"):
        preprocess(out=tmp_path / "s", ignore="typo", **files)
    with monkeypatch.context() as patch, pytest.raises(ResourceError, match="Cannot read"):
        patch.setattr("pyarrow.csv.read_csv", fail)
        preprocess(out=tmp_path / "s", **files)
    assert sorted((tmp_path / "s").rglob("*.done")) == steps != []
    preprocess(out=tmp_path / "s", k=1, **files)
    assert not (tmp_path / "s" / "_work").exists()


def test_a_second_job_on_one_model_is_turned_away(shared_store, tmp_path):
    with claimed(Location.of(tmp_path / "m"), overwrite=True):
        assert "Another job is writing" in cli("train", shared_store, "--out", tmp_path / "m", fails=True).stderr
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_of_other_settings_is_kept(shared_store, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("infomlp.pipeline.training.finishing.new_model", lambda *given: 1 / 0)
        train(shared_store, tmp_path / "m", checkpoint_seconds=0, **QUICK)
    with pytest.raises(StoreError, match="unfinished training"):
        train(shared_store, tmp_path / "m", seed=1, **QUICK)
    assert [file.name for file in tmp_path.iterdir()] == ["m.checkpoint"]


def test_rows_and_ids_that_are_not_in_the_store(shared_store):
    opened = FeatureStore(shared_store)
    for rows in ([-1], [600], [0.5]):
        with pytest.raises(InputError, match="from 0 to 599"):
            opened.read("x", np.array(rows))
    assert opened.lookup("12")["node_id"].tolist() == opened.lookup(12)["node_id"].tolist() == [12]


FORKING = """
import shutil, sys
from torch.utils.data import DataLoader
from infomlp.storage import FeatureStore

dataset = FeatureStore(sys.argv[1]).dataset(batch_size=32)
loader = DataLoader(dataset, batch_size=None, num_workers=2, multiprocessing_context="fork")
first = sorted(row for batch in loader for row in batch["row"].tolist())
shutil.rmtree(sys.argv[1] + "/x")
assert sorted(row for batch in loader for row in batch["row"].tolist()) == first == list(range(len(first)))
"""


def test_forked_loader_workers_read_nothing_again_that_fits(store):
    """In a new process, since it is not safe to fork one that has the threads of other tests."""
    subprocess.run([sys.executable, "-c", FORKING, store], check=True)
