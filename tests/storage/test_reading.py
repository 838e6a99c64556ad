"""Reading by byte range, against Arrow's own reading of the same files."""

import gc
import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ROOT
from small_stores import make_store, random_values, write_unindexed

from infomlp.storage import FeatureStore, InputError, StoreError, shards
from infomlp.storage.batches import BatchStream
from infomlp.storage.row_finder import RowFinder


def by_arrow(store):
    files = [str(store.root / shard.file) for shard in store.feature_table("x").shards]
    column = pq.read_table(files, page_checksum_verification=True)["x"].combine_chunks()
    return column.flatten().to_numpy().reshape(len(store), -1)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("infomlp.storage.blocks.BLOCK_BYTES", 256)
    monkeypatch.setattr("infomlp.storage.gathering.LOCAL_GAP_BYTES", 0)
    monkeypatch.setattr("infomlp.storage.gathering.THREAD_BYTES", 512)


@pytest.mark.parametrize("seed", range(60))
def test_any_rows_of_any_shard_are_what_arrow_reads(tmp_path, request, seed):
    rng = np.random.default_rng(seed)
    width = [1, 2, 3, 7, 8, 9, 64, 602, 20_000, 70_001][seed % 10]
    if seed % 3 == 0:
        request.getfixturevalue("small_blocks")
    group_rows = int(rng.integers(1, max(4, 100_000 // width) if seed % 3 else max(4, 2000 // width)))
    shard_rows = [int(rng.integers(1, 3 * group_rows + 1)), 0, 1, 2 * group_rows]
    values = random_values(rng, sum(shard_rows), width, rng.choice(["float32", "float16"]), rng.choice([1, 0.05, 0]))
    ids = pa.array([f"né {row}" for row in range(len(values))]) if rng.random() < 0.3 else None
    unindexed = {
        "write": write_unindexed,
        "compression": rng.choice(["none", "zstd"]).item(),
        "data_page_version": rng.choice(["1.0", "2.0"]).item(),
        "data_page_size": 10_000,
        "write_statistics": ["node_id"],
    }
    store = make_store(tmp_path, values, shard_rows, group_rows, ids, **(unindexed if seed >= 40 else {}))
    expected = by_arrow(store)
    assert expected.tobytes() == values.tobytes()
    assert store.verify() == []
    everything = store.rows()
    for rows in (everything, everything[::-1], everything[:0], everything[-1:], everything[1:-1], everything[::7]):
        assert store.read("x", rows).tobytes() == expected[rows].tobytes()
    for count in (1, 5, len(store)):
        rows = rng.integers(len(store), size=count)
        assert store.lookup(store.ids.take(rows).to_pylist())["x"].tobytes() == expected[rows].tobytes()
        assert np.array_equal(store.read("x", np.sort(rows), np.float64), expected[np.sort(rows)])


@pytest.mark.parametrize("name", ["version_1", "version_1_tables", "version_2"])
def test_earlier_formats_read_as_arrow_reads_them(name):
    store = FeatureStore(ROOT / "tests/storage" / name / "store")
    assert np.array_equal(store.to_numpy()["x"], by_arrow(store))


@pytest.mark.parametrize("density", [1, 0.1])
@pytest.mark.parametrize("write", [shards.write_features, write_unindexed])
def test_no_flipped_bit_gives_a_wrong_number(tmp_path, small_blocks, write, density):
    """Every third byte in turn, under a reader that is warm and one that is not."""
    rng = np.random.default_rng(0)
    values = random_values(rng, 12, 20, density=density)
    options = {"compression": "none" if density == 1 else "zstd"} if write is write_unindexed else {}
    warm = make_store(tmp_path, values, [12], 7, write=write, **options)
    file = next((tmp_path / "x").iterdir())
    data = file.read_bytes()
    refused = 0
    with file.open("r+b", buffering=0) as stream:
        for place in range(0, len(data), 3):
            warm.read("x", warm.rows())
            os.pwrite(stream.fileno(), bytes([data[place] ^ 1 << rng.integers(8)]), place)
            for store, rows in ((warm, rng.integers(12, size=1)), (warm.view(None), warm.rows())):
                try:
                    assert store.read("x", rows).tobytes() == values[rows].tobytes()
                except StoreError as error:
                    assert file.name in str(error)
                    refused += 1
            os.pwrite(stream.fileno(), data[place : place + 1], place)
    assert refused >= np.count_nonzero(values) * values.itemsize // 3


def test_a_warm_lookup_notices_damage_and_a_swapped_shard(tmp_path, small_blocks):
    values = random_values(np.random.default_rng(0), 200, 16)
    store = make_store(tmp_path, values, [100, 100], 50, pa.array(np.arange(200) + 1000))
    first, second = sorted((tmp_path / "x").iterdir())
    data = first.read_bytes()
    assert len(data) == second.stat().st_size
    for damaged in (data.replace(values[10].tobytes(), values[11].tobytes()), second.read_bytes(), data[:-1]):
        assert np.array_equal(store.lookup(1010)["x"], values[[10]])
        first.write_bytes(damaged)
        for reader in (store, FeatureStore(tmp_path)):
            with pytest.raises(StoreError, match=first.name):
                reader.lookup(1010)
        first.write_bytes(data)


def test_many_shards_leave_no_file_open_and_threads_share_a_store(tmp_path, small_blocks):
    values = random_values(np.random.default_rng(0), 400, 16)
    store = make_store(tmp_path, values, [10] * 40, 8)
    gc.collect()
    before = psutil.Process().num_fds()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda row: store.lookup([row, 399 - row])["x"][0], range(400)))
    assert np.array_equal(found, values)
    assert psutil.Process().num_fds() <= before


def test_a_warm_store_pickles_without_its_indexes(tmp_path):
    values = random_values(np.random.default_rng(0), 3000, 4)
    store = make_store(tmp_path, values, [3000], 1000, pa.array([f"n{row}" for row in range(3000)]))
    store.lookup("n1")
    sent = pickle.dumps(store)
    assert b"RowFinder" not in sent
    assert np.array_equal(pickle.loads(sent).lookup(["n7"])["x"], values[[7]])


def test_the_manifest_has_nothing_for_each_block(tmp_path, small_blocks):
    make_store(tmp_path, random_values(np.random.default_rng(0), 1000, 64), [1000], 500)
    (entry,) = json.loads((tmp_path / "manifest.json").read_text())["tables"]["x"]["shards"]
    assert len(json.dumps(entry)) < 200


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([-(2**63), -1, 0, 2**32, 2**33, 2**63 - 1]),
        pa.array([0, 1, 2**63, 2**64 - 1, 5, 6], pa.uint64()),
        pa.array(["", "007", "7", "é", "a" * 1000, "NA"], pa.large_string()),
        pa.array([b"\xff", b"", b"\x00", b"a", b"b", b"c"]),
        pa.array([0.5, 1.0, -1.0, -2.0, 1e300, 3.0]),
    ],
)
@pytest.mark.parametrize("collide", [False, True])
def test_ids_are_found_even_if_their_hashes_collide(ids, collide, monkeypatch):
    if collide:
        monkeypatch.setattr("infomlp.storage.row_finder.MIXER", np.uint64(0))
    finder = RowFinder(ids[:-1])
    for rows in ([4, 0, 0, 2], [3], [], [0, 1, 2, 3, 4]):
        assert finder.rows(ids.take(pa.array(rows, pa.int32()))).tolist() == rows
    with pytest.raises(KeyError) as missing:
        finder.rows(ids[3:])
    assert missing.value.args == (ids[-1].as_py(),)


@pytest.mark.parametrize("ids", [[None], [1, "a"], [2**70], ["a"], [0.5]])
def test_what_is_no_id_is_refused(shared_store, ids):
    with pytest.raises(InputError):
        FeatureStore(shared_store).lookup(ids)


def test_a_batch_that_is_kept_is_never_overwritten(tmp_path):
    values = random_values(np.random.default_rng(0), 2000, 8)
    dataset = make_store(tmp_path, values, [1000, 1000], 100).dataset(batch_size=50, memory=20_000)
    kept = [(batch["row"], batch["x"][:, 1:]) for _ in range(2) for step, batch in enumerate(dataset) if step % 9 == 0]
    assert all(np.array_equal(part, values[rows, 1:]) for rows, part in kept)
    assert len({batch["x"].data_ptr() for _ in range(5) for batch in dataset}) < len(dataset)


class OneBuffer:
    """Staging that reads every window into the same memory, as pinned memory does."""

    memory = None

    def empty(self, rows, width, dtype):
        if self.memory is None:
            self.memory = np.empty((rows, width), dtype)
        assert (self.memory.shape, self.memory.dtype) == ((rows, width), dtype)
        return self.memory

    def send(self, values, places):
        return values.astype(np.float64)[slice(None) if places is None else np.argsort(places)]


@pytest.mark.parametrize("seed", [None, [1]])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_staged_windows_give_each_row_its_own_values(tmp_path, seed, dtype):
    values = random_values(np.random.default_rng(0), 1003, 8, dtype)
    store = make_store(tmp_path, values, [600, 403], 70)
    staging = OneBuffer()
    options = {"batch_size": 50, "memory": 10_000, "seed": seed, "encode": np.float64, "staging": staging}
    batches = list(BatchStream(store, ["x"], store.rows(), **options).epoch(0))
    rows = np.concatenate([rows for rows, _ in batches])
    assert sorted(rows) == list(range(1003))
    assert np.array_equal(np.concatenate([held["x"] for _, held in batches]), values[rows])
    assert staging.memory.nbytes <= 5000
