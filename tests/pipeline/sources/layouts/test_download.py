import hashlib
import logging
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, contents
from loopback import file_server, s3_bucket

from infomlp.pipeline import preprocess
from infomlp.pipeline.sources import download
from infomlp.pipeline.sources.generator import write_graph
from infomlp.storage import FeatureStore, InputError, ResourceError, StoreError
from infomlp.storage.location import Location

OLD, NEW = (b"data" + np.random.default_rng(seed).bytes(2_999_996) for seed in (0, 1))


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("infomlp.pipeline.sources.transfer.PAUSE_SECONDS", 0)
    monkeypatch.setenv("INFOMLP_DATA", str(tmp_path / "cache"))
    with file_server() as server:
        monkeypatch.setenv("INFOMLP_MIRROR", server.url)
        server.content = OLD
        yield server


@pytest.fixture
def good_zip(source, tmp_path):
    return Path(shutil.make_archive(tmp_path / "good", "zip", source)).read_bytes()


def fetch(server):
    return download.by_address(f"{server.url}/file.bin").read()


def cached(tmp_path):
    return [file.name for file in Location.of(tmp_path / "cache").files() if file.name != ".lock"]


@pytest.mark.parametrize("gives", [{"ETag", "Content-Length"}, {"Content-Length"}])
def test_a_download_cut_three_times_fetches_no_byte_twice(server, tmp_path, gives):
    server.gives = gives
    server.faults = [1, 1_234_567, 1_765_431]
    assert fetch(server) == OLD
    assert server.sent == [(0, 1), (1, 1_234_568), (1_234_568, 2_999_999), (2_999_999, 3_000_000)]
    assert cached(tmp_path) == ["file.bin"]


def test_any_number_of_cuts_and_busy_answers_is_survived_while_bytes_arrive(server):
    rng = np.random.default_rng(0)
    server.longest_range = 400_000
    server.faults = [1] + [fault for _ in range(15) for fault in (HTTPStatus(503), 0, int(rng.integers(1, 99_999)))]
    assert fetch(server) == OLD
    assert sum(stop - start for start, stop in server.sent) == len(OLD)


def test_the_next_run_resumes(server):
    server.faults = [2_000_000, *[HTTPStatus.BAD_GATEWAY] * 7]
    with pytest.raises(InputError, match=r"502.*resume at 2MiB"):
        fetch(server)
    assert fetch(server) == OLD
    assert server.sent == [(0, 2_000_000), (2_000_000, 3_000_000)]


def test_a_server_that_ignores_ranges_is_read_from_the_start(server):
    server.honours = set()
    server.faults = [1000, 2000]
    assert fetch(server) == OLD
    server.faults = [1000] * 50
    with pytest.raises(InputError, match="Cannot download"):
        download.by_address(f"{server.url}/other.bin")
    assert len(server.faults) > 40


def test_a_server_that_compresses_unasked_is_read_from_the_start(server):
    server.gives.add("Content-Encoding")
    server.faults = [100_000]
    assert fetch(server) == OLD


def test_a_dataset_of_several_files_goes_on_from_the_one_that_failed(server):
    server.content = b"data"
    server.faults = [None, None, HTTPStatus.NOT_FOUND]
    with pytest.raises(InputError, match="404"):
        download.by_name("cora")
    folder = download.by_name("cora")
    assert len(list(Path(folder.path).glob("ind.cora.*"))) == len(server.sent) == len(download.URLS["cora"])


@pytest.mark.parametrize(
    ("honours", "gives", "new"),
    [
        ({"Range", "If-Range"}, {"ETag", "Content-Length"}, NEW),
        ({"Range"}, {"ETag", "Content-Length"}, NEW),
        ({"Range"}, {"Content-Length"}, NEW + b"longer"),
        ({"Range"}, {"Content-Length"}, NEW[:500]),
    ],
    ids=["if-range", "another-etag", "longer", "shorter"],
)
def test_two_versions_of_a_file_are_never_joined(server, honours, gives, new):
    server.honours, server.gives = honours, gives
    server.faults = [1000, lambda: setattr(server, "content", new)]
    assert fetch(server) == new


def test_a_missing_file_is_asked_for_once(server, tmp_path):
    server.faults = [HTTPStatus.NOT_FOUND] * 2
    with pytest.raises(InputError, match="404"):
        fetch(server)
    assert len(server.faults) == 1
    assert cached(tmp_path) == []


def test_the_disk_is_checked_before_a_byte_is_kept(server, tmp_path, monkeypatch):
    monkeypatch.setattr(Location, "free_bytes", lambda self: len(OLD) - 1)
    with pytest.raises(ResourceError, match=r"needs 3MiB of disk at .*cache"):
        fetch(server)
    assert cached(tmp_path) == []


def test_progress_is_shown(server, caplog, monkeypatch):
    monkeypatch.setattr("infomlp.pipeline.runtime.progress.LINE_SECONDS", 0)
    with caplog.at_level(logging.INFO, "infomlp"):
        fetch(server)
    assert any(re.match(r"Downloading file\.bin: \d+%, .* left.* of 3MiB", line) for line in caplog.messages)


def test_a_web_page_a_truncated_zip_and_a_bad_hash_are_never_cached(server, good_zip, tmp_path):
    server.gives = set()
    answers = {"web page": b"<!DOCTYPE html><p>Quota", "not a whole zip": good_zip[:1000], "checksum differs": good_zip}
    for reason, server.content in answers.items():
        with pytest.raises(InputError, match=reason):
            preprocess("reddit", tmp_path / "s")
        assert cached(tmp_path) == []
        assert not (tmp_path / "s").exists()


def test_a_second_job_waits_for_the_first_ones_download_and_says_so(server, caplog):
    def start_the_second():
        second.append(pool.submit(fetch, server))
        deadline = time.monotonic() + 30
        while "Waiting for another job" not in caplog.text and time.monotonic() < deadline:
            time.sleep(0.01)

    second = []
    server.faults = [start_the_second]
    with ThreadPoolExecutor(1) as pool, caplog.at_level(logging.INFO, "infomlp"):
        assert fetch(server) == second[0].result() == OLD
    assert "Waiting for another job" in caplog.text
    assert server.sent == [(0, len(OLD))]


def test_a_bad_output_is_refused_before_the_download(server, source):
    with pytest.raises(StoreError, match="not a store"):
        preprocess("yelp", source)
    assert server.sent == []


def test_dgls_copy_is_found_where_dgl_keeps_it(server, source, tmp_path, monkeypatch):
    copy = shutil.copytree(source, tmp_path / "dgl" / "yelp_76020611")
    monkeypatch.setenv("DGL_DOWNLOAD_DIR", str(tmp_path / "dgl"))
    assert download.by_name("yelp") == Location.of(copy)


def test_datasets_are_kept_on_s3(server, good_zip, source, shared_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.content = good_zip
    server.faults = [1000]
    with s3_bucket(monkeypatch) as bucket:
        monkeypatch.setenv("INFOMLP_DATA", f"{bucket}/data")
        for file in Location.of(source).files():
            file.copy(Location.of(bucket) / "data/flickr" / file.name)
        for name in ("yelp", "flickr"):  # one to download, and one put there by hand
            preprocess(name, tmp_path / "stores" / name, k=2, keep_hops=True)
            assert np.array_equal(*(FeatureStore(s).to_numpy()["x"] for s in (f"stores/{name}", shared_store)))
        assert download.by_name("yelp").read() == good_zip
    assert server.sent == [(0, 1000), (1000, len(good_zip))]
    assert not (tmp_path / "s3:").exists()
    assert not list(Path.home().rglob("*yelp.zip*"))


def test_reddit_by_name_on_a_cluster_that_cannot_see_the_cache(server, tmp_path, monkeypatch):
    from ray.cluster_utils import Cluster

    folder = write_graph(replace(SMALL, layout="reddit"), tmp_path / "graph")
    server.content = Path(shutil.make_archive(folder, "zip", folder)).read_bytes()
    monkeypatch.setitem(download.SHA256, download.URLS["reddit"][0], hashlib.sha256(server.content).hexdigest())
    monkeypatch.setattr("infomlp.pipeline.sources.archives.SMALL_BYTES", 0)
    # On a smaller head, each job would first wait for a worker.
    cluster = Cluster(True, head_node_args={"num_cpus": 2, "memory": 8 << 30, "include_dashboard": False})
    try:
        # In each process, /proc/self/cwd is that process's own folder.
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("INFOMLP_DATA", "/proc/self/cwd/cache")
        with pytest.raises(InputError, match="cannot see /proc/self/cwd/s"):
            preprocess("reddit", "/proc/self/cwd/s", ray=cluster.address)
        assert server.sent == []
        preprocess("reddit", tmp_path / "ray", k=1, ray=cluster.address)
    finally:
        cluster.shutdown()
    preprocess("reddit", tmp_path / "threads", k=1)
    assert contents(tmp_path / "ray") == contents(tmp_path / "threads")
    assert len(server.sent) == 1
