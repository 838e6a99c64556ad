"""The columns of the two neighbour sets.

M takes the mean over a node's neighbours, by weight. It has no self-loop, so a node and its neighbours stay apart.
A node's signal S is its degree and the top components of its features, and Y has the codes of the known labels.

    features:  S, M S, M^2 S, and the deep sum of DECAY^k M^k R, where R is the components alone
    labels:    M Y, M^2 Y

In a directed store M follows edges both ways, and each set ends with its mean over incoming edges alone.
A new node's hop is the mean of its neighbours' hop before, and its deep sum is R plus DECAY times the mean of theirs.
So it needs one look-up for each edge.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ...storage.records import SetDetails

HOP_COMPONENTS = (128, 128, 64)  # at hops 0, 1 and 2
DEEP_HOPS = 10
DECAY = 0.9
INCOMING_COMPONENTS = 32
LABEL_HOPS = 2


def _spans(widths: list[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]


@dataclass(frozen=True)
class Degree:
    """For some nodes, how many edges each has, and the sum of their weights."""

    counts: np.ndarray
    totals: np.ndarray


def degree_columns(degree: Degree, incoming: Degree | None, weighted: bool) -> np.ndarray:
    """The start of the signal. The first is 0 only with no edge. If directed, the last is the incoming share."""
    counts = degree.counts.astype(np.float32)
    is_linked = counts > 0
    columns = [np.log1p(counts), (1 + counts) ** -0.5]
    if weighted:
        columns.append(np.log(np.divide(degree.totals, counts, out=np.ones(len(counts)), where=is_linked)))
    if incoming:
        columns += [np.log1p(incoming.counts), np.log1p(degree.counts - incoming.counts)]
        columns.append(np.divide(incoming.totals, degree.totals, out=np.zeros(len(counts)), where=is_linked))
    return np.stack(columns, axis=1, dtype=np.float32)


@dataclass(frozen=True, kw_only=True)
class FeatureColumns:
    components: tuple[int, ...]  # at each hop, from 0
    directed: bool
    weighted: bool

    @classmethod
    def of(cls, details: SetDetails) -> "FeatureColumns":
        return cls(components=tuple(details["widths"]), directed=details["directed"], weighted=details["weighted"])

    @property
    def degree_width(self) -> int:
        return 2 + self.weighted + 3 * self.directed

    @cached_property
    def hops(self) -> list[slice]:
        return _spans([self.degree_width + count for count in self.components])

    @cached_property
    def deep(self) -> slice:
        return slice(self.hops[-1].stop, self.hops[-1].stop + self.components[0])

    @cached_property
    def incoming(self) -> slice:
        """Empty unless the store is directed."""
        start = self.deep.stop
        return slice(start, start + self.directed * (self.degree_width + min(self.components[0], INCOMING_COMPONENTS)))

    @property
    def width(self) -> int:
        return self.incoming.stop


@dataclass(frozen=True, kw_only=True)
class LabelColumns:
    code_width: int
    directed: bool

    @cached_property
    def hops(self) -> list[slice]:
        """From hop 1. Hop 0 would be a node's own label, so it is not stored."""
        return _spans([self.code_width] * LABEL_HOPS)

    @cached_property
    def incoming(self) -> slice:
        start = self.hops[-1].stop
        return slice(start, start + self.directed * self.code_width)

    @property
    def width(self) -> int:
        return self.incoming.stop


def width_of(span: slice) -> int:
    return span.stop - span.start
