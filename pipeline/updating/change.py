"""A graph as it is after a change, before any work is done on its features or its edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.labels import Labels
from ..nodes.transforms import Block
from ..sources.source import EdgePart
from .given_features import BY_COLUMN, GivenPart
from .nodes import MergedIndex
from .splits import Hints


@dataclass(frozen=True, kw_only=True)
class Change:
    """With `is_whole` it is a full export, and the store gives no feature, edge or label.

    `groups` are the places of the blocks that one file gives together.
    """

    name: str
    is_whole: bool
    ids: pa.Array
    index: MergedIndex
    labels: Labels
    hints: Hints
    groups: list[range]
    features: list[GivenPart]
    edges: list[EdgePart]

    def needs_features(self) -> np.ndarray:
        return np.ones(len(self.ids), bool) if self.is_whole else self.index.is_new

    def is_given(self, group: range) -> np.ndarray:
        """The nodes that some part reads for these blocks."""
        found = np.zeros(len(self.ids), bool)
        for part in self.features:
            if part.places == group:
                found[slice(None) if part.nodes is None else part.nodes] = True
        return found


def _first_lacking(blocks: Sequence[Block], given: Sequence[np.ndarray]) -> tuple[Block, int] | None:
    return next(((block, int(has.argmin())) for block, has in zip(blocks, given) if not has.all()), None)


def _lack(change: Change, origin: str, node: int, block: Block, feature: int) -> InputError:
    what = "features"
    if block.columns:
        what = f"column {block.columns[feature if block.kind in BY_COLUMN else 0]}"
    remedy = (
        "Give --features FILE with a row for it." if block.own_file else "Only a stored node may leave columns out."
    )
    if change.is_whole and not block.own_file:
        remedy = "The store's features need it."
    return InputError(f"{origin}: the node {change.ids[node].as_py()!r} has no {what}. {remedy}")


def check_complete(change: Change, blocks: Sequence[Block]) -> None:
    """A node that the store cannot complete must come with all its features."""
    is_needy = change.needs_features()
    for part in change.features:
        lacking = _first_lacking([blocks[place] for place in part.places], part.given)
        if lacking and part.nodes is not None and is_needy[part.nodes].any():
            raise _lack(change, part.origin, int(part.nodes[is_needy[part.nodes]][0]), *lacking)
    for group in change.groups:
        left = np.flatnonzero(is_needy & ~change.is_given(group))
        if len(left):
            raise _lack(change, change.name, int(left[0]), blocks[group[0]], 0)
