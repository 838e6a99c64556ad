"""Real Ray and a real S3-compatible server, both on loopback."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from changing import Graph, assert_same_store
from clusters import ray_head, serving, wait_for
from helpers import QUICK, ROOT, SMALL, arrays, cli, contents, weights, write_tables
from loopback import free_port
from pages import run_page
from pyarrow import fs

from infomlp.pipeline import add, evaluate, load_model, predict, preprocess, train, tune, update
from infomlp.pipeline.sources.generator import write_graph
from infomlp.storage import FeatureStore, StoreError
from infomlp.storage.location import Location
from infomlp.storage.transaction import Transaction


def s3_server(port, folder):
    """SeaweedFS if it is installed, and else moto."""
    if not shutil.which("weed"):
        return sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    local = (
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-s3.port.iceberg=0",
    )
    return "weed", "server", f"-dir={folder}", "-s3", f"-s3.port={port}", f"-s3.port.grpc={free_port()}", *ports, *local


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    port = free_port()
    access = {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "REGION": "us-east-1",
        "ACCESS_KEY_ID": "a",
        "SECRET_ACCESS_KEY": "b",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in access.items():
            patch.setenv(f"AWS_{name}", value)
        with serving(port, *s3_server(port, tmp_path_factory.mktemp("s3"))):
            fs.S3FileSystem(
                endpoint_override=access["ENDPOINT_URL"], region="us-east-1", allow_bucket_creation=True
            ).create_dir("graphs")
            yield Location.of("s3://graphs")


def fetched(store, folder):
    for file in store.files():
        (Location.of(folder) / file.relative_to(store)).write(file.read())
    return contents(folder)


@pytest.fixture(scope="class")
def head(tmp_path_factory):
    """Two CPUs, a pretended GPU and the smallest object store. Yields the address, a way to submit, and the API."""
    with ray_head("--num-cpus=2", "--num-gpus=1", "--object-store-memory=80000000") as started:
        yield started


@pytest.fixture(autouse=True, scope="module")
def same_python():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        if sys.platform == "linux":
            patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        yield


class TestOnAHead:
    def test_a_submitted_job_gives_the_store_that_threads_give(self, head, tmp_path):
        # 100 MB of features, which is more than the object store holds.
        source = write_graph(replace(SMALL, nodes=25_000, edges=25_000, features=1000), tmp_path / "source")
        done = head[1]("--", "python", ROOT / "jobs/preprocess.py", source, "--out", tmp_path / "ray", "--max-k", 2)
        assert "succeeded" in done.stdout, done.stdout + done.stderr
        assert "Running on Ray" in done.stdout
        preprocess(source, tmp_path / "threads", max_k=2)
        assert contents(tmp_path / "ray") == contents(tmp_path / "threads")

    def test_the_shipped_job_config_leaves_data_behind_and_a_relative_output_is_refused(self, head, source, tmp_path):
        checkout = tmp_path / "checkout"
        shutil.copytree(ROOT / "jobs", checkout / "jobs")
        for folder in ("data", "stores", ".git"):
            (checkout / folder).mkdir()
            (checkout / folder / "large").write_bytes(os.urandom(1 << 20) * 150)
        environment = yaml.safe_load((ROOT / "jobs/runtime-env.yaml").read_text())
        del environment["pip"]  # these workers have the package
        given = "--runtime-env-json", json.dumps({**environment, "working_dir": str(checkout)})
        done = head[1](*given, "--", "python", "jobs/preprocess.py", source, "--out", "store")
        assert done.returncode
        assert "would vanish with it" in done.stdout

    def test_the_cluster_page_runs(self, head, demo_run, tmp_path):
        printed = run_page(ROOT / "docs/cluster.md", tmp_path, demo_run[0], RAY_API_SERVER_ADDRESS=head[2])
        assert "Running on Ray" in printed[-1]
        assert contents(tmp_path / "stores/on-ray") == contents(tmp_path / "demo/store")

    def test_a_submitted_job_that_holds_a_gpu_trains_in_the_driver(self, head, shared_store, tmp_path):
        words = shared_store, "--out", tmp_path / "model", "--epochs", 4, "--hidden", 16
        done = head[1]("--entrypoint-num-gpus", 1, "--", "python", ROOT / "jobs/train.py", *words)
        assert "succeeded" in done.stdout, done.stdout + done.stderr
        assert "Running on Ray" not in done.stdout
        assert load_model(tmp_path / "model").description["result"]["epochs"] == 4

    def test_an_error_on_a_worker_reaches_the_user_plainly(self, head, tmp_path):
        files = write_tables(tmp_path)
        files["edges"].write_text("src,dst\nn1,nobody\n")
        failed = cli(
            "preprocess",
            "--nodes",
            files["nodes"],
            "--edges",
            files["edges"],
            "--out",
            tmp_path / "s",
            "--ray",
            head[0],
            fails=True,
        )
        assert failed.stderr.splitlines()[-1].startswith(f"Error: {files['edges']}: 1 edges")

    def test_a_path_that_workers_cannot_see_is_named(self, head, source, tmp_path):
        # In each process, /proc/self/cwd is that process's own folder.
        shutil.copytree(source, tmp_path / "source")
        failed = cli(
            "preprocess", "/proc/self/cwd/source", "--out", tmp_path / "s", "--ray", head[0], cwd=tmp_path, fails=True
        )
        assert "cannot see /proc/self/cwd/source/adj_full.npz" in failed.stderr
        failed = cli("preprocess", source, "--out", "/proc/self/cwd/s", "--ray", head[0], cwd=tmp_path, fails=True)
        assert "cannot see /proc/self/cwd/s." in failed.stderr

    def test_add_tune_and_a_ray_dataset(self, head, store, tmp_path):
        import ray

        local = shutil.copytree(store, tmp_path / "local")
        add(local, "ppr")
        ray.init(head[0])
        try:
            add(store, "ppr", ray="auto")
            assert len(tune(store, tmp_path / "c.json", trials=2, ray="auto", **QUICK)["trials"]) == 2
            rows = FeatureStore(store).to_ray(["x", "ppr_10"], "valid").take_all()
        finally:
            ray.shutdown()
        assert contents(store) == contents(local)
        expected = FeatureStore(store).to_arrow(["x", "ppr_10"], "valid").to_pylist()
        assert {row["node_id"]: list(row["ppr_10"]) for row in rows} == {
            row["node_id"]: row["ppr_10"] for row in expected
        }

    def test_a_narrow_store_is_the_one_that_threads_give(self, head, tmp_path):
        import ray

        graph = arrays()
        graph["features"] = np.random.default_rng(0).random((SMALL.nodes, 200)) < 0.05
        options = {"rank": 8, "max_k": 2, "neighbours": False}
        preprocess(graph, tmp_path / "threads", **options)
        ray.init(head[0])
        try:
            assert preprocess(graph, tmp_path / "ray", ray="auto", **options)["sets"]["x_aug"] == 8
        finally:
            ray.shutdown()
        assert contents(tmp_path / "ray") == contents(tmp_path / "threads")

    def test_two_workers_with_uneven_shards_survive_a_death(self, head, tmp_path, monkeypatch):
        monkeypatch.setattr("infomlp.storage.shards.GROUP_BYTES", 25 * 80)
        monkeypatch.setattr("infomlp.storage.shards.GROUPS_PER_SHARD", 4)
        graph = arrays(replace(SMALL, nodes=300))
        preprocess(
            {**graph, "train": range(101), "valid": range(101, 200), "test": range(200, 300)},
            tmp_path / "s",
            setting="transductive",
            neighbours=False,
        )
        assert FeatureStore(tmp_path / "s").manifest.shard_rows == [100, 1, 99, 100]
        options = (
            "--workers=2",
            "--ray",
            head[0],
            "--epochs=50",
            "--patience=50",
            "--hidden=16",
            "--learning-rate=0.01",
            "--checkpoint-seconds=0",
            "--precision=float32",
            "--device=cpu",
        )
        cli("train", tmp_path / "s", "--out", tmp_path / "clean", *options)
        clean = load_model(tmp_path / "clean")
        best = max(epoch["valid"] for epoch in clean.description["history"])
        assert best == pytest.approx(evaluate(clean, tmp_path / "s", split="valid")["score"])
        result = clean.description["result"]
        assert result["test"] == evaluate(clean, tmp_path / "s")["score"] > result["baseline"] + 0.2

        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(cli, "train", tmp_path / "s", "--out", tmp_path / "m", *options)
            wait_for((tmp_path / "m.checkpoint").exists)
            workers = [
                p
                for p in psutil.Process().children(recursive=True)
                if p.is_running() and "RayTrainWorker" in "".join(p.cmdline())
            ]
            workers[-1].kill()
            assert not (tmp_path / "m").exists()
            run.result()
        assert weights(tmp_path / "m") == weights(tmp_path / "clean")


LISTENERS = """
import sys, psutil, ray
from infomlp.pipeline.runtime.ray_session import connected
for _ in range(2):
    with connected("local"):
        ray.get(ray.remote(lambda: 1).remote())
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            print(*(c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"))
"""


def test_a_local_ray_needs_no_set_up_and_listens_on_loopback_alone():
    environment = {
        k: v for k, v in os.environ.items() if k not in ("RAY_AUTH_TOKEN", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    }
    addresses = set(subprocess.check_output([sys.executable, "-c", LISTENERS], env=environment, text=True).split())
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_ray_local_gives_the_same_store(source, shared_store, tmp_path):
    cli("preprocess", source, "--out", tmp_path, "--k", 2, "--keep-hops", "--ray", "local")
    assert contents(tmp_path) == contents(shared_store)


def update_on_the_cluster(remote, folder, address):
    graph = Graph(0, {"neighbours": False, "setting": "transductive", "weight_column": "w"})
    for store in (str(remote), folder / "local"):
        graph.preprocess(store)
    change = graph.change()
    assert update(str(remote), ray=address, **change)["change"] == update(folder / "local", **change)["change"]
    assert_same_store(str(remote), folder / "local")


def test_a_node_is_lost_in_mid_run_with_tables_and_store_in_s3(bucket, tmp_path):
    from ray.cluster_utils import Cluster

    files = write_tables(tmp_path, arrays(replace(SMALL, nodes=1500, edges=10_000, features=400)))
    for role, file in files.items():
        header, *lines = file.read_text().splitlines(keepends=True)
        for part in range(3):
            for folder in (bucket, Location.of(tmp_path)):
                (folder / f"{role}/{part}.csv").write((header + "".join(lines[part::3])).encode())
    preprocess(out=tmp_path / "local", nodes=tmp_path / "nodes", edges=tmp_path / "edges", setting="transductive")
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
    try:
        nodes = [cluster.add_node(num_cpus=1) for _ in range(2)]
        words = (
            "--nodes",
            bucket / "nodes",
            "--edges",
            bucket / "edges",
            "--setting",
            "transductive",
            "--ray",
            cluster.address,
        )
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(cli, "preprocess", *words, "--out", bucket / "store")
            wait_for(lambda: run.done() or any("markers/sweep" in file.uri for file in (bucket / "store").files()))
            cluster.remove_node(nodes[0], allow_graceful=False)
            assert not (bucket / "store/manifest.json").is_file()
            run.result()
        update_on_the_cluster(bucket / "changing", tmp_path / "changing", cluster.address)
    finally:
        cluster.shutdown()
    assert fetched(bucket / "store", tmp_path / "fetched") == contents(tmp_path / "local")


def test_models_and_predictions_live_in_s3(bucket, source, shared_store, tmp_path):
    folder = bucket / uuid.uuid4().hex
    preprocess(source, str(folder / "store"), k=2, keep_hops=True)
    train(str(folder / "store"), str(folder / "model"), **QUICK)
    train(shared_store, tmp_path / "model", **QUICK)
    assert weights(folder / "model") == weights(tmp_path / "model")
    assert predict(str(folder / "model"), str(folder / "store"), str(folder / "p.csv"))["nodes"] == 600
    assert [file.name for file in folder.files(recursive=False)] == ["model", "p.csv"]


def test_a_competing_commit_in_s3_is_detected(bucket, source, monkeypatch):
    store, commit = str(bucket / uuid.uuid4().hex), Transaction.commit

    def lose_the_race(*arguments):
        monkeypatch.setattr(Transaction, "commit", commit)
        preprocess(source, store, k=1)
        commit(*arguments)

    monkeypatch.setattr(Transaction, "commit", lose_the_race)
    with pytest.raises(StoreError, match="Another job changed"):
        preprocess(source, store, k=2)
    assert (FeatureStore(store).manifest.k, FeatureStore(store).verify()) == (1, [])
