"""Numbered versions: reading, restoring and removing them, and commits that are cut short."""

import json
import shutil
from dataclasses import replace

import cut_commits
import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
from cut_commits import PLAIN, by_other_tools, commit_from, copy_of, dying_at, values
from helpers import ROOT, arrays, cli
from loopback import s3_bucket

from infomlp.jobs import text
from infomlp.pipeline import add, info, preprocess, prune, restore
from infomlp.storage import FeatureStore, InputError, StoreError, retiring, shards
from infomlp.storage.location import Location
from infomlp.storage.transaction import Transaction, writing


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return cut_commits.make_history(tmp_path_factory.mktemp("versions"))


@pytest.fixture(scope="module")
def bucket():
    with pytest.MonkeyPatch.context() as patch, s3_bucket(patch) as address:
        yield Location.of(address)


@pytest.fixture
def history(made, tmp_path):
    return copy_of(made[0], Location.of(tmp_path))


def numbers(store):
    return [one["version"] for one in info(store)["versions"]]


def test_commits_are_numbered_and_repairs_are_not(source, store):
    first = FeatureStore(store)
    add(store, "ppr")
    second = FeatureStore(store)
    add(store, "ppr")
    for table in ("x", "ppr_10"):
        min((store / table).iterdir()).unlink()
    preprocess(source, store, k=2, keep_hops=True)
    assert (first.is_current(), second.is_current()) == (False, True)
    listed = info(store)["versions"]
    assert [(one["version"], one["note"]) for one in listed] == [(1, "preprocess"), (2, "add ppr_10")]
    assert listed[0]["time"] < listed[1]["time"]
    assert [one["own_bytes"] for one in listed] == [0, Location.of(store / "ppr_10").total_size()]
    assert "ppr_10" not in FeatureStore(store, version=1).sets


def test_a_store_made_anew_is_not_the_one_that_was_opened(tmp_path):
    preprocess(arrays(), tmp_path / "s", **PLAIN)
    opened = FeatureStore(tmp_path / "s")
    shutil.rmtree(tmp_path / "s")
    assert opened.is_current()
    preprocess(arrays(seed=1), tmp_path / "s", **PLAIN)
    assert not opened.is_current()


def test_the_rule_counts_only_versions_that_take_disk(made, history):
    for depth in (1, 2):
        add(history, "hops", k=depth)
    assert numbers(history) == [1, 2, 3, 4, 5]
    commit_from(made[1], history)
    assert numbers(history) == [2, 3, 4, 5, 6]
    with pytest.raises(InputError, match=r"no version 1\. It keeps 2, 3, 4, 5, 6"):
        FeatureStore(history, version=1)
    assert prune(history, keep=2, always=True)["removed"] == [2, 3, 4]
    commit_from(made[0], history)
    assert numbers(history) == [6, 7]
    assert info(history)["held_bytes"] == 0


def test_a_restore_is_a_new_version_and_can_be_undone(history):
    before = {number: values(history, number) for number in (1, 3)}
    reader = FeatureStore(history, version=1)
    assert "is at version 4" in text.restoring(restore(history, 1))
    assert restore(history, 1)["version"] == 4
    assert by_other_tools(history) == values(history) == before[1] == reader.to_arrow("x_aug")["x_aug"].to_pylist()
    assert restore(history, 3)["version"] == 5
    assert by_other_tools(history) == before[3]


def test_a_damaged_version_is_not_restored_and_a_damaged_manifest_is(history):
    (history / "_retired" / FeatureStore(history, version=1).manifest.shards()[0].file).write(b"")
    with pytest.raises(StoreError, match="cannot be restored"):
        restore(history, 1)
    expected = values(history, 2)
    (history / "manifest.json").write((history / "manifest.json").read()[:-20])
    assert restore(history, 2)["version"] == 4
    assert by_other_tools(history) == expected


def test_a_new_shard_never_takes_the_place_of_another_of_its_name(history):
    before = values(history)
    with writing(history) as transaction:
        store = transaction.store()
        work = transaction.work_folder("0" * 16)
        table = store.feature_table("x_aug")
        rows = store.rows("train")
        doubled = 2 * store.read("x_aug", rows)
        new = shards.write_features(
            work, table.shards[0].file, store.ids.take(rows), doubled, store.manifest.group_rows
        )
        tables = store.manifest.tables | {"x_aug": replace(table, shards=[new, *table.shards[1:]])}
        transaction.commit(replace(store.manifest, tables=tables), work, "double")
    assert values(history, 3) == before
    assert by_other_tools(history) == values(history) == doubled.tolist() + before[len(rows) :]


def test_prune_spares_what_a_reader_holds_and_says_so(history):
    reader = FeatureStore(history, version=2)
    expected = values(history, 2)
    stopped = cli("prune", history, "--json", fails=True)
    assert "still on the disk" in stopped.stderr
    assert json.loads(stopped.stdout)["held_bytes"] == reader.summary()["bytes"]
    assert numbers(history) == [3]
    assert reader.to_arrow("x_aug")["x_aug"].to_pylist() == expected
    assert prune(history, force=True)["held_bytes"] == 0
    assert not (history / "_retired").is_dir()
    with pytest.raises(StoreError, match="Open it again"):
        reader.to_numpy("x")


def test_prune_keeps_the_only_sound_versions(history):
    (history / "x").files()[0].delete()
    with pytest.raises(StoreError, match="Nothing was deleted"):
        prune(history)
    assert numbers(history) == [1, 2, 3]


@pytest.mark.parametrize("name", ["version_1", "version_2"])
def test_a_store_from_before_versions_is_version_1(name, tmp_path):
    store = shutil.copytree(ROOT / "tests/storage" / name / "store", tmp_path / "s")
    opened = FeatureStore(store)
    (first,) = info(store)["versions"]
    assert (first["version"], opened.is_current()) == (1, True)
    add(store, "ppr")
    assert info(store)["versions"][0]["time"] == first["time"]
    assert not opened.is_current()
    restore(store, 1)
    assert (FeatureStore(store).manifest, FeatureStore(store).verify()) == (opened.manifest, [])


def test_the_first_store_with_a_history_still_opens(tmp_path):
    """It was written when versions were first numbered, from a generated graph. Never write it again."""
    store = shutil.copytree(ROOT / "tests/storage/version_2_history/store", tmp_path / "s")
    listed = [(one["version"], one["note"], one["nodes"]) for one in info(store)["versions"]]
    assert listed == [(1, "preprocess", 40), (2, "add hop_1", 40), (3, "preprocess", 30)]
    assert restore(store, 2)["sets"].keys() == {"x", "x_aug", "hop_1"}
    assert FeatureStore(store).verify() == []


def test_other_tools_stop_while_a_commit_is_unfinished(made, history, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Transaction, "tidy", lambda self: 1 / 0)
        commit_from(made[1], history)
    pattern = f"{history}/x_aug/*.parquet"
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    with pytest.raises(duckdb.Error, match="a-commit-is-unfinished"):
        connection.execute("select count(*) from read_parquet(?)", [pattern])
    with pytest.raises(pl.exceptions.PolarsError):
        pl.read_parquet(pattern)
    with pytest.raises(ValueError, match="a-commit-is-unfinished"):
        pq.read_table(f"{history}/x_aug")
    assert "A commit is unfinished" in text.store_or_model(info(history))
    restore(history, 4)
    assert len(pl.read_parquet(pattern)) == 600


def test_a_commit_that_fails_takes_its_shards_back(made, history, monkeypatch):
    before = values(history)
    move = Location.move
    monkeypatch.setattr(
        Location, "move", lambda file, target: 1 / 0 if target == history / "manifest.json" else move(file, target)
    )
    with pytest.raises(ZeroDivisionError):
        commit_from(made[1], history)
    assert (by_other_tools(history), numbers(history)) == (before, [1, 2, 3])


@pytest.mark.parametrize("name", ["commit", "restore", "prune"])
def test_a_change_that_is_cut_short_leaves_whole_versions(made, tmp_path, name):
    cut_commits.cut(made[0], cut_commits.changes(made[1])[name], Location.of(tmp_path), step=13)


def test_on_s3_readers_get_time_and_a_running_job_is_spared(made, bucket):
    store = copy_of(made[0], bucket)
    reader = FeatureStore(store, version=1)
    current = FeatureStore(store)
    assert current.is_current()
    commit_from(made[1], store)
    assert (numbers(store), current.is_current(), reader.verify()) == ([2, 3, 4], False, [])
    with dying_at(25):
        restore(store, 2)
    assert retiring.is_unfinished(store)
    assert prune(store)["work_bytes"] > 0
    assert retiring.is_unfinished(store)
    result = prune(store, force=True)
    assert (result["work_bytes"], result["held_bytes"], (store / "_retired").files()) == (0, 0, [])
    assert by_other_tools(store) == values(made[1])
