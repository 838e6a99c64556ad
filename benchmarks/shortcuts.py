"""The sweep's shortcuts for large graphs, forced on real small ones, against the exact sweep.

Where one chooses another K, a logistic regression on X_aug is fitted to both stores and scored on validation.
"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import graphs
import numpy as np
from records import print_table
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from infomlp.pipeline import preprocess
from infomlp.pipeline.preprocessing import sweeping
from infomlp.storage import FeatureStore

GRAPHS = ("cora", "citeseer", "pubmed", "computers", "photo", "chameleon")
SHORTCUTS = {
    "sketch": {"LARGE_NODES": 0, "SKETCHED_DEGREE": 0, "LIKELY_DEPTH": 100},
    "saved depth": {"LARGE_NODES": 0},
}


def validation_score(store):
    train, valid = (FeatureStore(store).to_numpy("x_aug", split) for split in ("train", "valid"))
    model = make_pipeline(Normalizer(), LogisticRegression(alpha=0.1, max_iter=300)).fit(train["x_aug"], train["label"])
    return 100 * model.score(valid["x_aug"], valid["label"])


def compared(name, folder):
    exact = preprocess(graphs.real(name), folder / "exact", neighbours=False)
    row = [name, exact["k"]]
    for shortcut, constants in SHORTCUTS.items():
        with patch.multiple(sweeping, **constants):
            found = preprocess(graphs.real(name), folder / shortcut, neighbours=False)
        gain = 0
        if found["k"] != exact["k"]:
            gain = validation_score(folder / shortcut) - validation_score(folder / "exact")
        row += [found["k"], f"{np.abs(np.subtract(found['entropy'], exact['entropy'])).max():.3f}", f"{gain:+.1f}"]
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=GRAPHS)
    arguments = parser.parse_args()
    rows = []
    for name in arguments.graphs:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compared(name, Path(folder)))
    columns = ("K", "largest gap in entropy", "gain on validation")
    print_table(["Graph", "exact K", *(f"{shortcut}: {column}" for shortcut in SHORTCUTS for column in columns)], rows)


if __name__ == "__main__":
    main()
