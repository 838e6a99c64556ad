"""Test scores of the defaults on real graphs: the accuracy page. To choose settings, use `develop.py`."""

import argparse
import json
from functools import partial
from pathlib import Path

from graphs import WORK
from records import Records
from suite import runs, tables
from suite.cells import GRAPH_FREE, OWN, PARTS, columns_of
from suite.splits import REGIMES

USUAL_PARTS = ("suite", "transductive", "hybrid")
COLUMNS = (*GRAPH_FREE, "gcn", "hybrid")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help=f"default: {', '.join(USUAL_PARTS)}")
    parser.add_argument("--graphs", nargs="+", help="default: all")
    parser.add_argument("--regimes", nargs="+", choices=(*REGIMES, OWN), default=(*REGIMES, OWN))
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--workers", type=int, default=1, help="processes, of one core each if there are several")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--results", type=Path, default=WORK / "accuracy.jsonl")
    parser.add_argument("--show", type=Path, metavar="RESULTS", help="only print the tables of a file of results")
    arguments = parser.parse_args()
    if arguments.show:
        last_row = json.loads(arguments.show.read_text().splitlines()[-1])
        tables.show(Records(arguments.show, last_row["code"]))
        return

    records = Records(arguments.results)
    cells = [cell for part in arguments.parts or USUAL_PARTS for cell in PARTS[part]]
    cells = [cell for cell in cells if cell.regime in arguments.regimes]
    if arguments.graphs:
        cells = [cell for cell in cells if cell.graph in arguments.graphs]
    calls = []
    for cell in cells:
        asked = [column for column in columns_of(cell) if column in arguments.columns]
        for seed in arguments.seeds:
            if missing := [column for column in asked if not records.where(column=column, seed=seed, **cell._asdict())]:
                calls.append(partial(runs.measure, cell, seed, missing, arguments.device))
    for rows in runs.results(calls, {cell.graph for cell in cells}, arguments.workers):
        for row in rows:
            records.add(**row)
    tables.show(records)


if __name__ == "__main__":
    main()
