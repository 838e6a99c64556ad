"""Training against plain PyTorch."""

from functools import partial

import graphs
import numpy as np
from peers.training import train_plain

from infomlp.pipeline import load_model, train
from infomlp.pipeline.runtime.machine import reusing_memory
from infomlp.pipeline.training.budget import IMPORTS
from infomlp.storage import FeatureStore

from .timing import in_turn

# The paper's model: no input dropout, smoothing, weight averaging or renormalising.
PLAIN = {"input_dropout": 0, "label_smoothing": 0, "averaging": 0, "renormalise": False}
TIGHT = f"{(IMPORTS >> 20) + 450}MiB"  # leaves room for a quarter of the Reddit-shaped store
# The defaults at Reddit's size. With them, an epoch of fewer nodes is made of the same steps.
REDDIT_SIZES = {"batch_size": 4096, "hidden": 512}
EPOCHS = 4  # of which the first warms up


def _trained(path, epochs, **options):
    """The settings that were used, and each epoch's seconds and validation score."""
    model = graphs.WORK / "model"
    train(path, model, method="infomlp", epochs=epochs, patience=epochs, overwrite=True, **options)
    description = load_model(model).description
    return description["options"], [(epoch["seconds"], epoch["valid"]) for epoch in description["history"]]


def ours(path, epochs, **options):
    """The paper's model in bf16, as the peer's autocast is."""
    return _trained(path, epochs, precision="bf16", **PLAIN, **options)


def last_epoch(history):
    return list(history)[-1][0]


def _warm_epoch(history):
    return np.median([seconds for seconds, _ in history][1:])


def _our_epoch(path, options):
    return _warm_epoch(_trained(path, EPOCHS, device="cpu", **options)[1])


def _peer_epoch(path, settings, autocast):
    """It gets the allocator settings that we train with. Where bf16 is emulated, an epoch under autocast is long."""
    with reusing_memory():
        return _warm_epoch(train_plain(FeatureStore(path), settings, 2 if autocast else EPOCHS, autocast))


def headline_training(repeats):
    rows = []
    for name, title, options in (
        ("reddit-width", "Reddit-shaped", REDDIT_SIZES),
        ("cora", "Cora", {}),
    ):
        path = graphs.store(name)
        settings, _ = _trained(path, 1, device="cpu", **options)
        peers = {
            "under autocast": partial(_peer_epoch, path, settings, autocast=True),
            "in float32": partial(_peer_epoch, path, settings, autocast=False),
        }
        times = in_turn({"ours": partial(_our_epoch, path, options), **peers}, repeats)
        rows += [(f"Training `infomlp`, {title}", f"PyTorch {words}", times[words] / times["ours"]) for words in peers]
    return rows
