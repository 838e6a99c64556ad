import os
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from helpers import SMALL

from infomlp.pipeline import preprocess
from infomlp.pipeline.sources import archives
from infomlp.pipeline.sources.generator import write_graph
from infomlp.storage import FeatureStore, InputError, ResourceError
from infomlp.storage.location import Location

NEEDED = ["adj_full.npz", "class_map.json", "feats.npy", "role.json"]


def zipped(folder, file, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file, "w", method) as archive:
        for member in sorted(folder.rglob("*")):
            archive.write(member, member.relative_to(folder))
        archive.writestr("adj_train.npz", bytes(50_000))
        archive.writestr("../feats.npy", b"outside")
    return file


def assert_same_store(first, second):
    found, expected = (FeatureStore(store).to_numpy(["x", "x_aug"]) for store in (first, second))
    assert all(np.array_equal(found[name], expected[name]) for name in ("node_id", "x", "x_aug"))


@pytest.fixture
def unpacked(monkeypatch):
    """Every compressed member counts as large. Lists the members that tasks unpack."""
    names, unpack = [], archives._unpack

    def recording(archive, member, *rest):
        names.append(member.filename)
        return unpack(archive, member, *rest)

    monkeypatch.setattr(archives, "SMALL_BYTES", 0)
    monkeypatch.setattr(archives, "_unpack", recording)
    return names


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_any_range_of_a_member_can_be_read(tmp_path, monkeypatch, method):
    monkeypatch.setattr("infomlp.storage.zipped.MIN_SPACING", 1000)
    monkeypatch.setattr("infomlp.storage.zipped.BLOCK_BYTES", 97)
    rng = np.random.default_rng(0)
    content = rng.bytes(7000) + bytes(6000) + b"abc" * 1000 + rng.bytes(4000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("empty", b"")
        with archive.open("top/é", "w", force_zip64=True) as member:
            member.write(content)
    folder = Location.of(tmp_path / "a.zip").contents
    assert (folder.name, folder.files(), folder.files(False)) == (
        "a",
        [folder / "empty", folder / "top/é"],
        [folder / "empty"],
    )
    assert [file.read() for file in folder.files()] == [b"", content]
    for _ in range(3):
        with (folder / "top/é").open() as file:
            for start, stop in np.sort(rng.integers(len(content) + 500, size=(30, 2))).tolist():
                assert file.read_at(stop - start, min(start, len(content))) == content[start:stop]


def test_only_the_needed_members_are_unpacked_and_only_once(source, shared_store, tmp_path, unpacked, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    file = zipped(source, tmp_path / "graph.zip")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("infomlp.pipeline.preprocessing.stages.commit", interrupt)
        preprocess(file, tmp_path / "s", k=2)
    assert sorted(unpacked) == NEEDED
    (copy,) = (tmp_path / "s").rglob("feats.npy")
    copy.write_bytes(bytes(copy.stat().st_size))
    preprocess(file, tmp_path / "s", k=2)
    assert unpacked[4:] == ["feats.npy"]
    assert_same_store(tmp_path / "s", shared_store)
    assert not (tmp_path / "s/_work").exists()


def test_a_zip_without_compression_is_read_in_place_and_still_checked(source, shared_store, tmp_path, unpacked):
    file = zipped(source, tmp_path / "graph.zip", zipfile.ZIP_STORED)
    preprocess(file, tmp_path / "s", k=2)
    assert unpacked == []
    assert_same_store(tmp_path / "s", shared_store)
    content = bytearray(file.read_bytes())
    content[content.index((source / "feats.npy").read_bytes()[-64:])] ^= 1
    file.write_bytes(content)
    with pytest.raises(InputError, match=r"graph\.zip .*Bad CRC-32 for file 'feats\.npy'"):
        preprocess(file, tmp_path / "other")


@pytest.mark.parametrize("layout", ["graphsaint", "reddit", "ogb", "ogb-binary"])
def test_a_dry_run_writes_nothing_and_counts_the_unpacked_size(tmp_path, unpacked, monkeypatch, layout):
    folder = write_graph(replace(SMALL, layout=layout), tmp_path / "graph")
    size = sum(file.size() for file in Location.of(folder).files())
    file = zipped(folder, tmp_path / "graph.zip")
    monkeypatch.setattr(Location, "create", None)
    plain, plan = (preprocess(given, tmp_path / "s", dry_run=True, memory="4GiB") for given in (folder, file))
    assert plan == {**plain, "disk_peak": plain["disk_peak"] + size}
    monkeypatch.setattr(Location, "free_bytes", lambda self: plan["disk_peak"] - 1)
    with pytest.raises(ResourceError, match="of disk"):
        preprocess(file, tmp_path / "s", dry_run=True)


def test_the_disk_is_checked_before_unpacking(source, tmp_path, unpacked, monkeypatch):
    size = sum(os.path.getsize(source / name) for name in NEEDED)
    monkeypatch.setattr(Location, "free_bytes", lambda self: size - 1)
    with pytest.raises(ResourceError, match=r"Unpacking .*graph\.zip needs"):
        preprocess(zipped(source, tmp_path / "graph.zip"), tmp_path / "s")
    assert unpacked == []


@pytest.mark.parametrize("small", [0, archives.SMALL_BYTES])
def test_tables_in_a_zip(tmp_path, monkeypatch, small):
    monkeypatch.setattr(archives, "SMALL_BYTES", small)
    with zipfile.ZipFile(tmp_path / "a.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("g/meta.yaml", "node_data: [{file_name: ./n.csv}]\nedge_data: [{file_name: e.csv}]")
        archive.writestr("g/n.csv", "node_id,size,label\n" + "".join(f"n{n},{n % 7}.5,c{n % 2}\n" for n in range(40)))
        archive.writestr("g/e.csv", "src_id,dst_id\nn1,n2\nn2,n3\n")
    assert preprocess(tmp_path / "a.ZIP", tmp_path / "s", k=1)["nodes"] == 40


def test_a_password_is_named(source, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in NEEDED:
            archive.write(source / name, name)
        archive.getinfo("feats.npy").flag_bits |= 1
    with pytest.raises(InputError, match=r"feats\.npy has a password"):
        preprocess(tmp_path / "a.zip", tmp_path / "s")
