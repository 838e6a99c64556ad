import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from helpers import SMALL, assert_close, by_id, cli

from infomlp.pipeline import preprocess, train
from infomlp.pipeline.options import parse_size
from infomlp.pipeline.preprocessing.budget import Plan
from infomlp.pipeline.preprocessing.size import Size
from infomlp.pipeline.sources.generator import write_graph
from infomlp.storage import ResourceError

MEASURED = """
import re, sys
from infomlp.jobs.cli import main
try:
    main()
finally:
    print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")


def peak(*words):
    return 1024 * int(subprocess.check_output([sys.executable, "-c", MEASURED, *map(str, words)]).split()[-1])


@on_linux
def test_memory_does_not_grow_with_k_and_changes_no_value(tmp_path):
    source = write_graph(replace(SMALL, nodes=200_000, edges=600_000, features=256), tmp_path / "source")
    preprocess(source, tmp_path / "free", k=8, max_k=8)
    peaks = [
        peak("preprocess", source, "--out", tmp_path / str(k), "--k", k, "--max-k", k, "--memory", "520MiB")
        for k in (2, 8)
    ]
    assert max(peaks) < parse_size("520MiB")
    assert peaks[1] < peaks[0] + parse_size("100MB")  # half of one hop
    plan = preprocess(source, tmp_path / "dry", dry_run=True, k=8, max_k=8, memory="520MiB")
    assert 0.6 * plan["memory_planned"] < peaks[1] < plan["memory_planned"]
    stored = sum(file.stat().st_size for file in (tmp_path / "8").rglob("*.parquet"))
    assert plan["store_bytes"] == pytest.approx(stored, rel=0.03)
    assert_close(by_id(tmp_path / "8", "x_aug"), by_id(tmp_path / "free", "x_aug"))
    budget = "920MiB" if torch.version.cuda else "620MiB"
    small = ("--epochs", 1, "--hidden", 32, "--device", "cpu")
    assert peak("train", tmp_path / "8", "--out", tmp_path / "m", "--memory", budget, *small) < parse_size(budget)


@on_linux
def test_a_hub_with_wide_features_stays_in_the_budget(tmp_path):
    rng, nodes = np.random.default_rng(0), 50_001
    others = rng.integers(nodes, size=(2, 1_000_000))
    edges = sp.csr_matrix((np.ones(1_050_001), np.hstack([others, [np.zeros(nodes, int), np.arange(nodes)]])))
    parts = {f"adj_{key}": getattr(edges, key) for key in ("data", "indices", "indptr", "shape")}
    np.savez(
        tmp_path / "star.npz", attr_matrix=rng.random((nodes, 512), np.float32), labels=np.arange(nodes) % 2, **parts
    )
    assert peak(
        "preprocess", tmp_path / "star.npz", "--out", tmp_path / "s", "--max-k", 2, "--memory", "520MiB"
    ) < parse_size("520MiB")


@on_linux
@pytest.mark.parametrize("multilabel", [False, True])
def test_thousands_of_classes_stay_in_the_budget(tmp_path, multilabel):
    rng, nodes = np.random.default_rng(0), np.arange(45_000)
    columns = {"id": nodes, "f": rng.random(45_000), "split": np.where(nodes < 6000, "train", "test")}
    labels = [[f"c{node % 3000}", f"c{node % 7}"] if multilabel else f"c{node % 3000}" for node in nodes]
    preprocess(
        out=tmp_path / "s",
        nodes={**columns, "label": labels},
        edges={"src": nodes, "dst": nodes[::-1]},
        k=1,
        neighbours=not multilabel,
    )
    budget = "1300MiB" if torch.version.cuda else "1000MiB"
    small = ("--epochs", 1, "--hidden", 32, "--device", "cpu")
    assert peak("train", tmp_path / "s", "--out", tmp_path / "m", "--memory", budget, *small) < parse_size(budget)
    assert peak("evaluate", tmp_path / "m", tmp_path / "s") < parse_size("500MiB")


@on_linux
def test_a_job_that_cannot_fit_is_refused_with_the_figure_that_it_needs(source, shared_store, tmp_path, monkeypatch):
    with pytest.raises(ResourceError, match=r"needs (\d+MiB) of memory") as refusal:
        preprocess(source, tmp_path / "s", memory="100MiB")
    assert not (tmp_path / "s").exists()
    needed = str(refusal.value).split()[3]
    assert peak("preprocess", source, "--out", tmp_path / "s", "--memory", needed) < parse_size(needed)
    with pytest.raises(ResourceError, match="Training needs"):
        train(shared_store, tmp_path / "m", memory="100MiB")
    monkeypatch.setattr("infomlp.storage.location.Location.free_bytes", lambda self: 1000)
    with pytest.raises(ResourceError, match=r"needs \d+MiB of disk"):
        preprocess(source, tmp_path / "t")


def test_a_dry_run_writes_nothing(source, tmp_path):
    plan = json.loads(
        cli("preprocess", source, "--out", tmp_path / "s", "--dry-run", "--memory", "1GiB", "--json").stdout
    )
    assert (plan["nodes"], plan["features"], plan["memory_budget"]) == (SMALL.nodes, SMALL.features, 2**30)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("budget", "width", "graph_in_memory"),
    [("24GiB", 8, False), ("48GiB", 16, True), ("72GiB", 32, True), ("128GiB", 32, True)],
)
def test_papers100m_gets_the_widest_panel_that_fits(budget, width, graph_in_memory):
    """By hand, in GiB: 7.7 is resident, the graph takes 12.0, and each 8 columns of the three panels take 9.9.

    A graph this large gets 32 columns at most, so that more of a panel's rows stay in the cache.
    """
    nodes = 111_059_956
    size = Size(nodes=nodes, edges=1_615_685_872, features=128, depth=10, held=24 * nodes)
    described = Plan(size, parse_size(budget), cores=32).describe()
    assert described["panel_width"] == width
    assert described["graph_in_memory"] is graph_in_memory
    assert described["panels_in_flight"] == (2 if budget == "128GiB" else 1)


@pytest.mark.parametrize(("degree", "depth", "is_ordered"), [(10, 1, False), (10, 10, True), (250, 1, True)])
def test_nodes_are_ordered_where_the_hops_repay_it(degree, depth, is_ordered):
    size = Size(nodes=230_000, edges=230_000 * degree, features=600, depth=depth)
    assert Plan(size, 16 << 30, 2).operator(size.edges, "symmetric", True, None).reorder == is_ordered
