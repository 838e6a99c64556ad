"""The seams: a method is one file, and a network is described once."""

import json
import re
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import QUICK, ROOT, SMALL, arrays, assert_close, by_id, dense_operator, weights
from torch.nn import functional

from infomlp.pipeline import add, evaluate, export, load_model, predict, preprocess, train, tune
from infomlp.pipeline.training import methods, session
from infomlp.pipeline.training.edge_networks import NOISE, Smooth
from infomlp.pipeline.training.network import Network
from infomlp.storage import InputError

GRAPH = arrays()
# The example of "To add a method".
TOY = re.search(r"```py\n(.*?METHOD = .*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)[1]


def onnx_probabilities(model, folder):
    import onnxruntime

    export(model, folder / "m.onnx")
    return onnxruntime.InferenceSession(folder / "m.onnx").run(None, {"features": GRAPH["features"]})[0]


def test_a_method_in_one_file_trains_tunes_saves_predicts_and_exports(shared_store, tmp_path, monkeypatch):
    (tmp_path / "agree.py").write_text(TOY)
    options = {"method": "agree", "epochs": 10, "hidden": 16, "learning_rate": 0.01}
    with monkeypatch.context() as patch:
        patch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
        searched = tune(shared_store, tmp_path / "c.json", trials=3, **options)
        result = train(shared_store, tmp_path / "m", config=tmp_path / "c.json")
    del sys.modules[f"{methods.__name__}.agree"]
    assert len({trial["alpha"] for trial in searched["trials"]}) == 3
    assert json.loads((tmp_path / "c.json").read_text())["method"] == result["method"] == "agree"
    assert result["test"] > result["baseline"] + 0.2

    # The saved model needs the method's file no more.
    assert predict(tmp_path / "m", shared_store, tmp_path / "p.csv")["nodes"] == 600
    assert_close(
        onnx_probabilities(tmp_path / "m", tmp_path), load_model(tmp_path / "m").predict_proba(GRAPH["features"])
    )
    with pytest.raises(InputError, match="--method must be one of distill, gpca"):
        train(shared_store, tmp_path / "n", method="agree")


@pytest.mark.parametrize(
    "shape",
    [
        {"layers": 2, "method": "distill", "ensemble": 2},
        {"layers": 1, "normalisation": "layer"},
        {"layers": 3, "normalisation": "layer", "residual": True},
    ],
)
def test_torch_numpy_and_onnx_follow_one_description(shared_store, tmp_path, shape):
    train(shared_store, tmp_path / "m", **shape, **QUICK)
    model, x = load_model(tmp_path / "m"), torch.tensor(by_id(shared_store, "x"))
    w = {name: torch.tensor(values).double() for name, values in model.weights.items()}

    def linear(name, values):
        return values @ w[f"{name}.weight"] + w[f"{name}.bias"]

    values = x.double()
    for depth in range(shape["layers"]):
        sums = linear(f"hidden{depth}" if depth else "input0", values)
        if "normalisation" in shape:
            sums = functional.layer_norm(sums, sums.shape[1:], w[f"norm{depth}.weight"], w[f"norm{depth}.bias"])
        values = values + sums.relu() if depth and "residual" in shape else sums.relu()
    expected = linear("head", linear("embed", values)).softmax(1).numpy()

    network = Network(model.architecture, {name: values.float() for name, values in w.items()}, torch.float32)
    assert_close(network.logits(network.hidden([x])).softmax(1).numpy(), expected)
    assert_close(model.predict_proba(GRAPH["features"]), expected)
    assert_close(onnx_probabilities(model, tmp_path), expected)


def test_gpcanet_is_scored_resumed_and_saved_like_any_method(shared_store, source, tmp_path, monkeypatch):
    options = {"method": "gpcanet", "layers": 2, "hidden": 8, "alpha": 1, "diffusion_steps": 30, "epochs": 6}
    result = train(shared_store, tmp_path / "m", metric="macro-f1", **options)
    assert result["valid"] == pytest.approx(max(e["valid"] for e in load_model(tmp_path / "m").description["history"]))
    assert evaluate(tmp_path / "m", shared_store)["score"] == result["test"]

    w, values = load_model(tmp_path / "m").weights, by_id(shared_store, "x")
    smoothing = np.linalg.inv(2 * np.eye(600) - dense_operator(600, GRAPH["edges"]))
    for layer in ("input0", "hidden1"):
        values = np.maximum(smoothing @ (values - values.mean(0)) @ w[f"{layer}.weight"] + w[f"{layer}.bias"], 0)
    predict(tmp_path / "m", shared_store, tmp_path / "p.parquet", probabilities=True)
    found = pd.read_parquet(tmp_path / "p.parquet").sort_values("node_id")[["p_0", "p_1", "p_2"]].to_numpy()
    assert_close(found, torch.tensor(values @ w["head.weight"] + w["head.bias"]).softmax(1).numpy(), 1e-4)
    with pytest.raises(InputError, match="reads diffused features"):
        predict(tmp_path / "m", source / "feats.npy", tmp_path / "p.csv")

    train_epoch = session.Trainer.train_epoch
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(session.Trainer, "train_epoch", lambda self, n: train_epoch(self, n) if n < 3 else 1 / 0)
        train(shared_store, tmp_path / "resumed", metric="macro-f1", checkpoint_seconds=0, **options)
    train(shared_store, tmp_path / "resumed", metric="macro-f1", **options)
    assert weights(tmp_path / "resumed") == weights(tmp_path / "m")


@pytest.fixture(scope="module")
def few_labels(tmp_path_factory):
    """A generated graph on which the features alone are weak, and the score of a plain MLP there."""
    folder = tmp_path_factory.mktemp("few")
    shape = replace(SMALL, nodes=2000, edges=12000, features=128, classes=6, split=(0.02, 0.3))
    preprocess(arrays(shape), folder / "s", setting="transductive")
    add(folder / "s", "gpca", components=32)
    return folder / "s", train(folder / "s", folder / "m", method="mlp", hidden=64)["test"]


@pytest.mark.parametrize("method", sorted(set(methods.method_names()) - {"mlp"}))
def test_each_method_beats_a_plain_mlp_with_its_defaults(few_labels, tmp_path, method):
    store, plain = few_labels
    narrow = {} if method in ("sgc", "gpca") else {"hidden": 64}
    found = train(store, tmp_path / "m", method=method, **narrow)["test"]
    assert found > plain + 0.05


@pytest.mark.parametrize(("whitening", "shares"), [(0, [1, 1, 1]), (1, [1, 4, 0])])
def test_whitening_moves_the_noise_to_the_large_components_and_keeps_its_total(whitening, shares):
    smooth = torch.tensor([1.0, -4.0, 0.0]).repeat(20_000, 1)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        spreads = (Smooth(whitening).noisy(smooth) - smooth).std(0).numpy()
    expected = NOISE * np.array(shares) / np.sqrt(np.mean(np.square(shares)))
    assert spreads == pytest.approx(expected, abs=0.03)
