"""Questioning labels that are probably not classes: markers for no label, numbers, names and slips of spelling."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.labels import Labels
from ..runtime.progress import log

TO_REGRESSION = "To predict a number, give --task regression."
# What tools and people write for "no label", as `loosely` gives it.
MARKERS = {
    *("na", "n/a", "n.a", "#n/a", "<na>", "nan", "null", "(null)", "none", "nil", "\\n", "?", "??", "-", "--", ""),
    *("unknown", "unk", "undefined", "missing", "unlabeled", "unlabelled", "unassigned", "unclassified"),
    *("no label", "no_label", "not labeled", "not labelled", "not available", "(blank)", "tbd", "#value!"),
}
LARGE_MARKERS = {99, 255, 999, 9999, 99999, 65535}  # the same, where they lie far above the other classes
FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?")  # 0.5, or 0,5
INTEGER = re.compile(r"-?(0|[1-9]\d{0,17})")  # one that fits int64. With a leading zero it is a name, like 007.
# (classes, labelled nodes for each) from which labels look like names, and whole numbers like amounts.
LIKE_NAMES = (10, 2)
LIKE_AMOUNTS = (100, 5)
LIKE_A_RANGE = 30  # different numbers, from which a run of them looks like ages or years


def loosely(text: str) -> str:
    """Text without the differences that are usually slips: letter case, width, and a full stop at the end."""
    return unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".")


def refuse_near_equal(values: Sequence[str], place: str, column: str) -> None:
    first: dict[str, str] = {}
    for value in values:
        other = first.setdefault(loosely(value), value)
        if other != value:
            raise InputError(
                f"{place}: {other!r} and {value!r} differ only in letter case, width or a full stop. "
                f"Spell them alike, or give --keep {column} if they do differ."
            )


def _markers(names: Sequence[str]) -> list[str]:
    """The names that usually mean no label."""
    markers = [name for name in names if loosely(name) in MARKERS]
    integers = sorted(int(name) for name in names if INTEGER.fullmatch(name))
    negatives = [number for number in integers if number < 0]
    is_a_scale = len(negatives) > 1 and negatives == list(range(-len(negatives), 0))  # such as -2 to 2
    if not is_a_scale:
        markers += map(str, negatives)
    if len(integers) > 2 and integers[-1] in LARGE_MARKERS and integers[-1] > 2 * integers[-2]:
        markers.append(str(integers[-1]))
    return markers


def question_markers(names: Sequence[str], place: str, column: str, known: Collection[str] = ()) -> None:
    """Refuse a name that may mean no label, unless it is `known` to be a class."""
    for name in _markers(names):
        if name not in known:
            raise InputError(
                f"{place}: is {name!r} a class? "
                f"Give --missing-label={name} if it means no label, or --keep {column} if it is one."
            )


def _is_a_range(numbers: Sequence[int]) -> bool:
    """Codes for classes start at 0 or 1. A long run of numbers that starts far above is ages or years."""
    return len(numbers) >= LIKE_A_RANGE and min(numbers) >= 10 and max(numbers) - min(numbers) < 2 * len(numbers)


def _are_too_many(classes: int, labelled: int, limit: tuple[int, int]) -> bool:
    least_classes, nodes_for_each = limit
    return classes >= least_classes and labelled < nodes_for_each * classes


def question_count(names: Sequence[str], labelled: int, place: str, column: str) -> None:
    """Refuse amounts and names, which no model can learn as classes."""
    remedy = f"Name a column of classes with --label-column, or give --keep {column} if these are classes."
    fractions = [name for name in names if FRACTION.fullmatch(name)]
    integers = [int(name) for name in names if INTEGER.fullmatch(name)]
    if fractions and len(fractions) + len(integers) == len(names):
        raise InputError(f"{place}: {fractions[0]} is a number, not a class. {TO_REGRESSION} {remedy}")
    like_names = _are_too_many(len(names), labelled, LIKE_NAMES)
    are_integers = len(integers) == len(names)
    like_amounts = are_integers and (_is_a_range(integers) or _are_too_many(len(names), labelled, LIKE_AMOUNTS))
    if like_names or like_amounts:
        raise InputError(
            f"{place}: {len(names):,} different labels for {labelled:,} nodes look like names or amounts. "
            + (f"{TO_REGRESSION} {remedy}" if are_integers else remedy)
        )


def _question_separators(names: Sequence[str], place: str, column: str) -> None:
    """Refuse "a;b" where "a" and "b" are classes too."""
    present = set(names)
    for name in names:
        for mark in ";|,":
            if mark in name and present.issuperset(part.strip() for part in name.split(mark)):
                raise InputError(
                    f"{place}: is {name!r} several labels? Give --label-separator '{mark}', or --keep {column} if not."
                )


def question_classes(names: Sequence[str], labelled: int, place: str, column: str) -> None:
    """Every check on the distinct `names` of `labelled` nodes. Errors start with `place`, and offer --keep `column`."""
    question_count(names, labelled, place, column)
    question_markers(names, place, column)
    refuse_near_equal(sorted(names), place, column)
    _question_separators(names, place, column)


def without_one_hot(labels: Labels, place: str, column: str, zeros_are_missing: bool) -> Labels:
    """Rows of zeros and ones that never hold two ones are one class a node."""
    counts = labels.values.value_lengths().fill_null(0).to_numpy()
    if counts.max(initial=0) != 1:
        return labels
    if (labels.known & (counts == 0)).any() and not zeros_are_missing:
        raise InputError(
            f"{place}: no node has two labels, and some have only zeros. Give --missing-label=0 if those have no "
            f"label and the others one class each, or --keep {column} if a node may have any number of classes."
        )
    log.info(f"{place}: the labels are one-hot, so each node has one class.")
    codes = np.zeros(len(counts), np.int32)
    codes[counts == 1] = labels.values.flatten().to_numpy()
    return Labels(pa.array(codes, mask=counts == 0), labels.classes)
