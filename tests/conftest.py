import json
import os

import forking  # noqa: F401 - so that torch's loader workers start quickly too
import offline
import pytest

import infomlp.pipeline  # noqa: F401 - before torch, whose threads it sets up

offline.apply()
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 - or the other tests starve Ray's workers
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # the other cores are running other tests


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A small generated graph in GraphSAINT's layout."""
    from helpers import SMALL

    from infomlp.pipeline.sources.generator import write_graph

    return write_graph(SMALL, tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="session")
def shared_store(source, tmp_path_factory):
    """For tests that only read."""
    from infomlp.pipeline import preprocess

    path = tmp_path_factory.mktemp("shared") / "store"
    preprocess(source, path, k=2, keep_hops=True)
    return path


@pytest.fixture
def store(shared_store, tmp_path):
    """A copy to change."""
    import shutil

    return shutil.copytree(shared_store, tmp_path / "store")


@pytest.fixture(scope="session")
def model(shared_store, tmp_path_factory):
    from infomlp.pipeline import train

    path = tmp_path_factory.mktemp("model") / "model"
    train(shared_store, path, epochs=30, hidden=32, learning_rate=0.01, device="cpu")
    return path


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """The folder of `infomlp demo --out demo`, and what the command printed as JSON. One run serves every process."""
    from filelock import FileLock
    from helpers import cli

    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    printed = shared / "demo.json"
    with FileLock(shared / "demo.lock"):
        if not printed.exists():
            printed.write_text(cli("demo", "--out", "demo", "--json", cwd=shared).stdout)
    return shared / "demo", json.loads(printed.read_text())


@pytest.fixture
def small_shards(monkeypatch):
    """Many row groups, shards, chunks and edge files from a small graph."""
    monkeypatch.setattr("infomlp.storage.shards.GROUP_BYTES", 2000)
    monkeypatch.setattr("infomlp.storage.shards.GROUPS_PER_SHARD", 4)
    monkeypatch.setattr("infomlp.pipeline.graph.cleaning.SHARD_KEYS", 700)
    monkeypatch.setattr("infomlp.pipeline.sources.arrays.EDGE_CHUNK", 500)
    monkeypatch.setattr("infomlp.pipeline.sources.arrays.PART_CHUNKS", 3)
    monkeypatch.setattr("infomlp.pipeline.sources.arrays.PART_ENTRIES", 200)
    monkeypatch.setattr("infomlp.pipeline.sources.arrays.chunk_rows", lambda width: 70)


@pytest.fixture
def pyg_imports(monkeypatch):
    """PyG 2.8 calls `torch.jit.script` on two plain classes as it loads, and torch 2.16 has dropped that."""
    monkeypatch.setattr("torch.jit.script", lambda plain_class: plain_class, raising=False)
