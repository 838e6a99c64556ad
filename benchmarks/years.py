"""Replay Arxiv-2023 year by year: what an update of the store gains, and what training again adds to that."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from graphs import DATA
from records import print_table, with_error

from infomlp.pipeline import load_model, preprocess, train, update
from infomlp.storage import FeatureStore

COLUMNS = ("frozen", "updated store", "retrained")


class Papers:
    def __init__(self):
        nodes = pd.read_csv(DATA / "arxiv-2023" / "nodes.csv")
        self.edges = pd.read_csv(DATA / "arxiv-2023" / "edges.csv")
        self.years = nodes.pop("year")
        self.nodes = nodes

    def of_years(self, first, last):
        return self.nodes[self.years.between(first, last)]

    def edges_of(self, new, stored_ids=()):
        """Those that join a new paper to another, or to a stored one."""
        is_new = self.edges.isin(set(new["id"]))
        is_known = is_new | self.edges.isin(set(stored_ids))
        return self.edges[is_new.any(axis=1) & is_known.all(axis=1)]


def is_right(papers, new, model, path):
    """For each new paper, with its edges to the papers that the store has."""
    store = FeatureStore(path)
    edges = papers.edges_of(new, store.ids.to_pylist())
    answers = load_model(model).predict(new.drop(columns="label"), edges=edges, store=store)
    return (np.asarray(answers) == new["label"].to_numpy()).astype(float)


def replay(papers, start, end, folder, **training):
    """Yields a row for each year. A year's papers are scored before they join the store."""
    first_store, store = folder / "first-store", folder / "store"
    first_model, model = folder / "first.model", folder / "latest.model"
    old = papers.of_years(0, start)
    preprocess(out=first_store, nodes=old, edges=papers.edges_of(old), text="title")
    train(first_store, first_model, **training)
    shutil.copytree(first_store, store)
    shutil.copy(first_model, model)

    for year in range(start + 1, end + 1):
        new = papers.of_years(year, year)
        pairs = (first_model, first_store), (first_model, store), (model, store)
        frozen, updated, retrained = (is_right(papers, new, *pair) for pair in pairs)
        scores = [f"{100 * right.mean():.1f}" for right in (frozen, updated, retrained)]
        gains = [with_error(updated - frozen, "+.1f"), with_error(retrained - updated, "+.1f")]
        yield [year, f"{len(new):,}", *scores, *gains]
        if year < end:
            edges = papers.edges_of(new, FeatureStore(store).ids.to_pylist())
            for reason in update(store, nodes=new, edges=edges)["preprocess_afresh"]:
                print(f"After {year}: {reason}")
            train(store, model, overwrite=True, **training)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=2018, help="the last year of the first store")
    parser.add_argument("--end", type=int, default=2023)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, help="default: as `train` chooses")
    arguments = parser.parse_args()
    training = {"seed": arguments.seed} | ({"epochs": arguments.epochs} if arguments.epochs else {})
    with tempfile.TemporaryDirectory() as folder:
        rows = list(replay(Papers(), arguments.start, arguments.end, Path(folder), **training))
    print_table(["Year", "papers", *COLUMNS, "gain of the update", "gain of retraining"], rows)


if __name__ == "__main__":
    main()
