import json
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, SMALL, arrays
from torch.utils.data import DataLoader

from infomlp.pipeline import add, evaluate, load_model, predict, preprocess
from infomlp.storage import FeatureStore, InputError, StoreError
from infomlp.storage.batches import BatchStream
from infomlp.storage.shards import plan_shards

OTHER_READERS = """
import sys, duckdb, numpy as np, pandas, polars, pyarrow as pa, pyarrow.parquet as pq
folder = sys.argv[1]
table = pq.read_table(folder, page_checksum_verification=True)
assert table.schema.field("x_aug").type == pa.list_(pa.float32(), 20)
connection = duckdb.connect(config={"autoinstall_known_extensions": False})
found = [
    table["x_aug"].to_pylist(),
    list(pandas.read_parquet(folder)["x_aug"]),
    polars.read_parquet(folder + "/*.parquet")["x_aug"].to_list(),
    [row[0] for row in connection.execute("select x_aug from read_parquet(?)", [folder + "/*.parquet"]).fetchall()],
]
assert not {"ray", "infomlp"} & set(sys.modules)
np.save(sys.argv[2], np.array(found, np.float32))
"""


@pytest.fixture
def sharded(tmp_path, small_shards):
    preprocess(arrays(), tmp_path / "sharded", k=1, scale="none", setting="transductive")
    return FeatureStore(tmp_path / "sharded")


def test_other_libraries_read_the_same_values(sharded, tmp_path):
    subprocess.run(
        [sys.executable, "-c", OTHER_READERS, str(sharded.root / "x_aug"), tmp_path / "found.npy"], check=True
    )
    assert (np.load(tmp_path / "found.npy") == sharded.to_numpy("x_aug")["x_aug"]).all()


def test_no_list_column_nears_two_billion_values():
    shard_rows, group_rows = plan_shards([4_000_000, 0, 3, 0], 602)
    assert sum(shard_rows) == 4_000_003
    assert group_rows <= max(shard_rows) < 2**31 / 602


def test_numpy_arrow_and_lookup_agree_with_the_source(sharded):
    graph, valid = arrays(), sharded.to_numpy("x", "valid")
    assert sorted(valid["node_id"]) == np.flatnonzero(graph["valid"]).tolist()
    assert np.array_equal(valid["x"], graph["features"][valid["node_id"]])
    assert np.array_equal(valid["label"], graph["labels"][valid["node_id"]])
    assert sharded.to_arrow("x", "valid")["x"].to_pylist() == valid["x"].tolist()
    assert np.array_equal(sharded.lookup([599, 3, 3, 0])["x"], graph["features"][[599, 3, 3, 0]])
    with pytest.raises(InputError, match="no node with the id 600"):
        sharded.lookup([1, 600])


def test_only_the_asked_sets_and_splits_are_read(store):
    opened = FeatureStore(store)
    kept = opened.feature_table("hop_2").shards[0].file
    for shard in (s for name in opened.sets for s in opened.feature_table(name).shards if s.file != kept):
        (store / shard.file).unlink()
    assert (
        len(opened.to_numpy("hop_2", "train")["hop_2"])
        == sum(len(batch["row"]) for batch in opened.dataset("hop_2"))
        > 0
    )


@pytest.mark.parametrize("seed", range(12))
def test_every_row_comes_once_whatever_the_ranks_workers_and_memory(sharded, seed):
    rng = np.random.default_rng(seed)
    rows, x = np.sort(rng.choice(600, rng.choice([1, 3, 101, 600]), replace=False)), sharded.to_numpy()["x"]
    world, workers, size = rng.integers(1, 6), rng.integers(1, 4), rng.choice([1, 7, 64])
    options = {"batch_size": size, "memory": rng.choice([4000, 1 << 20]), "seed": [seed], "world": world}
    seen = []
    for rank in range(world):
        stream = BatchStream(sharded, ["x"], rows, rank=rank, **options)
        batches = [batch for worker in range(workers) for batch in stream.epoch(3, worker, workers)]
        assert len(batches) == len(BatchStream(sharded, ["x"], rows, rank=0, **options))
        assert np.ptp([len(batch) for batch, _ in batches]) <= 1
        assert all(np.array_equal(values["x"], x[batch]) for batch, values in batches)
        seen += [row for batch, _ in batches for row in batch]
    assert sorted(seen) == rows.tolist()


def epochs(dataset, count=3, **options):
    loader = DataLoader(dataset, batch_size=None, **options)
    return [torch.cat([batch["row"] for batch in loader]).tolist() for _ in range(count)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"},
    ],
)
def test_the_dataset_reshuffles_each_epoch_and_repeats_by_seed(sharded, options):
    first = epochs(sharded.dataset(batch_size=32, memory=20_000), **options)
    assert all(sorted(order) == sharded.rows("train").tolist() for order in first)
    assert len({tuple(order) for order in first}) == 3
    if "multiprocessing_context" not in options:
        assert epochs(pickle.loads(pickle.dumps(sharded.dataset(batch_size=32, memory=20_000))), **options) == first
        assert epochs(sharded.dataset(batch_size=32, memory=20_000, seed=1), 1, **options)[0] not in first


def test_a_batch_has_the_documented_keys(tmp_path):
    preprocess(arrays(replace(SMALL, multilabel=True)), tmp_path)
    dataset = FeatureStore(tmp_path).dataset(["x", "x_aug"], None, batch_size=100)
    kinds = {key: (value.dtype, value.shape) for key, value in next(iter(dataset)).items()}
    features = (torch.float32, (100, 20))
    assert kinds == {"row": (torch.int64, (100,)), "label": (torch.float32, (100, 3)), "x": features, "x_aug": features}
    assert (len(dataset), dataset.num_classes, dataset.setting) == (6, 3, "inductive")


def test_lightning_with_two_ranks_takes_equal_steps_and_validates_each_node_once(sharded, tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "tests/storage/lightning_run.py", str(sharded.root), tmp_path], check=True, timeout=200
    )
    ranks = [json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in (0, 1)]
    assert ranks[0]["steps"] == ranks[1]["steps"] > 0
    for split in ("train", "valid"):
        assert sorted(ranks[0][split] + ranks[1][split]) == sharded.rows(split).tolist()


def test_a_later_format_is_refused_with_advice(store, monkeypatch):
    monkeypatch.setattr("infomlp.storage.manifest.VERSION", 0)
    with pytest.raises(StoreError, match="Upgrade infomlp"):
        FeatureStore(store)


def test_the_first_formats_still_open():
    """These files were written by format version 1, from a generated graph. Never write them again."""
    store, model = (
        FeatureStore(ROOT / "tests/storage/version_1/store"),
        load_model(ROOT / "tests/storage/version_1/model"),
    )
    assert store.verify() == []
    test = store.to_numpy(list(store.sets), "test")
    predicted = model.probabilities(model.hidden([test["x"]])).argmax(1)
    assert np.mean(predicted == test["label"]) == model.description["result"]["test"]


@pytest.mark.parametrize("name", ["version_1_tables", "version_2"])
def test_each_format_predicts_from_tables_as_it_did(name, tmp_path):
    """Each folder was written by that format's release, from a generated table. Never write them again."""
    folder = shutil.copytree(ROOT / "tests/storage" / name, tmp_path / name)
    expected = pd.read_csv(folder / "predictions.csv").sort_values("node_id", ignore_index=True)
    add(folder / "store", "hops", k=1)
    for given in ("nodes.csv", "store"):
        predict(folder / "model", folder / given, tmp_path / "p.csv", overwrite=True)
        found = pd.read_csv(tmp_path / "p.csv").sort_values("node_id", ignore_index=True)
        pd.testing.assert_frame_equal(found, expected, atol=1e-5)
    recorded = load_model(folder / "model").description["result"]["test"]
    assert evaluate(folder / "model", folder / "store")["score"] == recorded


def test_every_file_is_on_the_disk_before_the_manifest_names_it(tmp_path, monkeypatch):
    synced = set()
    fsync = os.fsync

    def watched(descriptor):
        if not (tmp_path / "manifest.json").exists():
            synced.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    preprocess(arrays(), tmp_path)
    files = ["manifest.json", *(shard.file for shard in FeatureStore(tmp_path).manifest.shards())]
    assert [file for file in files if (tmp_path / file).stat().st_ino not in synced] == []
