"""Laying given labels over a store's. Its classes keep their positions, and new ones come after them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.labels import Labels, lists_of
from ...storage.records import ClassName
from ..sources.classes import loosely
from ..sources.source import check_class_count


def has_kind(labels: Labels) -> bool:
    """A store that was made with no labels takes any kind."""
    return bool(labels.classes) or labels.is_numeric


def taken(labels: Labels, rows: np.ndarray) -> Labels:
    """A row below 0 gives no label."""
    return Labels(labels.values.take(pa.array(rows, mask=rows < 0)), labels.classes)


def _with_classes(known: Sequence[ClassName], given: Labels) -> tuple[list[ClassName], np.ndarray]:
    """All the classes, and the position among them of each of the given ones that some node has."""
    places = {loosely(str(name)): place for place, name in enumerate(known)}
    places |= {str(name): place for place, name in enumerate(known)}
    classes = list(known)
    codes = np.zeros(len(given.classes), np.int32)
    for own in np.flatnonzero(given.counts(np.arange(len(given.values)))):
        name = given.classes[own]
        codes[own] = places.get(str(name), places.get(loosely(str(name)), len(classes)))
        if codes[own] == len(classes):
            classes.append(name)
    if known and any(type(name) is not type(known[0]) for name in classes):
        classes = [str(name) for name in classes]  # as they would be in one file
    return classes, codes


def _recoded(given: Labels, like: Labels, origin: object) -> Labels:
    """In the form of `like`, and with its classes first."""
    if given.is_numeric != like.is_numeric and given.known.any():
        theirs, ours = ("numbers", "classes") if given.is_numeric else ("classes", "numbers")
        raise InputError(f"The labels of {origin} are {theirs}, and the store's are {ours}. See --task.")
    if like.is_numeric or given.is_numeric:
        return Labels(given.values.cast(like.values.type), like.classes)
    classes, codes = _with_classes(like.classes, given)
    check_class_count(len(classes), origin)
    count = len(given.values)
    rows, own = given.pairs(np.arange(count))
    pairs = np.unique(rows.astype(np.int64) << 32 | codes[own])
    counts = np.bincount(pairs >> 32, minlength=count)
    if like.multilabel:
        return Labels(lists_of(counts, pairs.astype(np.int32), ~given.known), classes)
    if counts.max(initial=0) > 1:
        raise InputError(
            f"{origin}, data row {counts.argmax() + 1:,}: this node has several labels, and the store's have one each."
        )
    values = np.zeros(count, np.int32)
    values[pairs >> 32] = pairs.astype(np.int32)
    return Labels(pa.array(values, mask=counts == 0), classes)


def overlaid(labels: Labels, positions: np.ndarray, given: Labels, origin: object) -> Labels:
    """The nodes at `positions` take the `given` labels, and so lose theirs where none is given."""
    count = len(labels.values)
    if has_kind(labels):
        given = _recoded(given, labels, origin)
    else:
        labels = Labels(pa.nulls(count, given.values.type), [])
    places = np.arange(count)
    places[positions] = count + np.arange(len(positions))
    values = pa.concat_arrays([labels.values, given.values.cast(labels.values.type)])
    return Labels(values.take(places), given.classes)


def differing(old: Labels, new: Labels) -> np.ndarray:
    """The nodes that have a label in both, and not the same one."""
    rows = np.flatnonzero(old.known & new.known)
    if not len(rows):
        return rows
    if not new.multilabel:
        return rows[old.dense(rows) != new.dense(rows)]
    keys = (places.astype(np.int64) << 32 | classes for places, classes in (old.pairs(rows), new.pairs(rows)))
    return rows[np.unique(np.setxor1d(*keys) >> 32)]
