import numpy as np
import pytest
import scipy.sparse as sp

from infomlp.pipeline.sources import arrays
from infomlp.pipeline.sources.npy import StoredArray
from infomlp.pipeline.sources.source import labels_from_array
from infomlp.pipeline.sources.sparse import StoredSparse
from infomlp.storage import InputError
from infomlp.storage.location import Location
from infomlp.storage.sparse_rows import dense


@pytest.fixture(autouse=True, params=["local", "remote"])
def tiny_parts(request, monkeypatch):
    monkeypatch.setattr(arrays, "EDGE_CHUNK", 7)
    monkeypatch.setattr(arrays, "PART_CHUNKS", 4)
    monkeypatch.setattr(arrays, "PART_ENTRIES", 4)
    monkeypatch.setattr(arrays, "chunk_rows", lambda width: 3)
    if request.param == "remote":  # read as S3 is
        local = Location("/").filesystem
        monkeypatch.setattr(Location, "filesystem", local)
        monkeypatch.setattr(Location, "is_local", False)
        monkeypatch.setattr("infomlp.pipeline.sources.ranges.REMOTE_READ_BYTES", 100)


def stored(folder, values, form):
    if form == "npy":
        np.save(folder / "a.npy", values)
        return StoredArray(Location.of(folder / "a.npy"))
    (np.savez if form == "npz" else np.savez_compressed)(folder / "a.npz", before=np.arange(5), a=values, after=[1])
    return StoredArray(Location.of(folder / "a.npz"), "a")


def assert_rows(parts, expected):
    positions, chunks = zip(*(chunk for part in parts for chunk in part.read(None)))
    assert np.array_equal(np.concatenate(positions), np.arange(len(expected)))
    assert np.array_equal(np.concatenate([dense(chunk) for chunk in chunks]), expected)


def edges_of(parts):
    edges = []
    for part in parts:
        assert part.first == len(edges)
        edges += [pair for sources, targets, *_ in part.read(None) for pair in zip(sources.tolist(), targets.tolist())]
        assert part.first + part.count == len(edges)
    return edges


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("form", ["npy", "npz", "compressed"])
def test_parts_of_dense_arrays_make_the_whole(tmp_path, form, order):
    rng = np.random.default_rng(0)
    for rows in (1, 12, 13, 28, 100):
        values = np.asarray(rng.integers(99, size=(rows, 5)), rng.choice(["f4", ">f8", "i2"]), order)
        parts = arrays.matrix_parts(stored(tmp_path, values, form), "a")
        assert len(parts) == (1 if form == "compressed" else -(-rows // 12))
        assert_rows(parts, values)
    for count in (0, 1, 14, 15, 100):
        pairs = rng.integers(99, size=(count, 2))
        for axis, values in enumerate((pairs.T, pairs)):
            parts = arrays.pairs_parts(stored(tmp_path, np.asarray(values, order=order), form), axis)
            assert len(parts) == (1 if form == "compressed" else max(-(-count // 14), 1))
            assert edges_of(parts) == list(map(tuple, pairs))
        assert edges_of(arrays.held_parts("a", (*pairs.T, None, None))) == list(map(tuple, pairs))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("form", ["csr", "coo", "csc"])
def test_parts_of_sparse_matrices_make_the_whole(tmp_path, form, compressed):
    rng = np.random.default_rng(0)
    file = Location.of(tmp_path / "a.npz")
    for density in (0, 0.01, 0.1, 0.9):
        values = rng.random((50, 50)) * (rng.random((50, 50)) < density) * (rng.random((50, 1)) < 0.7)
        sp.save_npz(file.path, sp.coo_matrix(values).asformat(form), compressed)
        parts = arrays.matrix_parts(StoredSparse.open(file), "a")
        assert len(parts) == 5 if form == "csr" and not compressed else len(parts) > 1
        assert_rows(parts, values)
        found = edges_of(arrays.adjacency_parts(file))
        assert found == list(map(tuple, np.argwhere(values.T if form == "csc" else values)))


def test_a_very_sparse_matrix_is_cut_by_its_entries(monkeypatch):
    monkeypatch.setattr(arrays, "PART_ENTRIES", 100)
    assert len(arrays.matrix_parts(sp.eye(200, format="csr"), "a")) == 2


def test_a_member_that_is_read_whole_is_compared_with_its_checksum(tmp_path):
    array = stored(tmp_path, np.full((9, 4), 65, np.uint8), "npz")
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes().replace(b"AAAA", b"AABA", 1))
    with pytest.raises(InputError, match="CRC"):
        array.load()


@pytest.mark.parametrize("kind", ["i1", ">i4", "f2", "f8", "?", "U", "S", "O"])
def test_labels_of_any_type_are_coded_in_sorted_order(kind):
    values = np.random.default_rng(0).integers(12, size=50).astype(kind)
    labels = labels_from_array(values, "a")
    classes, codes = np.unique(values.astype(str) if kind == "S" else values, return_inverse=True)
    assert labels.classes == classes.tolist()
    assert labels.values.to_pylist() == codes.tolist()
