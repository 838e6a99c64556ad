"""One shard's edges, in memory: joining repeats, and applying a change to those that are stored."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from ..sources.edge_types import EVERY_TYPE
from .edges import positions_of

type Columns = dict[str, np.ndarray]  # key, and if the graph has them, weight and types


class EdgeChanges(TypedDict):
    added: int
    changed: int  # in weight or in types
    removed: int
    absent: int  # were to be removed, and were not there


def no_changes() -> EdgeChanges:
    return EdgeChanges(added=0, changed=0, removed=0, absent=0)


def total_changes(parts: Sequence[EdgeChanges]) -> EdgeChanges:
    return EdgeChanges(
        added=sum(part["added"] for part in parts),
        changed=sum(part["changed"] for part in parts),
        removed=sum(part["removed"] for part in parts),
        absent=sum(part["absent"] for part in parts),
    )


def _only(columns: Columns, chosen: np.ndarray) -> Columns:
    return {name: values[chosen] for name, values in columns.items()}


def _without(columns: Columns, places: np.ndarray) -> Columns:
    return {name: np.delete(values, places) for name, values in columns.items()}


def _joined(first: Columns, second: Columns) -> Columns:
    return {name: np.concatenate([values, second[name]]) for name, values in first.items()}


def distinct(columns: Columns) -> Columns:
    """Sorted by key. A repeated edge keeps its largest weight and all its types. It uses up `columns`."""
    if len(columns) == 1:
        columns["key"].sort()
    else:
        order = np.argsort(columns["key"])
        for name in columns:
            columns[name] = columns[name][order]
    keys = columns["key"]
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    found = {"key": keys[is_first]}
    if "weight" in columns:
        found["weight"] = np.maximum.reduceat(columns["weight"], np.flatnonzero(is_first))
    if "types" in columns:
        found["types"] = np.bitwise_or.reduceat(columns["types"], np.flatnonzero(is_first))
    return found


def cleaned(listed: Columns) -> tuple[Columns, int]:
    """The distinct edges, and how many repeats there were. A weight of 0 is no edge."""
    if {"weight", "types"} <= listed.keys():
        listed["types"] *= listed["weight"] > 0
    columns = distinct(listed)
    repeats = len(listed["key"]) - len(columns["key"])
    return _only(columns, columns["weight"] > 0) if "weight" in columns else columns, repeats


def _after_removing(edges: Columns, removed: Columns) -> Columns:
    """Where edges have types, a removal takes only its own, and the edge goes with its last."""
    theirs, own = positions_of(removed["key"], edges["key"])
    if "types" not in edges:
        return _without(edges, own)
    had, lost = edges["types"][own], removed["types"][theirs]
    # An edge of no known type has no bit, and neither has a removal that names such a type.
    goes = np.where(had == 0, np.isin(lost, (0, EVERY_TYPE)), had & ~lost == 0)
    types = edges["types"].copy()
    types[own] = had & ~lost
    return _without({**edges, "types": types}, own[goes])


def _after_listing(edges: Columns, listed: Columns) -> Columns:
    """A listed edge takes the place of the stored one, unless that has another type too. Then it is a repeat."""
    theirs, own = positions_of(listed["key"], edges["key"])
    if "types" in edges:
        own = own[edges["types"][own] & ~listed["types"][theirs] == 0]
    return distinct(_joined(_without(edges, own), listed))


def _count(before: Columns, after: Columns, changes: EdgeChanges) -> None:
    old, new = positions_of(before["key"], after["key"])
    differs = np.logical_or.reduce([before[name][old] != after[name][new] for name in before])
    changes["added"] += len(after["key"]) - len(new)
    changes["changed"] += int(np.count_nonzero(differs))
    changes["removed"] += len(before["key"]) - len(old)


def merged(stored: Columns, listed: Columns, removed: Columns, changes: EdgeChanges) -> Columns:
    """Distinct `stored` edges, less those `removed`, and then with those `listed`. It adds to the `changes`."""
    asked = np.unique(removed["key"])
    changes["absent"] += len(asked) - len(positions_of(asked, stored["key"])[0])
    if "weight" in listed:
        removed = _joined(removed, _only(listed, listed["weight"] == 0))
        listed = _only(listed, listed["weight"] > 0)
    listed, removed = distinct(listed), distinct(removed)

    _, touched = positions_of(np.union1d(listed["key"], removed["key"]), stored["key"])
    before = _only(stored, touched)
    after = _after_listing(_after_removing(before, removed), listed)
    _count(before, after, changes)

    rest = _without(stored, touched)
    places = np.searchsorted(rest["key"], after["key"])
    return {name: np.insert(values, places, after[name]) for name, values in rest.items()}
