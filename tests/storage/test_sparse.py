"""Sparse rows in memory and in shards, against dense arrays."""

import duckdb
import numpy as np
import pytest
import scipy.sparse as sp
from small_stores import make_store, random_values

from infomlp.storage import StoreError
from infomlp.storage.batches import BatchStream
from infomlp.storage.sparse_rows import SparseRows
from infomlp.storage.sparse_shards import write_sparse


def write(root, file, ids, values, group_rows):
    return write_sparse(root, file, ids, SparseRows.of(values))


@pytest.fixture
def stored(tmp_path, monkeypatch, request):
    monkeypatch.setattr("infomlp.storage.sparse_shards.GROUP_ENTRIES", 40)
    values = random_values(np.random.default_rng(0), 200, 90, getattr(request, "param", "float32"), density=0.05)
    values[60:100] = 0
    return values, make_store(tmp_path, values, [70, 20, 110], 16, write=write)


@pytest.mark.parametrize("seed", range(5))
def test_sparse_rows_do_what_an_array_does(seed):
    rng = np.random.default_rng(seed)
    values = random_values(rng, 150, 40, density=0.1)
    sparse = SparseRows.of(sp.coo_matrix(values))
    mask = rng.random(40) < 0.5
    for rows in (slice(20, 90), slice(150, 200), rng.integers(150, size=60), rng.random(150) < 0.3):
        assert np.array_equal(sparse[rows].toarray(), values[rows])
    assert np.array_equal(sparse.take_columns(mask).placed(mask).tocsr().toarray(), values * mask)
    assert np.array_equal(SparseRows.stacked([sparse[:9], sparse[9:]]).toarray(), values)
    matrix = rng.normal(size=(40, 7))
    np.testing.assert_allclose(sparse @ matrix, values @ matrix, atol=1e-9)


@pytest.mark.parametrize("stored", ["float32", "float16"], indirect=True)
def test_any_rows_read_back(stored):
    values, store = stored
    for rows in ([], [75], [199], range(200), np.random.default_rng(0).integers(200, size=50)):
        rows = np.array(rows, int)
        assert np.array_equal(store.read("x", rows), values[rows])
        assert np.array_equal(store.read_compact("x", rows).toarray(), values[rows])


@pytest.mark.parametrize("memory", [3000, 1 << 20])
def test_batches_have_their_own_rows(stored, memory):
    values, store = stored
    stream = BatchStream(store, ["x"], store.rows(), batch_size=8, memory=memory, seed=[0])
    assert stream.fits == (memory > 3000)
    rows, batches = zip(*stream.epoch(0))
    assert sorted(np.concatenate(rows)) == list(range(200))
    assert np.array_equal(SparseRows.stacked([batch["x"] for batch in batches]).toarray(), values[np.concatenate(rows)])


def test_other_tools_read_the_entries(stored, tmp_path):
    values, _ = stored
    entries = duckdb.sql(f"""select node_id, unnest("columns"), unnest("values") from '{tmp_path}/x/*.parquet'""")
    assert sorted(entries.fetchall()) == [(row, column, values[row, column]) for row, column in np.argwhere(values)]


def test_damage_never_gives_other_values(stored, tmp_path):
    values, store = stored
    file = min((tmp_path / "x").iterdir())
    whole = file.read_bytes()
    refused = 0
    for place in range(0, len(whole), 23):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert np.array_equal(store.view(None).read("x", np.arange(70)), values[:70])
        except StoreError:
            refused += 1
    assert refused > 50
