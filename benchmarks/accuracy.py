"""Test accuracy on real graphs, beside the paper's. With --tune, first search for each graph's settings."""

import argparse
import json
import tempfile
from pathlib import Path

from caching import CONFIGS
from graphs import GIVEN_SPLITS, WORK, labelled_store
from records import Records, percent, print_table

from infomlp.pipeline import add, train, tune
from infomlp.pipeline.reporting.method_trials import gain

SETTINGS = ("transductive", "cold-start")
# The paper's InfoMLP in each setting. It gives inductive figures for Reddit and Arxiv, on which an MLP scores alike.
PAPER = {
    "cora": (83.8, 68.9),
    "citeseer": (73.7, 70.1),
    "computers": (89.53, 88.37),
    "photo": (96.34, 92.94),
    "cs": (96.66, 96.80),
    "physics": (97.86, 97.22),
    "chameleon": (54.16,),
    "chameleon-weighted": (61.98,),
    "texas": (80.42,),
    "cornell": (82.72,),
    "facebook": (None,),
    "tolokers": (None,),
}
DOWNLOADED = {
    "pubmed": (83.2, 82.2),
    "reddit": (71.4, 66.3),
    "yelp": (27.1,),
    "flickr": (48.5,),
    "ogbn-arxiv": (58.64, 58.2),
}
WITH_GCN = ("cora", "citeseer", "computers", "photo")
COLUMNS = ("mlp", "infomlp", "infomlp tuned", "distill", "distill tuned", "distill ensemble", "gcn")
DEPTHS = (2, 10)  # diffused views that tuning may choose in place of the store's own
ENSEMBLE = 4  # networks with the tuned settings


def seeds_of(graph):
    return 10 if graph in GIVEN_SPLITS else 3 if graph in ("cs", "physics", *DOWNLOADED) else 5


def config_of(graph, setting, method):
    return CONFIGS / f"{graph}-{setting}-{method}.json"


def search(graph, setting, arguments, store):
    """Tune on the validation nodes of seed 0."""
    summary = labelled_store(graph, store, 0, setting=setting)
    for depth in set(DEPTHS) - {summary["k"]}:
        add(store, "aug", k=depth)
    options = {"trials": arguments.tune, "device": arguments.device}
    for method in {column.split()[0] for column in arguments.columns if column.endswith("tuned")}:
        result = tune(store, config_of(graph, setting, method), method=method, overwrite=True, **options)
        print(graph, setting, json.dumps(result), flush=True)


def run(column, graph, setting, seed, store, device):
    if column == "gcn":
        from peers.gcn import train_gcn

        return train_gcn(store, seed, device)
    method, _, kind = column.partition(" ")
    config = config_of(graph, setting, method) if kind else None
    options = {"method": method, "seed": seed, "ensemble": ENSEMBLE if kind == "ensemble" else None}
    for name in json.loads(config.read_text()).get("sets", []) if config else []:
        if name != "x_aug":
            add(store, "aug", k=int(name.removeprefix("aug_")))
    return train(store, store.with_name("model"), config=config, device=device, overwrite=True, **options)


def measure(graph, setting, arguments, records, store):
    columns = [
        column
        for column in arguments.columns
        if (column != "gcn" or graph in WITH_GCN)
        and (" " not in column or config_of(graph, setting, column.split()[0]).exists())
    ]
    for seed in arguments.seeds or range(seeds_of(graph)):
        keys = {"graph": graph, "setting": setting, "seed": seed}
        if missing := [column for column in columns if not records.where(column=column, **keys)]:
            labelled_store(graph, store, seed, setting=setting)
        for column in missing:
            result = run(column, graph, setting, seed, store, arguments.device)
            records.add(
                **keys,
                column=column,
                **{key: result.get(key) for key in ("valid", "test", "device", "best_epoch", "epochs")},
            )


def show(cells, records):
    rows = []
    for graph, setting, paper in cells:
        scores = {
            c: [
                r["test"]
                for r in sorted(records.where(graph=graph, setting=setting, column=c), key=lambda r: r["seed"])
            ]
            for c in COLUMNS
        }
        paired = scores["mlp"] and len(scores["mlp"]) == len(scores["infomlp"])
        lead = "{:+.1f} ({:.1f})".format(*(100 * v for v in gain(scores["infomlp"], scores["mlp"]))) if paired else "-"
        rows.append([graph, setting, *(percent(scores[column]) for column in COLUMNS), paper or "-", lead])
    print_table(["Graph", "Setting", *COLUMNS, "Paper's InfoMLP", "infomlp - mlp (standard error)"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(PAPER), help=f"also: {', '.join(DOWNLOADED)}")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--tune", type=int, metavar="TRIALS", help="rewrite the configs, and measure nothing")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--results", default=WORK / "accuracy.jsonl")
    arguments = parser.parse_args()
    records = Records(arguments.results)
    cells = [
        (graph, setting, paper)
        for graph in arguments.graphs
        for setting, paper in zip(SETTINGS, (PAPER | DOWNLOADED)[graph])
        if setting in arguments.settings
    ]
    for graph, setting, _ in cells:
        with tempfile.TemporaryDirectory() as folder:
            if arguments.tune:
                search(graph, setting, arguments, Path(folder) / "store")
            else:
                measure(graph, setting, arguments, records, Path(folder) / "store")
    if not arguments.tune:
        show(cells, records)


if __name__ == "__main__":
    main()
