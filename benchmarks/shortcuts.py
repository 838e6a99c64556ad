"""The sweep's shortcuts for large graphs, forced on real small ones, against the exact sweep.

Where one chooses another K, `zaug`, which reads X_aug alone, is trained on both stores and scored on validation.
"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import graphs
import numpy as np
from records import print_table

from infomlp.pipeline import preprocess, train
from infomlp.pipeline.preprocessing import sweeping

GRAPHS = ("cora", "citeseer", "pubmed", "computers", "photo", "cs", "physics", "chameleon")
SHORTCUTS = {
    "sketch": {"LARGE_NODES": 0, "SKETCHED_DEGREE": 0, "LIKELY_DEPTH": 100},
    "saved depth": {"LARGE_NODES": 0},
}


def validation_score(store, seeds):
    results = [train(store, f"{store}-{seed}", method="zaug", seed=seed, overwrite=True) for seed in range(seeds)]
    return 100 * np.mean([result["valid"] for result in results])


def compared(name, folder, seeds):
    exact = preprocess(graphs.real(name), folder / "exact", neighbours=False)
    row = [name, exact["k"]]
    for shortcut, constants in SHORTCUTS.items():
        with patch.multiple(sweeping, **constants):
            found = preprocess(graphs.real(name), folder / shortcut, neighbours=False)
        gain = 0
        if found["k"] != exact["k"]:
            gain = validation_score(folder / shortcut, seeds) - validation_score(folder / "exact", seeds)
        row += [found["k"], f"{np.abs(np.subtract(found['entropy'], exact['entropy'])).max():.3f}", f"{gain:+.1f}"]
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=GRAPHS)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    rows = []
    for name in arguments.graphs:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compared(name, Path(folder), arguments.seeds))
    columns = ("K", "largest gap in entropy", "gain on validation")
    print_table(["Graph", "exact K", *(f"{shortcut}: {column}" for shortcut in SHORTCUTS for column in columns)], rows)


if __name__ == "__main__":
    main()
