"""Training against plain PyTorch."""

import graphs
import numpy as np
import torch
from peers.training import train_plain
from records import print_table

from infomlp.pipeline import load_model, train
from infomlp.pipeline.runtime.machine import reusing_memory
from infomlp.pipeline.training.budget import IMPORTS
from infomlp.storage import FeatureStore

from .timing import figure, in_turn, ratio, seconds

# Both sides train the paper's model: no input dropout, smoothing, weight averaging or renormalising.
PLAIN = {"input_dropout": 0, "label_smoothing": 0, "averaging": 0, "renormalise": False}
PRECISION = "bf16"  # as the peer's autocast is, on any processor
TIGHT = f"{(IMPORTS >> 20) + 450}MiB"  # leaves room for a quarter of the Reddit-shaped store


def ours(path, epochs, **options):
    """The settings that were used, and each epoch's seconds and validation score."""
    model = graphs.WORK / "model"
    options = {"device": "cpu", "precision": PRECISION, **PLAIN, **options}
    train(path, model, epochs=epochs, patience=epochs, overwrite=True, **options)
    description = load_model(model).description
    return description["options"], [(epoch["seconds"], epoch["valid"]) for epoch in description["history"]]


def train_peer(*arguments, **options):
    """The peer gets the allocator settings that we train with."""
    with reusing_memory():
        yield from train_plain(*arguments, **options)


def last_epoch(history):
    return list(history)[-1][0]


def throughput(repeats, names):
    rows = []
    left, right = torch.ones(4096, 512, dtype=torch.bfloat16), torch.ones(512, 512, dtype=torch.bfloat16)
    peak = 2 * 4096 * 512 * 512 / np.median([seconds(torch.mm, left, right) for _ in range(200)])
    for name in names or ("reddit",):
        path = graphs.store(name)
        store, (settings, _) = FeatureStore(path), ours(path, 1)
        contenders = {
            "ours": lambda path=path: last_epoch(ours(path, 2)[1]),
            "PyTorch, bf16": lambda store=store, settings=settings: last_epoch(
                train_peer(store, settings, 2, autocast=True)
            ),
            "PyTorch, float32": lambda store=store, settings=settings: last_epoch(train_peer(store, settings, 1)),
        }
        times = in_turn(contenders, repeats)
        hidden, width = settings["hidden"], store.manifest.features
        flops = len(store) * 2 * (4 * width * hidden + 8 * hidden * hidden) / np.median(times["ours"])
        rates = (f"{len(store) / np.median(values):,.0f}" for values in times.values())
        ratios = (
            ratio(times["PyTorch, bf16"], times["ours"]),
            ratio(times["PyTorch, float32"], times["ours"]),
        )
        rows.append([name, *rates, *ratios, f"{flops / peak:.0%}"])
    header = [
        "Training, rows/s",
        *contenders,
        "like for like, both in bf16",
        "our bf16 against float32",
        "share of the matrix-product rate",
    ]
    print_table(header, rows)
    print(f"bf16 matrix products: {peak / 1e9:.0f} GFLOP/s.\n")


def _seconds_to(history, accuracy):
    times, scores = np.array(history).T
    return times[: np.argmax(scores >= accuracy) + 1].sum()


def _race(path, epochs, seed, autocast):
    """Seconds until both have reached, on validation, half a point below the lower of their two best scores."""
    settings, own = ours(path, epochs, seed=seed)
    plain = list(train_peer(FeatureStore(path), settings, epochs, autocast))
    accuracy = min(max(score for _, score in history) for history in (own, plain)) - 0.005
    return accuracy, _seconds_to(own, accuracy), _seconds_to(plain, accuracy), last_epoch(own), last_epoch(plain)


def sparse(repeats, names):
    rows = []
    for name in names or ("cora", "physics"):
        path, epochs = graphs.store(name), {"cora": 60, "physics": 3}[name]
        for peer, autocast in {"bf16, like for like": True, "float32": False}.items():
            runs = [_race(path, epochs, seed, autocast) for seed in range(repeats)]
            accuracy, own, plain, own_epoch, plain_epoch = np.array(runs).T
            ratios = ratio(plain, own), ratio(plain_epoch, own_epoch)
            rows.append([name, peer, f"{np.median(accuracy):.1%}", figure(own), figure(plain), *ratios])
    header = ["Sparse features", "PyTorch in", "accuracy", "ours, s", "PyTorch, s"]
    print_table([*header, "time to that accuracy", "for one epoch"], rows)
