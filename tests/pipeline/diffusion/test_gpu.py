from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import SMALL, arrays, assert_close, by_id, dense_operator, dense_sum, weights

from infomlp.pipeline import add, load_model, preprocess, train
from infomlp.pipeline.training import session
from infomlp.pipeline.training.loop import Trainer
from infomlp.storage.errors import ResourceError

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(("width", "weighted"), [(5, False), (70, True)])
def test_diffusion_matches_the_dense_formula(tmp_path, monkeypatch, width, weighted):
    monkeypatch.setattr("infomlp.pipeline.preprocessing.budget.MAX_BLOCK_ENTRIES", 2500)
    graph = arrays(replace(SMALL, features=width))
    if weighted:
        graph["weights"] = np.random.default_rng(0).random(SMALL.edges, np.float32)
    options = {"k": 3, "keep_hops": True, "scale": "none", "setting": "transductive"}
    summary = preprocess(graph, tmp_path / "gpu", device="cuda", **options)
    add(tmp_path / "gpu", "ppr", k=2, pagerank=0.5, device="cuda")
    operator = dense_operator(600, graph["edges"], graph.get("weights"))
    for name, gains in {"x_aug": [0, 1 / 3, 1 / 3, 1 / 3], "hop_2": [0, 0, 1], "ppr_2": [4 / 7, 2 / 7, 1 / 7]}.items():
        assert_close(by_id(tmp_path / "gpu", name), dense_sum(operator, graph["features"], gains))
    assert summary["entropy"] == pytest.approx(preprocess(graph, tmp_path / "cpu", **options)["entropy"], abs=1e-3)


def test_a_hub_is_summed_exactly(tmp_path):
    leaves = 1_000_000
    edges = np.stack([np.zeros(leaves, int), np.arange(1, leaves + 1)])
    preprocess(
        {"features": np.ones((leaves + 1, 5)), "edges": edges},
        tmp_path / "s",
        k=1,
        max_k=1,
        scale="none",
        neighbours=False,
        device="cuda",
    )
    assert by_id(tmp_path / "s", "x_aug")[0, 0] == pytest.approx(
        1 / (leaves + 1) + leaves / np.sqrt(2 * (leaves + 1)), rel=1e-5
    )


@pytest.mark.parametrize(
    "options",
    [{"method": name} for name in ("infomlp", "mlp", "distill", "zaug", "sgc", "sign")]
    + [{"information": "infonce"}, {"information": "mine"}, {"class_weights": "balanced"}],
)
def test_every_method_scores_as_on_the_cpu(shared_store, tmp_path, options):
    common = {"epochs": 40, "hidden": 0 if options.get("method") == "sgc" else 64, "learning_rate": 0.01, **options}
    on_gpu, on_cpu = (train(shared_store, tmp_path / device, device=device, **common) for device in ("cuda", "cpu"))
    assert on_gpu["device"].startswith("cuda")
    assert on_gpu["valid"] == pytest.approx(on_cpu["valid"], abs=0.06)


@pytest.mark.parametrize("options", [{}, {"method": "distill", "ensemble": 2}])
def test_replayed_steps_follow_the_cpu_exactly(tmp_path, monkeypatch, options):
    for name in ("DROPOUT", "INPUT_DROPOUT", "NOISE"):
        monkeypatch.setattr(f"infomlp.pipeline.training.teacher.{name}", 0)
    preprocess(arrays(), tmp_path / "s", scale="l2", neighbours=False)
    exact = {"epochs": 10, "hidden": 32, "dropout": 0, "input_dropout": 0, "precision": "float32", "batch_size": 70}
    losses = []
    for device in ("cuda", "cpu"):
        train(tmp_path / "s", tmp_path / device, device=device, **exact, **options)
        losses.append([epoch["loss"] for epoch in load_model(tmp_path / device).description["history"]])
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bf16", 2e-2)])
def test_hundreds_of_windows_reach_the_gpu_as_they_reach_the_cpu(
    tmp_path, monkeypatch, small_shards, precision, tolerance
):
    preprocess(arrays(replace(SMALL, nodes=3000)), tmp_path / "s")
    monkeypatch.setattr(session, "stream_budget", lambda *_: 30_000)
    exact = {"epochs": 5, "hidden": 32, "dropout": 0, "input_dropout": 0, "precision": precision, "batch_size": 40}
    losses = []
    for device in ("cuda", "cpu"):
        train(tmp_path / "s", tmp_path / device, device=device, **exact)
        losses.append([epoch["loss"] for epoch in load_model(tmp_path / device).description["history"]])
    assert losses[0] == pytest.approx(losses[1], rel=tolerance)


def test_rows_get_only_what_other_programs_leave_of_the_gpu(shared_store, tmp_path, monkeypatch):
    budgets = []
    original = session.stream_budget
    monkeypatch.setattr(session, "stream_budget", lambda *given: budgets.append(original(*given)) or budgets[-1])
    monkeypatch.setattr(torch.cuda, "memory_reserved", torch.cuda.memory_allocated)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1 << 30, 80 << 30))
    train(shared_store, tmp_path / "roomy", device="cuda", epochs=1, memory="8GiB")
    assert 1 << 28 < budgets[0] < 1 << 29
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1 << 20, 80 << 30))
    with pytest.raises(ResourceError, match="on the GPU"):
        train(shared_store, tmp_path / "full", device="cuda", epochs=1)


def test_streams_scarce_multilabel_data(tmp_path, monkeypatch, small_shards):
    preprocess(
        arrays(replace(SMALL, nodes=3000, multilabel=True, classes=6, split=(0.1, 0.3))),
        tmp_path / "s",
        setting="transductive",
    )
    options = {"epochs": 15, "hidden": 64, "batch_size": 128, "learning_rate": 0.01, "device": "cuda"}
    held = train(tmp_path / "s", tmp_path / "held", **options)
    monkeypatch.setattr("infomlp.pipeline.training.session.stream_budget", lambda *_: 200_000)
    assert train(tmp_path / "s", tmp_path / "streamed", **options)["valid"] == pytest.approx(held["valid"], abs=0.04)


def test_resumes_to_the_same_weights(shared_store, tmp_path, monkeypatch):
    options = {"epochs": 12, "hidden": 32, "checkpoint_seconds": 0, "device": "cuda"}
    train(shared_store, tmp_path / "clean", **options)
    original = Trainer.train_epoch
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "train_epoch", lambda self, epoch: original(self, epoch) if epoch < 5 else 1 / 0)
        train(shared_store, tmp_path / "cut", **options)
    train(shared_store, tmp_path / "cut", **options)
    assert weights(tmp_path / "cut") == weights(tmp_path / "clean")
