"""However the work is cut for a cluster, the store is that of one machine. Here, threads run the cluster's tasks."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import SMALL, arrays, assert_close, by_id, cli, dense_operator, dense_sum
from loopback import s3_bucket

from infomlp.pipeline import add, preprocess
from infomlp.pipeline.graph import cleaning
from infomlp.pipeline.options import parse_size
from infomlp.pipeline.preprocessing import bands
from infomlp.pipeline.preprocessing.budget import Plan
from infomlp.pipeline.preprocessing.size import Size
from infomlp.pipeline.runtime.runner import Runner
from infomlp.storage import FeatureStore, InputError, ResourceError
from infomlp.storage.location import Location

NARROW = arrays(replace(SMALL, features=7))
WEIGHTS = np.random.default_rng(0).random(NARROW["edges"].shape[1], np.float32)
ARXIV = Size(nodes=169_343, edges=1_166_243, features=128, depth=10)
PRODUCTS = Size(nodes=2_449_029, edges=61_859_140, features=100, depth=10)
REDDIT = Size(nodes=232_965, edges=114_615_892, features=602, depth=10)
PAPERS = Size(nodes=111_059_956, edges=1_615_685_872, features=128, depth=10)


@pytest.fixture
def stages(small_shards, monkeypatch):
    """Has a small graph cut up as a large one is. Gives the most tasks that a stage of each title had."""
    monkeypatch.setattr("infomlp.pipeline.preprocessing.budget.LEAST_TASK_EDGES", 100)
    monkeypatch.setattr("infomlp.pipeline.preprocessing.spreading.LEAST_BAND_WORK", 100)
    tasks = {}
    run = Runner.map

    def counted(self, title, calls, *needs):
        tasks[title] = max(tasks.get(title, 0), len(calls))
        return run(self, title, calls, *needs)

    monkeypatch.setattr(Runner, "map", counted)
    return tasks


def assert_same_store(found, expected):
    found, expected = FeatureStore(found), FeatureStore(expected)
    assert found.manifest.k == expected.manifest.k
    assert found.manifest.sweep["entropy"] == pytest.approx(expected.manifest.sweep["entropy"], abs=1e-5)
    assert found.manifest.tables.keys() == expected.manifest.tables.keys()
    for name, table in expected.manifest.tables.items():
        if table.kind == "features":
            assert_close(found.to_numpy(name)[name], expected.to_numpy(name)[name])
        elif table.kind != "entropy":
            assert found.manifest.tables[name].shards == table.shards


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (NARROW, {}),
        (NARROW, {"setting": "inductive", "keep_hops": True, "k": 2}),
        (NARROW, {"setting": "cold-start", "directed": True, "self_loops": False}),
        ({**NARROW, "weights": WEIGHTS}, {"operator": "row", "held_out_edges": True}),
        ({**NARROW, "weights": WEIGHTS}, {"directed": True, "distance": "learned", "scale": "l2"}),
    ],
)
def test_a_cluster_makes_the_store_of_one_machine(tmp_path, stages, graph, options):
    preprocess(graph, tmp_path / "one", max_k=3, **options)
    preprocess(graph, tmp_path / "many", max_k=3, machines=6, **options)
    for title in ("Reading", "Sampling pairs", "Counting degrees", "Preparing the graph", "Sweeping K, hop 3"):
        assert stages[title] >= 4, title
    assert_same_store(tmp_path / "many", tmp_path / "one")


@pytest.mark.parametrize("seed", range(4))
def test_any_cut_of_a_random_graph_matches_the_dense_formula(tmp_path, stages, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    nodes = int(rng.integers(3, 300))
    x = rng.standard_normal((nodes, int(rng.integers(1, 30))))
    edges = rng.integers(nodes, size=(2, 2000))
    edges[0, :700] = 0  # a hub, which leaves some tasks no rows
    monkeypatch.setattr(Plan, "_reorders", lambda plan, edges: seed % 2 == 0)
    monkeypatch.setattr(Plan, "_holds_graph", lambda plan, edges: seed < 2)
    machines = int(rng.integers(2, 40))
    raw = {"neighbours": False, "scale": "none", "setting": "transductive", "hop_weights": [0.5, 0.3, 0.2]}
    preprocess({"features": x, "edges": edges}, tmp_path, machines=machines, **raw)
    assert_close(by_id(tmp_path, "x_aug"), dense_sum(dense_operator(nodes, edges), x, [0, 0.5, 0.3, 0.2]))


@pytest.mark.parametrize(
    ("name", "options"), [("hops", {"k": 2}), ("ppr", {}), ("neighbours", {}), ("gpca", {"beta": 0.2})]
)
def test_a_cluster_adds_the_sets_of_one_machine(tmp_path, stages, monkeypatch, name, options):
    for folder, machines in (("one", 1), ("many", 6)):
        preprocess(NARROW, tmp_path / folder, k=1, max_k=1, neighbours=False)
        with monkeypatch.context() as patch:
            patch.setattr(Runner, "machines", machines)
            add(tmp_path / folder, name, **options)
    assert stages["Preparing the graph"] >= 4
    assert_same_store(tmp_path / "many", tmp_path / "one")


def fail(*arguments):
    raise OSError("The machine is lost.")


@pytest.mark.parametrize(("first", "then"), [(6, 1), (1, 6), (6, 13)])
def test_a_job_resumes_on_a_cluster_of_another_size(tmp_path, stages, monkeypatch, first, then):
    preprocess(NARROW, tmp_path / "clean", max_k=3, neighbours=False)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="lost"):
        patch.setattr("infomlp.pipeline.preprocessing.sweeping.score_depth", fail)
        preprocess(NARROW, tmp_path / "s", max_k=3, neighbours=False, machines=first)
    stages.clear()
    preprocess(NARROW, tmp_path / "s", max_k=3, neighbours=False, machines=then)
    assert not [title for title in stages if title.startswith(("Reading", "Sweeping"))]
    assert_same_store(tmp_path / "s", tmp_path / "clean")


def test_a_job_stopped_between_the_hops_of_bands_resumes(tmp_path, stages, monkeypatch):
    preprocess(NARROW, tmp_path / "clean", max_k=3, neighbours=False)
    hop = bands.hop_band
    with monkeypatch.context() as patch, pytest.raises(OSError, match="lost"):
        patch.setattr(bands, "hop_band", lambda *arguments: (fail if arguments[3] == 2 else hop)(*arguments))
        preprocess(NARROW, tmp_path / "s", max_k=3, neighbours=False, machines=6)
    preprocess(NARROW, tmp_path / "s", max_k=3, neighbours=False, machines=8)
    assert_same_store(tmp_path / "s", tmp_path / "clean")


def test_sorting_edges_on_s3_takes_few_requests(tmp_path, stages, monkeypatch):
    reads = []
    read = cleaning.read_array
    monkeypatch.setattr(cleaning, "read_array", lambda *arguments: reads.append(1) or read(*arguments))
    monkeypatch.setattr("infomlp.storage.shards.GROUP_BYTES", 1 << 20)
    graph = {**NARROW, "weights": WEIGHTS}
    preprocess(graph, tmp_path / "local", k=1, max_k=1, neighbours=False)
    on_disk = len(reads)
    reads.clear()
    monkeypatch.setattr("infomlp.pipeline.runtime.machine.cores", lambda: 1)
    with s3_bucket(monkeypatch) as bucket:
        preprocess(graph, f"{bucket}/store", k=1, max_k=1, neighbours=False)
        assert len(reads) < on_disk / 4
        assert_same_store(f"{bucket}/store", tmp_path / "local")


def test_a_bad_edge_is_numbered_within_the_whole_list(tmp_path, stages):
    edges = NARROW["edges"].copy()
    edges[1, 2345] = 600
    with pytest.raises(InputError, match="edge 2,345 "):
        preprocess({**NARROW, "edges": edges}, tmp_path)


@pytest.mark.parametrize("size", [ARXIV, PRODUCTS, REDDIT, PAPERS])
@pytest.mark.parametrize("machines", [1, 2, 3, 8, 16, 32])
def test_diffusion_keeps_nearly_every_machine_at_work(size, machines):
    plan = Plan(size, parse_size("100GiB"), cores=16, machines=machines).describe()
    assert 0.75 * machines <= plan["busy_machines"] <= machines
    assert plan["busy_machines"] <= plan["column_groups"] * plan["row_bands"]


def test_a_dry_run_plans_for_other_machines(source, tmp_path):
    words = "preprocess", source, "--out", tmp_path / "s", "--dry-run", "--json"
    assert json.loads(cli(*words).stdout)["busy_machines"] == 1
    plan = json.loads(cli(*words, "--machines", 4).stdout)
    assert (plan["machines"], plan["busy_machines"]) == (4, 4)


def test_a_panel_fits_the_free_memory_of_the_gpu(tmp_path):
    """By hand, in GiB: the graph and its scales take 13.7, and each 8 columns of the three panels take 9.9."""

    def plan(free):
        return Plan(PAPERS, parse_size("256GiB"), cores=32, gpu_memory=parse_size(free))

    assert [plan(free).width for free in ("140GiB", "78GiB", "40GiB", "30GiB")] == [64, 32, 16, 8]
    with pytest.raises(ResourceError, match="of the GPU's memory, and 16"):
        plan("16GiB").check(Location.of(tmp_path))
