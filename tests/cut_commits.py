"""Cut commits short at every change to a file, locally and on S3: python tests/cut_commits.py. Tests take a few."""

import itertools
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import offline
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import arrays
from loopback import s3_bucket

from infomlp.pipeline import info, preprocess, prune, restore
from infomlp.storage import FeatureStore
from infomlp.storage.location import Location
from infomlp.storage.manifest import Manifest
from infomlp.storage.transaction import writing

PLAIN = {"k": 1, "max_k": 1, "neighbours": False, "overwrite": True}


class Killed(BaseException):
    pass


@contextmanager
def dying_at(moment):
    """From its nth change on, the program changes no file, as if it had been killed. Yields the clock."""
    clock = itertools.count()
    move = Location.move

    def fatal(method):
        def changed(*arguments, **options):
            if next(clock) >= moment:
                raise Killed
            return method(*arguments, **options)

        return changed

    def move_as_s3_does(source, target):
        if source.is_local:
            return move(source, target)
        source.filesystem.copy_file(source.path, target.path)
        source.delete()

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(Location, "move", fatal(move_as_s3_does))
        for name in ("delete", "create"):
            patch.setattr(Location, name, fatal(getattr(Location, name)))
        yield clock


def copy_of(store, folder):
    copy = folder / uuid.uuid4().hex
    for file in store.files():
        file.copy(copy / file.relative_to(store))
    return copy


def by_other_tools(store, table="x_aug"):
    """The values in all of a folder's Parquet files, or None if they cannot be read."""
    files = [file for file in (store / table).files() if file.name.endswith(".parquet")]
    try:
        return pa.concat_tables(pq.read_table(pa.BufferReader(file.read())) for file in files)[table].to_pylist()
    except pa.ArrowInvalid:
        return None


def values(store, version=None):
    opened = FeatureStore(store, version=version)
    assert opened.verify() == []
    return opened.to_arrow("x_aug")["x_aug"].to_pylist()


def make_history(folder):
    """A store with versions 1 to 3, and a store whose shards a fourth can take."""
    for seed in range(3):
        preprocess(arrays(seed=seed), folder / "history", **PLAIN)
    preprocess(arrays(seed=3), folder / "next", **PLAIN)
    return Location.of(folder / "history"), Location.of(folder / "next")


def commit_from(other, store):
    manifest = Manifest.read(other)
    with writing(store) as transaction:
        work = transaction.work_folder(manifest.fingerprint)
        for shard in manifest.shards():
            (other / shard.file).copy(work / shard.file)
        transaction.commit(manifest, work, "next")


def changes(other):
    return {
        "commit": lambda store: commit_from(other, store),
        "restore": lambda store: restore(store, 1),
        "prune": lambda store: prune(store, keep=2, always=True, force=True),
    }


def cut(history, change, folder, step=1):
    """Returns how many moments there are, and at how many of those tried other tools had to wait."""
    before = {number: values(history, number) for number in (1, 2, 3)}
    whole = copy_of(history, folder)
    with dying_at(float("inf")) as clock:
        change(whole)
    expected = before | {FeatureStore(whole).version: values(whole)}
    moments = next(clock)
    waits = 0
    for moment in range(step // 2, moments, step):
        store = copy_of(history, folder)
        with dying_at(moment):
            change(store)
        found = info(store)
        assert expected.keys() >= {one["version"] for one in found["versions"]} >= {2, 3}
        for one in found["versions"]:
            assert values(store, one["version"]) == expected[one["version"]]
        outside = by_other_tools(store)
        assert outside == expected[found["version"]] or (outside is None and found["unfinished_commit"])
        waits += outside is None

        if found["version"] == 3 or 1 in {one["version"] for one in found["versions"]}:
            change(store)
        assert FeatureStore(store).version == FeatureStore(whole).version
        assert by_other_tools(store) == values(whole)
        prune(store, force=True)
        left = {file.relative_to(store) for file in store.files()} - {".infomlp.lock", "manifest.json"}
        assert left == {shard.file for shard in Manifest.read(whole).shards()}
        store.delete()
    return moments, waits


if __name__ == "__main__":
    offline.apply()
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch, s3_bucket(patch) as bucket:
        history, other = make_history(Path(scratch))
        for folder in (Location.of(scratch), Location.of(bucket)):
            for name, change in changes(other).items():
                moments, waits = cut(history, change, folder)
                print(f"{name} in {folder}: {moments} moments passed; other tools had to wait at {waits}", flush=True)
