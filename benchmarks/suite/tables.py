"""The tables of the accuracy page, from the rows that `benchmarks/accuracy.py` keeps."""

import numpy as np
from peers.inputs import EDGE_COUNTS
from records import percent, print_table, with_error

from infomlp.pipeline.reporting.method_trials import gain

from . import cells
from .cells import GRAPH_FREE
from .datasets import HELD_OUT
from .splits import REGIMES


def _rows(records, cell, column):
    return sorted(records.where(column=column, **cell._asdict()), key=lambda row: row["seed"])


def _scores(records, cell, column):
    return [row["test"] for row in _rows(records, cell, column)]


def _measured(records, asked):
    return [cell for cell in asked if records.where(**cell._asdict())]


def _lead(records, cell, column, other):
    """In points, with its paired standard error. Both are NaN unless the two ran on the same seeds."""
    ours, theirs = ([row["seed"] for row in _rows(records, cell, one)] for one in (column, other))
    if not ours or ours != theirs:
        return np.full(2, np.nan)
    return 100 * np.array(gain(_scores(records, cell, column), _scores(records, cell, other)))


def _name(cell):
    return cell.graph + " †" * (cell.graph in HELD_OUT)


def _show_regime(records, regime):
    table = []
    leads = {True: [], False: []}
    for cell in _measured(records, [cell for cell in cells.SUITE if cell.regime == regime]):
        lead = _lead(records, cell, "distill", "mlp")
        leads[cell.graph in HELD_OUT].append(lead[0])
        scores = [percent(_scores(records, cell, column)) for column in GRAPH_FREE]
        table.append([_name(cell), *scores, "{:+.1f} ({:.1f})".format(*lead)])
    for is_held_out, title in [(False, "mean of the others"), (True, "mean of those held out")]:
        if leads[is_held_out]:
            table.append([title, "", "", "", f"{np.mean(leads[is_held_out]):+.1f}"])
    print_table([f"Graph, {regime}", *GRAPH_FREE, "distill - mlp (standard error)"], table)


def _show_losses(records):
    """Where a method is behind a simpler one by more than two paired errors."""
    table = []
    for cell in _measured(records, cells.SUITE):
        for column, other in [("distill", "mlp"), ("distill", "infomlp"), ("infomlp", "mlp")]:
            mean, error = _lead(records, cell, column, other)
            if mean < -2 * error:
                table.append([_name(cell), cell.regime, column, other, f"{-mean:.1f} ({error:.1f})"])
    print_table(["Graph", "Labels", "This method", "is behind", "by"], table)


def _show_beside(records, asked, published, title):
    columns = (*GRAPH_FREE, "gcn")
    table = []
    for cell in _measured(records, asked):
        scores = [percent(_scores(records, cell, column)) for column in columns]
        table.append([_name(cell), cell.setting, *scores, published.get(cell, "-")])
    print_table(["Graph", "Setting", *columns, title], table)


def _show_hybrid(records):
    counts = list(map(str, EDGE_COUNTS))
    table = []
    for cell in _measured(records, cells.PARTS["hybrid"]):
        rows = _rows(records, cell, "hybrid")
        found = [
            [row["test"] for row in rows],
            [row["without_edges"]["test"] for row in rows],
            *([row.get("by_edges", {}).get(count) for row in rows] for count in counts),
            *([row[key] for row in rows] for key in ("rank_correlation", "calibration_error", "calibration_by_chance")),
        ]
        table.append([cell.graph, *("-" if None in values else with_error(values) for values in found)])
    others = ["rank correlation", "calibration error", "by chance"]
    print_table(["Graph", "hybrid", "with no edge", *(f"{count} edges" for count in counts), *others], table)


def show(records):
    for regime in REGIMES:
        _show_regime(records, regime)
    _show_losses(records)
    _show_beside(records, cells.SIMMLP, cells.SIMMLP, "SimMLP")
    paper = cells.PAPER_COLD_START | cells.PAPER_TRANSDUCTIVE | cells.PAPER_LARGE
    _show_beside(
        records, [*cells.PAPER_COLD_START, *cells.TRANSDUCTIVE, *cells.PAPER_LARGE], paper, "the paper's InfoMLP"
    )
    _show_hybrid(records)
