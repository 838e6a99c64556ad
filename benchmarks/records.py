"""Keeping a benchmark's results between runs, and printing them."""

import json
from pathlib import Path

import numpy as np
from caching import results_fingerprint


class Records:
    """A file of results, one JSON object a line.

    A benchmark skips what is there, so it can be stopped or shared out. Each row names the code that measured it,
    and the rows of any other code are ignored. That is all of the code, unless `code` gives another fingerprint.
    """

    def __init__(self, path, code=None):
        self.path = Path(path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.code = code or results_fingerprint()
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.rows = [row for row in map(json.loads, lines) if row.get("code") == self.code]

    def where(self, **keys):
        return [row for row in self.rows if all(row.get(name) == value for name, value in keys.items())]

    def add(self, **row):
        row["code"] = self.code
        self.rows.append(row)
        with self.path.open("a") as file:
            print(json.dumps(row), file=file)
        return row

    def once(self, measure, **keys):
        """The row with these keys. If there is none yet, `measure()` gives its other fields."""
        found = self.where(**keys)
        return found[0] if found else self.add(**keys, **measure())


def percent(values):
    """Mean and standard deviation."""
    if not len(values):
        return "-"
    return f"{100 * np.mean(values):.1f}" + (f" ± {100 * np.std(values, ddof=1):.1f}" if len(values) > 1 else "")


def with_error(values, form=".1f"):
    """In percent: the mean, and in brackets its standard error."""
    if not len(values):
        return "-"
    mean = format(100 * np.mean(values), form)
    return f"{mean} ({100 * np.std(values, ddof=1) / np.sqrt(len(values)):.1f})" if len(values) > 1 else mean


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
