"""Jobs on the clusters that people run: real Ray nodes on loopback, under a head as tiny as KubeRay's."""

import logging
import signal
import sys
import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from threading import Thread

import numpy as np
import pytest
import ray
import torch
from clusters import GIB, holding, remove, wait_for
from helpers import SMALL, arrays, assert_close, by_id, cli, contents
from ray.cluster_utils import Cluster

from infomlp.pipeline import load_model, preprocess, train
from infomlp.pipeline.options import Resources
from infomlp.pipeline.runtime.ray_relay import Listener
from infomlp.pipeline.runtime.ray_runner import RayRunner
from infomlp.pipeline.runtime.runner import Needs
from infomlp.storage import FeatureStore
from infomlp.storage.errors import InputError, ResourceError
from infomlp.storage.location import Location

BOUND = 240  # seconds for any job here, on a machine that is itself busy
LEARNING = {"epochs": 30, "hidden": 32, "learning_rate": 0.01}
ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import this file


def in_background(function, *arguments, **options):
    """On a thread that cannot keep the tests from ending."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def bounded(function, *arguments, **options):
    return in_background(function, *arguments, **options).result(BOUND)


def reservation():
    context = ray.get_runtime_context()
    return {"node": context.get_node_id(), **context.get_assigned_resources()}


def most_at_once(tasks):
    """On any one node."""
    return max(
        sum(other["node"] == task["node"] and other["start"] <= task["start"] < other["end"] for other in tasks)
        for task in tasks
    )


@pytest.fixture(scope="module")
def cluster():
    """One connection serves every test, since the processes of a new one would import everything again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
        patch.setenv("RAY_task_oom_retry_delay_base_ms", "10")
        patch.setenv("RAY_NODE_TYPE_NAME", "group")  # as KubeRay does
        patch.setenv("RAY_health_check_period_ms", "500")
        cluster = Cluster(True, head_node_args={"num_cpus": 1, "memory": GIB, "include_dashboard": False})
        try:
            ray.init(cluster.address, log_to_driver=False)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def join(cluster):
    """Adds a worker for the length of a test."""
    before = set(cluster.worker_nodes)
    yield partial(cluster.add_node, num_cpus=2, memory=8 * GIB)
    for node in cluster.worker_nodes - before:
        remove(cluster, node)


@pytest.fixture
def said(caplog):
    caplog.set_level(logging.INFO, "infomlp")
    return lambda words: words in caplog.text


@pytest.fixture
def used(monkeypatch):
    """The node of each task that starts."""
    nodes = []
    hear = Listener.hear

    def overhear(listener):
        starts = hear(listener)
        nodes.extend(node for _, node in starts)
        return starts

    monkeypatch.setattr(Listener, "hear", overhear)
    return nodes


@pytest.fixture
def stages(monkeypatch):
    """Has a small graph cut up as a large one is. Gives the number of tasks that each stage sent to Ray."""
    monkeypatch.setattr("infomlp.pipeline.preprocessing.budget.LEAST_TASK_EDGES", 100)
    monkeypatch.setattr("infomlp.pipeline.preprocessing.spreading.LEAST_BAND_WORK", 100)
    tasks = {}
    run = RayRunner.run

    def counted(runner, title, calls, request):
        tasks[title] = len(calls)
        return run(runner, title, calls, request)

    monkeypatch.setattr(RayRunner, "run", counted)
    return tasks


class TestWithNoWorker:
    def test_a_job_waits_for_the_first_worker_and_is_planned_for_it(
        self, join, said, used, source, shared_store, tmp_path, monkeypatch
    ):
        monkeypatch.setattr("infomlp.pipeline.runtime.ray_gathering.OFFER_SECONDS", BOUND)
        job = in_background(preprocess, source, tmp_path, k=2, keep_hops=True, ray="auto")
        wait_for(lambda: said("The job: waiting for 1 CPU, 1.0GiB of memory on one node. The cluster has no worker."))
        worker = join()
        job.result(BOUND)
        assert said("planned for 1 machine of 2 CPUs")
        assert set(used) == {worker.node_id}
        assert contents(tmp_path) == contents(shared_store)

    def test_the_head_does_the_work_if_no_worker_comes(self, cluster, said):
        runner = bounded(RayRunner, Resources(ray="auto", wait=0.5), prefers_gpu=True)
        assert said("The job: waiting for 1 CPU, 1 GPU") and said("No node with a GPU came") and not runner.has_gpu
        assert said("No larger worker came")
        assert runner.map("Work", [partial(reservation)])[0]["node"] == cluster.head_node.node_id

    def test_a_job_that_needs_a_gpu_stops_with_the_cause(self, cluster, said, source, shared_store, tmp_path):
        for command, given in ((preprocess, source), (train, shared_store)):
            with pytest.raises(ResourceError, match=r"--device cuda needs 1 CPU, 1 GPU .* The cluster has no GPU"):
                bounded(command, given, tmp_path / "out", ray="auto", device="cuda", wait=0.5)
        assert said("--device cuda: waiting for 1 CPU, 1 GPU on one node.")
        assert list(tmp_path.iterdir()) == []

    def test_work_moves_to_a_worker_that_joins_when_the_last_is_gone(self, cluster, join, said, tmp_path):
        def large(number):
            return np.full(100_000, number)  # too large to be sent to the driver with the task's end

        def slow(array, first_node):
            (tmp_path / "started").touch()
            time.sleep(BOUND if reservation()["node"] == first_node else 0)
            return array.sum()

        first = join()
        runner = RayRunner(Resources(ray="auto"))
        (handle,) = runner.compute("Making", [partial(large, 3)])
        job = in_background(runner.map, "Summing", [partial(slow, handle, first.node_id)])
        wait_for((tmp_path / "started").exists)
        cluster.remove_node(first, allow_graceful=False)
        wait_for(lambda: said("Summing: waiting for 1 CPU") and said("The cluster has no worker"))
        join()
        assert job.result(BOUND) == [300_000]
        assert runner.recomputes  # as it just did


class TestWithLargeWorkers:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def workers(cls, cluster):
        """One with CPUs alone, and one with two GPUs too."""
        nodes = [cluster.add_node(num_cpus=2, memory=8 * GIB, num_gpus=gpus) for gpus in (0, 2)]
        yield nodes
        for node in nodes:
            remove(cluster, node)

    @pytest.fixture
    def impatient(self, monkeypatch):
        monkeypatch.setattr("infomlp.pipeline.runtime.ray_waiting.BUSY_SECONDS", 1)

    def test_the_workers_share_edges_and_rows_and_the_tiny_head_gets_none(self, workers, said, used, stages, tmp_path):
        graph = arrays(replace(SMALL, features=7))
        bounded(preprocess, graph, tmp_path / "many", max_k=2, machines=4, ray="auto")
        assert said("planned for 2 machines of 2 CPUs")
        assert set(used) == {node.node_id for node in workers}
        assert "Routing the edges" in stages
        assert min(stages["Preparing the graph"], stages["Sweeping K, hop 2"]) >= 4

        preprocess(graph, tmp_path / "one", max_k=2)
        many, one = (FeatureStore(tmp_path / name).manifest for name in ("many", "one"))
        assert many.sweep["entropy"] == pytest.approx(one.sweep["entropy"], abs=1e-5)
        for name in ("x", "x_aug"):
            assert_close(by_id(tmp_path / "many", name), by_id(tmp_path / "one", name))

    @pytest.mark.parametrize(
        ("memory", "needs", "at_once"),
        [
            (None, Needs(), 2),
            (None, Needs(cores=2), 1),
            (None, Needs(slots=1), 1),
            (None, Needs(memory=5 * GIB), 1),
            ("1GiB", Needs(memory=600 << 20), 1),
        ],
    )
    def test_a_node_runs_as_many_tasks_as_their_needs_allow(self, memory, needs, at_once, tmp_path):
        def together(number):
            start = time.time()
            (tmp_path / str(number)).touch()
            while len(list(tmp_path.iterdir())) < 2 * at_once and time.time() < start + 60:
                time.sleep(0.01)
            time.sleep(0.2)
            return {"start": start, "end": time.time(), **reservation()}

        runner = RayRunner(Resources(ray="auto", memory=memory))
        tasks = runner.map("Work", [partial(together, number) for number in range(5)], needs)
        assert most_at_once(tasks) == at_once
        assert all(task["CPU"] == needs.cores and task["memory"] >= min(needs.memory, runner.memory) for task in tasks)

    def test_a_node_that_is_kept_busy_holds_nothing_up(self, workers, used, source, shared_store, tmp_path):
        with holding(workers[0], CPU=2, memory=8 * GIB):
            bounded(preprocess, source, tmp_path, k=2, keep_hops=True, ray="auto")
        assert used.count(workers[1].node_id) >= len(used) - 1 > 5  # one task only measures a node, busy or not
        assert_close(by_id(tmp_path, "x_aug"), by_id(shared_store, "x_aug"))

    def test_with_every_node_busy_a_job_says_so_and_waits_or_stops(self, workers, impatient, said, source, tmp_path):
        with holding(workers[0], CPU=2), holding(workers[1], CPU=2):
            with pytest.raises(ResourceError, match=r"did not get it in \d+ s. The nodes .* are busy.*--wait"):
                bounded(preprocess, source, tmp_path / "store", ray="auto", wait=1)
            job = in_background(RayRunner(Resources(ray="auto")).map, "Work", [partial(abs, -1)])
            wait_for(lambda: said("Work: waiting for 1 CPU"))
        assert job.result(BOUND) == [1]

    def test_a_task_makes_do_with_the_cores_that_others_leave(self, workers, impatient, caplog, said):
        runner = RayRunner(Resources(ray="auto"))
        with holding(workers[0], CPU=1), holding(workers[1], CPU=1):
            for _ in range(2):
                assert bounded(runner.map, "Work", [partial(reservation)], Needs(cores=2))[0]["CPU"] == 1
        assert caplog.text.count("reserving only 1 CPU") == 1

    def test_a_task_that_the_kernel_kills_each_time_stops_with_the_cause(self):
        runner = RayRunner(Resources(ray="auto"))
        with pytest.raises(ResourceError, match="killed for lack of memory"):
            bounded(runner.map, "Work", [partial(signal.raise_signal, signal.SIGKILL)])

    def test_a_file_that_goes_missing_is_named_by_the_next_task(self, tmp_path):
        runner = RayRunner(Resources(ray="auto"))
        (tmp_path / "input").touch()
        runner.check_visible([Location.of(tmp_path / "input")])
        (tmp_path / "input").unlink()  # as a node that joins without the share would find it
        with pytest.raises(InputError, match=f"cannot see {tmp_path}/input"):
            runner.map("Work", [partial(reservation)])

    def test_a_result_that_the_driver_cannot_hold_is_refused(self, monkeypatch):
        runner = RayRunner(Resources(ray="auto"))
        monkeypatch.setattr("infomlp.pipeline.runtime.machine.memory_budget", lambda memory: 1 << 20)
        with pytest.raises(ResourceError, match=r"The driver must hold .*--entrypoint-memory"):
            runner.map("Work", [partial(np.zeros, 1 << 18)])

    @pytest.mark.skipif(torch.cuda.is_available(), reason="the GPUs are pretended")
    def test_a_submitted_job_trains_on_the_node_with_a_gpu(
        self, workers, said, used, shared_store, tmp_path, monkeypatch
    ):
        monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
        result = bounded(train, shared_store, tmp_path / "on-ray", **LEARNING)
        assert used[-1] == workers[1].node_id
        assert said("1 worker with 1 CPU, 1 GPU") and said("Ray gave the job a GPU, but torch on that node cannot")
        monkeypatch.delenv("RAY_JOB_CONFIG_JSON_ENV_VAR")
        assert result["test"] == pytest.approx(train(shared_store, tmp_path / "here", **LEARNING)["test"], abs=0.02)

    @pytest.mark.skipif(torch.cuda.is_available(), reason="the GPUs are pretended")
    def test_two_workers_share_the_node_that_has_the_gpus_and_one_validation_node(self, workers, said, tmp_path):
        preprocess({**arrays(), "train": range(40), "valid": [40], "test": [41]}, tmp_path / "store")
        with holding(workers[0], CPU=2):
            result = bounded(train, tmp_path / "store", tmp_path / "model", ray="auto", workers=2, epochs=4, hidden=16)
        assert said("2 workers with 1 CPU, 1 GPU")
        assert result["valid"] in (0, 1)
        networks = load_model(tmp_path / "model").description["edges"]["networks"]
        assert networks.keys() == {"smooth", "whitened", "shallow", "deep"}
        assert sorted(file.name for file in tmp_path.iterdir()) == ["model", "store"]

    def test_more_workers_than_the_cluster_can_hold_are_refused(self, shared_store, tmp_path):
        with pytest.raises(ResourceError, match=r"--workers 3 needs 3 times 1 CPU, 1 GPU.* has room for 2"):
            bounded(train, shared_store, tmp_path / "model", ray="auto", workers=3, wait=1)
        assert list(tmp_path.iterdir()) == []


class TestWithAWorkerOutOfMemory:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def worker(cls, cluster):
        """Ray's own monitor kills whatever runs there, since this machine always uses more than such a share."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RAY_memory_usage_threshold", "0.001")
            patch.setenv("RAY_memory_monitor_refresh_ms", "3000")
            node = cluster.add_node(num_cpus=1, memory=8 * GIB)
        yield
        remove(cluster, node)

    def test_a_command_stops_with_the_cause(self, cluster, shared_store, tmp_path):
        words = (
            "--out",
            tmp_path / "model",
            "--ray",
            cluster.address,
            "--memory",
            "2GiB",
            "--epochs",
            9999,
            "--patience",
            9999,
        )
        failed = cli("train", shared_store, *words, fails=True, timeout=BOUND)
        assert "Ray killed a task again and again for lack of memory" in failed.stderr.splitlines()[-1]
        assert list(tmp_path.iterdir()) == []

    def test_it_stops_too_where_the_caller_connected_to_ray(self, monkeypatch):
        """Ray itself would go on for ever here."""
        monkeypatch.setattr("infomlp.pipeline.runtime.ray_batch.RETRIES", 0)
        runner = RayRunner(Resources(ray="auto", memory="2GiB"))
        with pytest.raises(ResourceError, match=r"Work: a task's process died each time.* lack of memory"):
            bounded(runner.map, "Work", [partial(time.sleep, BOUND)])
