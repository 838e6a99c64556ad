"""`--method hybrid` on real graphs, beside tuned GNNs and boosting. Each cell is a mean and its standard error."""

import argparse

from edges.problems import PROBLEMS
from edges.runs import OURS, PEERS, Runs
from edges.timing import show_time
from graphs import WORK
from peers.inputs import EDGE_COUNTS
from records import print_table, with_error

# The best of GCN, GraphSAGE and GAT in Luo, Shi and Wu (2024), on these splits.
PUBLISHED = {"computers": 94.09, "photo": 96.78, "cs": 96.38, "physics": 97.46}
OF_NUMBERS = ("twitch-views", "us-county")


def cell(rows, key="test"):
    return with_error([row[key] for row in rows.values() if row.get(key) is not None])


def show_gnn_splits(runs, graphs):
    table = []
    for name in graphs:
        ours = runs.rows(name, "hybrid")
        gcn = runs.rows(name, "gcn") if name == "computers" else {}
        table.append([name, cell(ours, "valid"), cell(ours), cell(gcn), PUBLISHED.get(name, "-")])
    print_table(["Graph", "hybrid, validation", "hybrid", "tuned GCN", "best published GNN"], table)


def show_few_labels(runs, graphs):
    table = []
    for name in graphs:
        ours = runs.rows(name, "hybrid")
        table.append([name, cell(ours, "valid"), cell(ours)])
    print_table(["Graph", "hybrid, validation", "hybrid"], table)


def show_new_nodes(runs, graphs):
    counts = [*map(str, EDGE_COUNTS), "all"]
    table = []
    for name in graphs:
        for column in (*OURS, "sage"):
            rows = runs.rows(name, column)
            scores = {seed: row["by_edges"] for seed, row in rows.items()}
            table.append([name, column, cell(rows, "valid"), *(cell(scores, count) for count in counts)])
    print_table(["Graph", "Model", "validation", *(f"{count} edges" for count in counts)], table)


def show_boosting(runs, graphs):
    table = []
    for name in graphs:
        ours, peer = runs.rows(name, "hybrid"), runs.rows(name, "boosting")
        errors = [cell(ours, "calibration_error"), cell(ours, "calibration_by_chance"), cell(peer, "calibration_error")]
        for key in ("test", "rank_correlation") if name in OF_NUMBERS else ("test",):
            leads = [ours[seed][key] - peer[seed][key] for seed in ours.keys() & peer.keys()]
            title = name if key == "test" else f"{name}, rank correlation"
            table.append([title, cell(ours, key), cell(peer, key), with_error(leads, "+.1f"), *errors])
    calibration = ["hybrid's calibration error", "that of exact probabilities", "boosting's"]
    print_table(["Graph", "hybrid", "boosting", "lead", *calibration], table)


PARTS = {
    "gnn-splits": (show_gnn_splits, (*PUBLISHED, "tolokers")),
    "time": (show_time, ("computers",)),
    "few-labels": (show_few_labels, ("cora", "citeseer", "pubmed")),
    "new-nodes": (show_new_nodes, ("arxiv-2023", "pubmed-by-year")),
    "boosting": (
        show_boosting,
        ("arxiv-2023", "github", "facebook", "twitch-mature", "twitch-views", "tolokers", "humloc", "us-county"),
    ),
}


def main():
    columns = [*OURS, *PEERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="default: all")
    parser.add_argument("--graphs", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument("--columns", nargs="*", choices=columns, default=columns, help="to measure; none only prints")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--results", default=WORK, help="the folder of hybrid.jsonl and peers.jsonl")
    arguments = parser.parse_args()
    runs = Runs(arguments.results, arguments.columns, arguments.seeds, arguments.device)
    for part in arguments.parts or PARTS:
        show, graphs = PARTS[part]
        if chosen := [name for name in graphs if name in arguments.graphs]:
            show(runs, chosen)


if __name__ == "__main__":
    main()
