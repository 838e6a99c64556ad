"""No label, feature or edge that the setting hides reaches a model."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import QUICK, SMALL, VARIANTS, arrays, by_id, weights

from infomlp.pipeline import add, load_model, preprocess, train
from infomlp.pipeline.options import Training
from infomlp.pipeline.training.device import Device
from infomlp.pipeline.training.feed import StreamFeed
from infomlp.pipeline.training.resolving import resolve
from infomlp.pipeline.training.task import Task
from infomlp.storage import FeatureStore

SCARCE = replace(SMALL, split=(0.1, 0.3))
METHODS = ["infomlp", "mlp", "distill", "zaug", "sgc", "sign", "gpca"]


def test_batches_hold_only_training_labels_and_teach_no_scored_node(tmp_path):
    graph = arrays(SCARCE)
    graph["features"][:, 0] = np.arange(600)
    graph["test"][:100] = False
    preprocess(graph, tmp_path, scale="none", setting="transductive")
    task, seen = Task(FeatureStore(tmp_path)), []
    for batch in StreamFeed(
        resolve(Training(method="distill"), task), task, Device.choose("cpu", "float32"), 1 << 30, 0, 1
    ).epoch(0):
        nodes = batch.inputs[0][:, 0].long().numpy()
        assert np.array_equal(batch.labelled, graph["train"][nodes])
        assert np.array_equal(batch.targets, graph["labels"][nodes] * graph["train"][nodes])
        assert np.array_equal(batch.teachable, ~(graph["valid"] | graph["test"])[nodes[: batch.uniform]])
        assert graph["train"][nodes[batch.uniform :]].sum() == graph["train"].sum()
        seen += nodes[: batch.uniform].tolist()
    assert sorted(seen) == list(range(600))


def trained(graph, folder, setting):
    summary = preprocess(graph, folder, setting=setting, max_k=3, keep_hops=True)
    add(folder, "gpca", components=8, beta=0.2)
    models = []
    for options in [*({"method": method} for method in METHODS), *VARIANTS]:
        train(folder, file := folder / f"{len(models)}.model", **options, **QUICK)
        models.append((weights(file), load_model(file).decider))
    return models, summary["k"], summary["entropy"], FeatureStore(folder).manifest.transforms


@pytest.mark.parametrize("setting", ["transductive", "inductive", "cold-start"])
def test_no_method_learns_anything_from_test_nodes(tmp_path, setting):
    graph, rng = arrays(), np.random.default_rng(1)
    changed = {**graph, "labels": np.where(graph["test"], rng.integers(5, size=600), graph["labels"] + 1)}
    graph["labels"] = graph["labels"] + 1  # so the changed test labels add a class that sorts first
    if setting != "transductive":
        changed["features"] = np.where(
            graph["test"][:, None], 100 * rng.random((600, 20), np.float32), graph["features"]
        )
        new = np.stack([rng.choice(np.flatnonzero(graph["test"]), 900), rng.integers(600, size=900)])
        changed["edges"] = np.hstack([graph["edges"][:, ~graph["test"][graph["edges"]].any(0)], new])
    assert trained(graph, tmp_path / "a", setting) == trained(changed, tmp_path / "b", setting)
    assert np.array_equal(*(by_id(tmp_path / name, "x_aug")[~graph["test"]] for name in "ab"))
