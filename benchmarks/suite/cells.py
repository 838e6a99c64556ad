"""What is measured: a cell is a graph, a split of it and a setting. Published figures stand beside some."""

from typing import NamedTuple

from edges.problems import PROBLEMS

from .datasets import GNN_BENCHMARK, PLANETOID, READERS
from .splits import REGIMES

GRAPH_FREE = ("mlp", "infomlp", "distill")
OWN = "own"  # in place of a regime: the split that the graph comes with
WITH_EDGES = "with-edges"  # in place of a setting: a problem of `benchmarks/hybrid.py`


class Cell(NamedTuple):
    graph: str
    regime: str
    setting: str = "cold-start"


SEVEN = (*PLANETOID, *GNN_BENCHMARK)
_PAPERS_SPLITS = [(graph, "few" if graph in PLANETOID else "most") for graph in SEVEN]
# The InfoMLP paper's figures, in percent.
PAPER_COLD_START = {
    Cell(*split): score for split, score in zip(_PAPERS_SPLITS, (68.9, 70.1, 82.2, 88.37, 92.94, 96.80, 97.22))
}
PAPER_TRANSDUCTIVE = {
    Cell(*split, "transductive"): score
    for split, score in [
        *zip(_PAPERS_SPLITS, (83.8, 73.7, 83.2, 89.53, 96.34, 96.66, 97.86)),
        (("chameleon", OWN), 54.16),
        (("chameleon-weighted", OWN), 61.98),
        (("texas", OWN), 80.42),
        (("cornell", OWN), 82.72),
    ]
}
# Graphs that are downloaded, and run only when named. An MLP scores alike on inductive and cold-start stores.
PAPER_LARGE = {
    Cell("reddit", OWN, "transductive"): 71.4,
    Cell("reddit", OWN): 66.3,
    Cell("yelp", OWN, "transductive"): 27.1,
    Cell("flickr", OWN, "transductive"): 48.5,
    Cell("ogbn-arxiv", OWN, "transductive"): 58.64,
    Cell("ogbn-arxiv", OWN): 58.2,
}
# SimMLP's cold-start figures (Wang et al. 2025).
SIMMLP = {Cell(graph, "tenth"): score for graph, score in zip(SEVEN, (80.5, 72.8, 86.4, 87.6, 93.9, 94.5, 96.0))}

SUITE = [Cell(graph, regime) for regime in REGIMES for graph in READERS]
TRANSDUCTIVE = [*PAPER_TRANSDUCTIVE, Cell("facebook", "most", "transductive"), Cell("tolokers", OWN, "transductive")]
PARTS = {
    "suite": SUITE,
    "transductive": TRANSDUCTIVE,
    "hybrid": [Cell(name, OWN, WITH_EDGES) for name in PROBLEMS],
    "large": list(PAPER_LARGE),
}


def columns_of(cell):
    if cell.setting == WITH_EDGES:
        return ("hybrid",)
    has_gcn = cell.graph in (*PLANETOID, "computers", "photo") and cell in PAPER_COLD_START | PAPER_TRANSDUCTIVE
    return (*GRAPH_FREE, "gcn") if has_gcn else GRAPH_FREE
