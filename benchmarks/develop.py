"""Judge options against a method's defaults, by their mean gain and their worst, on the suite's validation nodes.

It scores no test node and reads no held-out graph. Stores are kept, so only the first run preprocesses.
"""

import argparse
import json
import shutil
from functools import partial

import numpy as np
from caching import package_fingerprint
from graphs import WORK
from records import Records, print_table
from suite import runs
from suite.cells import SUITE
from suite.datasets import HELD_OUT, READERS
from suite.splits import REGIMES

GRAPHS = [graph for graph in READERS if graph not in HELD_OUT]
STORES = WORK / "stores" / "suite"


def measure(cell, seed, variants, device):
    path = STORES / "-".join([*cell, str(seed)])
    if not (path / "manifest.json").exists():
        runs.write_store(cell, seed, path)
    task = runs.shared_task(path)
    rows = []
    for options in variants:
        result = runs.trained_result(task, options | {"seed": seed}, device, score_test=False)
        rows.append({**cell._asdict(), "seed": seed, "options": options, "valid": result["valid"]})
    return rows


def show(records, cells, seeds, variants):
    def score(cell, options):
        rows = records.where(options=options, **cell._asdict())
        return 100 * np.mean([row["valid"] for row in rows if row["seed"] in seeds])

    scores = np.array([[score(cell, options) for options in variants] for cell in cells])
    gains = scores[:, 1:] - scores[:, :1]
    titles = [f"{cell.graph}, {cell.regime}" for cell in cells]
    lines = [*zip(titles, scores[:, 0], gains), ("mean", scores[:, 0].mean(), gains.mean(axis=0))]
    table = [[title, f"{first:.1f}", *(f"{gain:+.1f}" for gain in others)] for title, first, others in lines]
    table.append(["worst", "", *(f"{gain:+.1f}" for gain in gains.min(axis=0))])
    print_table(["Cell", *map(json.dumps, variants)], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changes", nargs="*", type=json.loads, help="""each a JSON object, like '{"dropout": 0.5}'""")
    parser.add_argument("--method", default="distill")
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS)
    parser.add_argument("--regimes", nargs="+", choices=REGIMES, default=REGIMES)
    parser.add_argument("--setting", choices=("cold-start", "transductive"), default="cold-start")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--fresh", action="store_true", help="delete the kept stores, after a change to preprocessing")
    arguments = parser.parse_args()
    if arguments.fresh and STORES.exists():
        shutil.rmtree(STORES)

    records = Records(WORK / "develop.jsonl", package_fingerprint())
    variants = [{"method": arguments.method} | change for change in [{}, *arguments.changes]]
    cells = [cell for cell in SUITE if cell.graph in arguments.graphs and cell.regime in arguments.regimes]
    cells = [cell._replace(setting=arguments.setting) for cell in cells]
    calls = []
    for cell in cells:
        for seed in arguments.seeds:
            if missing := [one for one in variants if not records.where(options=one, seed=seed, **cell._asdict())]:
                calls.append(partial(measure, cell, seed, missing, arguments.device))
    for rows in runs.results(calls, arguments.graphs, arguments.workers):
        for row in rows:
            records.add(**row)
    show(records, cells, arguments.seeds, variants)


if __name__ == "__main__":
    main()
