import errno
import shutil
import signal
from dataclasses import replace

import faults
import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import QUICK, SMALL, arrays, cli, contents, weights

from infomlp.pipeline import add, preprocess, train
from infomlp.pipeline.diffusion.engine import Engine
from infomlp.pipeline.preprocessing import passes, reading
from infomlp.storage import FeatureStore, StoreError, shards
from infomlp.storage.location import Location
from infomlp.storage.transaction import writing

WIDE = arrays(replace(SMALL, features=200))


@pytest.mark.parametrize(
    ("check", "count"),
    [
        (faults.kill_preprocess, 4),
        (faults.kill_narrow, 2),
        (faults.kill_add, 3),
        (faults.kill_update, 2),
        (faults.kill_train, 2),
        (faults.corrupt, 40),
        (faults.corrupt_narrow, 24),
    ],
)
def test_seeded_faults(tmp_path, check, count):
    check(tmp_path, count)


def test_the_next_writer_deletes_a_record_that_a_killed_one_was_writing(shared_store, tmp_path):
    store = shutil.copytree(shared_store, tmp_path / "store")
    draft = store / "_retired" / ".record.pending.0123abcd.tmp"
    draft.parent.mkdir(exist_ok=True)
    draft.write_text("{")
    add(store, "hops", k=1)
    assert not draft.exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_training_cleanly_and_it_resumes(shared_store, tmp_path, number):
    words = (
        "train",
        shared_store,
        "--epochs",
        8,
        "--hidden",
        16,
        "--checkpoint-seconds",
        0,
        "--device",
        "cpu",
        "--out",
        tmp_path / "m",
    )
    stopped = faults.run_until(12, *words, number=number)
    assert stopped.returncode == 128 + number
    assert "Traceback" not in stopped.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["m.checkpoint"]
    assert "Resuming after epoch" in cli(*words).stderr
    train(shared_store, tmp_path / "clean", **{**QUICK, "epochs": 8})
    assert weights(tmp_path / "m") == weights(tmp_path / "clean")


DEPTH = {"k": 3, "max_k": 3, "neighbours": False}  # test_neighbour_sets.py interrupts those passes


def counted(monkeypatch, owner, name, fail_at=None):
    """Record the calls of a function. From call `fail_at` on, the disk is full."""
    calls, original = [], getattr(owner, name)

    def wrapper(*arguments, **options):
        calls.append(arguments)
        if fail_at and len(calls) >= fail_at:
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, wrapper)
    return calls


def interrupt(graph, store, owner, name, call):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("infomlp.pipeline.runtime.machine.cores", lambda: 1)
        counted(patch, owner, name, call)
        preprocess(graph, store, **DEPTH)
    with pytest.raises(StoreError, match="not a finished store"):
        FeatureStore(store)


def test_a_run_stopped_in_a_hop_redoes_only_the_unfinished_columns(tmp_path, monkeypatch):
    preprocess(WIDE, tmp_path / "clean", **DEPTH)
    interrupt(WIDE, tmp_path / "s", Engine, "_step", 8)  # hop 2 of the third of four panels
    staged = counted(monkeypatch, reading, "stage_part")
    diffused = counted(monkeypatch, passes, "diffuse_group")
    preprocess(WIDE, tmp_path / "s", **DEPTH)
    assert not staged
    assert sorted(call[1] for call in diffused if call[2]) == [[128], [192]]
    assert contents(tmp_path / "s") == contents(tmp_path / "clean")


def test_a_rerun_writes_only_missing_and_truncated_shards(tmp_path, monkeypatch):
    preprocess(WIDE, tmp_path / "clean", **DEPTH)
    interrupt(WIDE, tmp_path / "s", shards, "write_features", 6)
    (damaged,) = (tmp_path / "s").glob("_work/*/x/part-00001-*.parquet")
    damaged.write_bytes(damaged.read_bytes()[:100])
    written = counted(monkeypatch, shards, "write_features")
    spilled = counted(monkeypatch, reading, "spill_part")
    preprocess(WIDE, tmp_path / "s", **DEPTH)
    assert not spilled
    assert sorted(call[1].rpartition("-")[0] for call in written) == ["x/part-00001", "x_aug/part-00002"]
    assert contents(tmp_path / "s") == contents(tmp_path / "clean")


def test_changed_input_is_never_mixed_with_unfinished_work(tmp_path):
    changed = {**WIDE, "edges": np.hstack([WIDE["edges"][:, 1:], [[0], [599]]])}
    preprocess(changed, tmp_path / "clean", **DEPTH)
    interrupt(WIDE, tmp_path / "s", shards, "write_features", 6)
    preprocess(changed, tmp_path / "s", **DEPTH)
    assert contents(tmp_path / "s") == contents(tmp_path / "clean")
    with pytest.raises(StoreError, match="--overwrite"):
        preprocess(WIDE, tmp_path / "s", **DEPTH)


@pytest.mark.parametrize("table", ["x_aug", "nodes", "edges", "entropy", "hop_3", "gpca"])
def test_verify_names_a_damaged_shard_and_preprocess_repairs_it(source, store, table):
    add(store, "hops", k=4)
    add(store, "gpca")
    clean, shard = contents(store), sorted((store / table).iterdir())[-1]
    others = {file: file.stat().st_mtime_ns for file in store.glob("x*/*") if file != shard}
    shard.write_bytes(shard.read_bytes()[:-1])
    assert FeatureStore(store).verify() == [f"{table}/{shard.name}"]
    preprocess(source, store, k=2, keep_hops=True)
    assert contents(store) == clean
    assert all(file.stat().st_mtime_ns == time for file, time in others.items())


@pytest.mark.parametrize(
    ("table", "passes_run"), [("nodes", set()), ("edges", set()), ("entropy", {"sweep"}), ("x_aug", {"final"})]
)
def test_a_repair_runs_only_the_pass_that_it_needs(source, store, monkeypatch, table, passes_run):
    min((store / table).iterdir()).unlink()
    diffused = counted(monkeypatch, passes, "diffuse_group")
    spilled = counted(monkeypatch, reading, "spill_part")
    preprocess(source, store, k=2, keep_hops=True)
    assert {call[0].key.partition("-")[0] for call in diffused} == passes_run
    assert bool(spilled) == (table == "edges")


def test_training_on_a_damaged_shard_fails_and_saves_nothing(store, tmp_path):
    shard = sorted((store / "x_aug").iterdir())[0]
    data = bytearray(shard.read_bytes())
    data[len(data) // 2] ^= 1
    shard.write_bytes(data)
    with pytest.raises(StoreError, match=f"{shard.name} is missing or damaged"):
        train(store, tmp_path / "m", **QUICK)
    assert not (tmp_path / "m").exists()
    assert shard.name in cli("info", store, "--verify", fails=True).stderr


def test_overwrite_leaves_exactly_the_new_files_and_the_users_own(source, store):
    (store / "notes.txt").write_text("mine")
    preprocess(source, store, k=1, overwrite=True)
    assert {file.name for file in store.iterdir()} == {
        ".infomlp.lock",
        "_retired",
        "manifest.json",
        "notes.txt",
        "nodes",
        "x",
        "x_aug",
        "edges",
        "entropy",
    }
    assert len(pq.read_table(store / "x_aug")) == 600


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_a_folder_with_other_content_is_never_replaced(source, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(StoreError, match="not a store"):
        preprocess(source, tmp_path, overwrite=True)
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_a_second_writer_is_turned_away(source, store):
    before = contents(store)
    with writing(Location.of(store)):
        assert "Another job is writing" in cli("preprocess", source, "--out", store, "--overwrite", fails=True).stderr
    assert contents(store) == before


def test_a_copied_source_is_the_same_input(source, store, tmp_path):
    before = contents(store)
    preprocess(shutil.copytree(source, tmp_path / "copy"), store, k=2, keep_hops=True)
    assert contents(store) == before
