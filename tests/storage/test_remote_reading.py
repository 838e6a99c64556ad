"""What reading asks of S3, counted by a moto server on loopback."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from pyarrow import fs
from small_stores import make_store, random_values, write_unindexed

from infomlp.storage import FeatureStore, StoreError, shards

WIDTH = 256
GROUP_ROWS = shards.GROUP_BYTES // (4 * WIDTH)
SHARD_ROWS = [8 * GROUP_ROWS, 4 * GROUP_ROWS, 100]


class Counter:
    """Stands before the server, and records the requests for feature shards."""

    def __init__(self, application):
        self.application = application
        self.lock = threading.Lock()
        self.one_at_a_time = threading.Lock()
        self.requests = []  # (method, bytes asked for)
        self.waiting = self.most_waiting = 0

    def __call__(self, request, respond):
        if "/x/" in request["PATH_INFO"] and request["REQUEST_METHOD"] in ("GET", "HEAD"):
            first, last = map(int, request.get("HTTP_RANGE", "bytes=1-0").removeprefix("bytes=").split("-"))
            with self.lock:
                self.requests.append((request["REQUEST_METHOD"], last + 1 - first))
                self.waiting += 1
                self.most_waiting = max(self.most_waiting, self.waiting)
            time.sleep(0.1)  # a distant server
            with self.lock:
                self.waiting -= 1
        with self.one_at_a_time:
            return list(self.application(request, respond))

    @contextmanager
    def counting(self):
        self.requests = []
        self.most_waiting = 0
        yield self.requests


@pytest.fixture(scope="module")
def server():
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    counter = Counter(create_backend_app("s3"))
    http = make_server("127.0.0.1", 0, counter, threaded=True)
    address = f"http://127.0.0.1:{http.port}"
    access = {"ENDPOINT_URL": address, "REGION": "us-east-1", "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
        for name, value in access.items():
            patch.setenv(f"AWS_{name}", value)
        pool.submit(http.serve_forever)
        try:
            fs.S3FileSystem(endpoint_override=address, region="us-east-1", allow_bucket_creation=True).create_dir(
                "sets"
            )
            yield counter
        finally:
            http.shutdown()


@pytest.fixture(scope="module")
def values(server):
    values = np.random.default_rng(0).random((sum(SHARD_ROWS), WIDTH), np.float32)
    make_store("s3://sets/dense", values, SHARD_ROWS, GROUP_ROWS)
    return values


def test_a_whole_set_takes_few_large_requests_at_once(server, values):
    store = FeatureStore("s3://sets/dense")
    with server.counting() as cold:
        assert np.array_equal(store.to_numpy()["x"], values)
    with server.counting() as warm:
        store.to_numpy()
    assert len(cold) == len(warm) + 2 * len(SHARD_ROWS)  # each shard's size and footer, once
    assert len(warm) <= len(SHARD_ROWS) + values.nbytes / (12 << 20)
    assert values.nbytes <= sum(size for _, size in warm) < 1.02 * values.nbytes
    assert server.most_waiting >= 3


def test_a_streamed_epoch_fetches_each_row_group_about_once(server, values):
    store = FeatureStore("s3://sets/dense")
    dataset = store.dataset("x", None, batch_size=1000, memory=values.nbytes - 1)
    list(dataset)
    with server.counting() as requests:
        assert all(np.array_equal(batch["x"], values[batch["row"]]) for batch in dataset)
    assert len(requests) <= 17  # 13 row groups, and those that the windows share
    assert sum(size for _, size in requests) < 1.03 * values.nbytes
    assert server.most_waiting >= 3


def test_a_warm_lookup_is_one_small_request(server, values):
    store = FeatureStore("s3://sets/dense")
    store.lookup(0)
    with server.counting() as requests:
        assert np.array_equal(store.lookup(20_000)["x"], values[[20_000]])
    assert requests == [("GET", 64 << 10)]


def test_scattered_rows_share_requests(server, values):
    store = FeatureStore("s3://sets/dense")
    rows = np.random.default_rng(1).integers(len(values), size=200)
    store.read("x", rows)
    with server.counting() as requests:
        assert np.array_equal(store.read("x", rows), values[rows])
    assert len(requests) <= 6


@pytest.mark.parametrize(("write", "density"), [(shards.write_features, 0.1), (write_unindexed, 1)])
def test_compressed_and_earlier_shards_are_read_and_checked(server, write, density):
    values = random_values(np.random.default_rng(0), 900, 100, density=density)
    store = make_store(f"s3://sets/{write.__name__}", values, [900], 400, write=write)
    assert np.array_equal(store.read("x", store.rows()[::-3]), values[::-3])
    file = store.root / store.feature_table("x").shards[0].file
    data = bytearray(file.read())
    data[len(data) // 2] ^= 1
    file.write(bytes(data))
    with pytest.raises(StoreError, match=file.name):
        store.to_numpy()
