"""The validation scores behind two defaults: the rule that chooses K, and the scaling."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from graphs import WORK, labelled_store
from records import Records, print_table

from infomlp.pipeline import train

GRAPHS = ("cora", "citeseer", "computers", "photo", "cs", "physics", "chameleon", "facebook", "tolokers")
VARIANTS = {
    "K by entropy": {"select": "entropy"},
    "K by validation": {"select": "validation"},
    "scale none": {"scale": "none"},
    "scale l2": {"scale": "l2"},
    "scale standard": {"scale": "standard"},
}


def measure(graph, seed, variants, device, records):
    with tempfile.TemporaryDirectory() as folder:
        store, trained = Path(folder) / "store", {}
        for variant in (v for v in variants if not records.where(graph=graph, seed=seed, variant=v)):
            depth = labelled_store(graph, store, seed, setting="transductive", **VARIANTS[variant])["k"]
            same = depth, VARIANTS[variant].get("scale")
            if same not in trained:
                trained[same] = train(store, Path(folder) / "model", seed=seed, device=device, overwrite=True)["valid"]
            records.add(graph=graph, seed=seed, variant=variant, k=depth, valid=trained[same])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=GRAPHS)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--results", default=WORK / "rules.jsonl")
    arguments = parser.parse_args()
    records, rows, means = Records(arguments.results), [], []
    for graph in arguments.graphs:
        for seed in arguments.seeds:
            measure(graph, seed, arguments.variants, arguments.device, records)
        found = [
            [r for r in records.where(graph=graph, variant=v) if r["seed"] in arguments.seeds]
            for v in arguments.variants
        ]
        means.append([100 * np.mean([row["valid"] for row in runs]) for runs in found])
        rows.append(
            [
                graph,
                *(
                    f"{mean:.1f} (K = {', '.join(str(row['k']) for row in runs)})"
                    for mean, runs in zip(means[-1], found)
                ),
            ]
        )
    print_table(["Graph", *arguments.variants], [*rows, ["mean", *(f"{mean:.2f}" for mean in np.mean(means, axis=0))]])


if __name__ == "__main__":
    main()
