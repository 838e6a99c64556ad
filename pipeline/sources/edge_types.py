"""The types of edges: their names as read, and the few groups that a store keeps apart.

Two nodes have one edge however many types link them. Its *mask* has a bit for the group of each of those types.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...storage.errors import InputError
from .classes import loosely

MOST_GROUPS = 8  # the bits of a mask
EVERY_TYPE = 2**MOST_GROUPS - 1
MAX_TYPES = 10_000  # more are ids or dates, named by mistake
QUOTED = 8  # names in a message

type Groups = Sequence[Sequence[str]]


def check_type_count(count: int, origin: object) -> None:
    if count > MAX_TYPES:
        raise InputError(
            f"{origin} has over {MAX_TYPES:,} types of edge, which is the limit. Check --type-column, or leave it out."
        )


@dataclass(frozen=True)
class EdgeTypes:
    """For some edges, the place of each one's type in `names`. A name may stand there twice."""

    codes: np.ndarray
    names: list[str]

    @classmethod
    def of_masks(cls, masks: np.ndarray) -> "EdgeTypes":
        """For edges whose names are gone. Each mask is named by its number."""
        return cls(masks, [str(mask) for mask in range(EVERY_TYPE + 1)])

    def __getitem__(self, chosen: np.ndarray | slice) -> "EdgeTypes":
        return EdgeTypes(self.codes[chosen], self.names)

    def counts(self) -> Counter[str]:
        found: Counter[str] = Counter()
        for name, count in zip(self.names, np.bincount(self.codes).tolist()):
            found[name] += count
        return +found  # less the names that no edge has


def group_types(counts: Counter[str]) -> list[list[str]]:
    """Each type alone, but where there are too many the rarer ones share the last group."""
    ranked = sorted(counts, key=lambda name: (-counts[name], name))
    if len(ranked) <= MOST_GROUPS:
        return [[name] for name in sorted(ranked)]
    return [*([name] for name in sorted(ranked[: MOST_GROUPS - 1])), sorted(ranked[MOST_GROUPS - 1 :])]


def masks_of(names: Sequence[str], groups: Groups) -> np.ndarray:
    """For each name. One that no group has, even but for a slip of spelling, has no bit."""
    bits = {name: 1 << place for place, group in enumerate(groups) for name in group}
    spellings = Counter(map(loosely, bits))
    loose = {loosely(name): bit for name, bit in bits.items() if spellings[loosely(name)] == 1}
    return np.array([bits.get(name) or loose.get(loosely(name), 0) for name in names], np.uint8)


def quoted(names: Sequence[str]) -> str:
    rest = ", ..." if len(names) > QUOTED else ""
    return ", ".join(repr(name[:40]) for name in names[:QUOTED]) + rest or "none"
