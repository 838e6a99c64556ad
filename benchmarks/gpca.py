"""GPCA, GPCANet, GPCANet-init and SGC on Cora and Citeseer. Each setting is chosen on validation."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import torch
from graphs import WORK, real
from peers import gcn
from records import Records, percent, print_table

from infomlp.pipeline import add, preprocess, train
from infomlp.pipeline.gpcanet import gpcanet_init, train_gpcanet

# The supplement's Table 6, and the authors' one-layer GPCANet.
PAPER = {
    "cora": ({1: 72.57, 5: 80.95, 10: 82.23, 20: 82.05, 50: 81.10}, 81.58),
    "citeseer": ({1: 70.90, 5: 71.80, 10: 71.65, 20: 72.15, 50: 71.50}, 71.36),
}
DECAYS = (5e-4, 5e-3, 5e-2)


def best_of(candidates):
    """The test scores of the candidate, a list of runs, with the best mean validation score."""
    return [run["test"] for run in max(candidates, key=lambda runs: np.mean([run["valid"] for run in runs]))]


def heads(store, seeds, **options):
    return [
        train(store, store.with_name("model"), seed=seed, overwrite=True, device="cpu", **options)
        for seed in range(seeds)
    ]


def gpca(store, graph, seeds):
    for alpha, figure in PAPER[graph][0].items():
        candidates = []
        for components in (128, 256):
            add(store, "gpca", alpha=alpha, components=components, overwrite=True)
            for decay, rate in itertools.product(DECAYS, (0, 0.5)):
                candidates.append(heads(store, seeds, method="gpca", weight_decay=decay, input_dropout=rate))
        yield f"GPCA, alpha {alpha}", best_of(candidates), figure


def gpcanet(store, graph, seeds):
    grid = [{"alpha": alpha, "weight_decay": decay} for alpha in (10, 20, 30) for decay in DECAYS]
    options = max(grid, key=lambda options: train_gpcanet(store, **options)["valid"])
    scores = [train_gpcanet(store, seed=seed, **options)["test"] for seed in range(seeds)]
    yield "GPCANet, one layer", scores, PAPER[graph][1]


def sgc(store, graph, seeds):
    scaled = store.with_name("scaled")
    preprocess(real(graph), scaled, k=2, keep_hops=True)
    yield (
        "SGC, K = 2",
        best_of([heads(scaled, seeds, method="sgc", weight_decay=d) for d in (5e-6, 5e-5, 5e-4)]),
        {"cora": 81.0, "citeseer": 71.9}[graph],
    )


def initialisation(store, graph, seeds):
    """PyG's GCN with 128 hidden units."""
    data = gcn.load(store, "cuda" if torch.cuda.is_available() else "cpu")
    start = gpcanet_init(store, [128] * 14)
    for layers, name in itertools.product((2, 5, 10, 15), ("Xavier", "GPCANet-init")):
        scores = []
        for seed in range(4 * seeds):  # deep GCNs vary widely from seed to seed
            torch.manual_seed(seed)
            model = gcn.GCN(
                [data["x"].shape[1], *[128] * (layers - 1), int(data["y"].max()) + 1], 0.5 if layers == 2 else 0.0
            )
            for layer, weight in zip(model.layers[:-1], start) if name != "Xavier" else ():
                layer.lin.weight.data = torch.tensor(weight.T.copy())
            scores.append(gcn.fit(model.to(data["x"].device), data, 0.005, 5e-4, epochs=200, patience=30)["test"])
        yield f"GCN, {layers} layers, {name}", scores, "-"


def main():
    parts = {part.__name__: part for part in (gpca, gpcanet, sgc, initialisation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", default=list(PAPER))
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=5, help="runs of each model, and four times as many of a GCN")
    parser.add_argument("--results", default=WORK / "gpca.jsonl")
    arguments = parser.parse_args()
    records = Records(arguments.results)
    for graph, part in itertools.product(arguments.graphs, arguments.parts):
        if not records.where(graph=graph, part=part, seeds=arguments.seeds):
            with tempfile.TemporaryDirectory() as folder:
                preprocess(real(graph), store := Path(folder) / "store", k=1, scale="none")
                for model, scores, paper in list(parts[part](store, graph, arguments.seeds)):
                    records.add(graph=graph, part=part, seeds=arguments.seeds, model=model, scores=scores, paper=paper)
    print_table(
        ["Graph", "Model", "Test accuracy", "Paper"],
        [[r["graph"], r["model"], percent(r["scores"]), r["paper"]] for r in records.where(seeds=arguments.seeds)],
    )


if __name__ == "__main__":
    main()
