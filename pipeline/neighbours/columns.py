"""The columns of the two neighbour sets.

M takes the mean over a node's neighbours, by weight. It has no self-loop, so a node and its neighbours stay apart.
A node's signal S is its degree and the top components of its features, and Y has the codes of the known labels.

    features:  S, M S, M^2 S, and the deep sum of DECAY^k M^k R, where R is the components alone
    labels:    M Y, M^2 Y

In a directed store M follows edges both ways, and each set goes on with its mean over incoming edges alone.
Where edges have types, each set ends with a narrower first hop for each relation, which in the features starts with the
logarithm of its number of edges.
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
# The relations share so many values, so a set stays small however many there are.
TYPED_COMPONENTS = 128
TYPED_CODES = 192


def spans(widths: list[int], first: int = 0) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=first))]


@dataclass(frozen=True)
class Relation:
    """Some of a node's edges: those of one group of types, and those that point one way. None stands for any."""

    type: int | None
    is_incoming: bool | None


INCOMING = Relation(None, is_incoming=True)


def typed_relations(types: int, directed: bool) -> list[Relation]:
    return [Relation(type, way) for type in range(types) for way in ((True, False) if directed else (None,))]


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
    return np.array(columns, np.float32).T.copy()


def count_column(degree: Degree) -> np.ndarray:
    return np.log1p(degree.counts.astype(np.float32))[:, None]


@dataclass(frozen=True, kw_only=True)
class FeatureColumns:
    components: tuple[int, ...]  # at each hop, from 0
    directed: bool
    weighted: bool
    types: int = 0

    @classmethod
    def of(cls, details: SetDetails) -> "FeatureColumns":
        return cls(
            components=tuple(details["widths"]),
            directed=details["directed"],
            weighted=details["weighted"],
            types=details.get("types", 0),
        )

    @property
    def degree_width(self) -> int:
        return 2 + self.weighted + 3 * self.directed

    @cached_property
    def hops(self) -> list[slice]:
        return spans([self.degree_width + count for count in self.components])

    @cached_property
    def deep(self) -> slice:
        return slice(self.hops[-1].stop, self.hops[-1].stop + self.components[0])

    @cached_property
    def incoming(self) -> slice:
        """Empty unless the store is directed."""
        start = self.deep.stop
        return slice(start, start + self.directed * (self.degree_width + min(self.components[0], INCOMING_COMPONENTS)))

    @cached_property
    def relations(self) -> list[Relation]:
        return typed_relations(self.types, self.directed)

    @property
    def typed_components(self) -> int:
        return min(self.components[0], TYPED_COMPONENTS // max(len(self.relations), 1))

    @cached_property
    def typed(self) -> list[slice]:
        """For each relation."""
        return spans([1 + self.typed_components] * len(self.relations), self.incoming.stop)

    @property
    def width(self) -> int:
        return [self.incoming, *self.typed][-1].stop


@dataclass(frozen=True, kw_only=True)
class LabelColumns:
    code_width: int
    directed: bool
    types: int = 0

    @cached_property
    def hops(self) -> list[slice]:
        """From hop 1. Hop 0 would be a node's own label, so it is not stored."""
        return spans([self.code_width] * LABEL_HOPS)

    @cached_property
    def incoming(self) -> slice:
        start = self.hops[-1].stop
        return slice(start, start + self.directed * self.code_width)

    @cached_property
    def relations(self) -> list[Relation]:
        return typed_relations(self.types, self.directed)

    @property
    def typed_code_width(self) -> int:
        return min(self.code_width, TYPED_CODES // max(len(self.relations), 1))

    @cached_property
    def typed(self) -> list[slice]:
        """For each relation."""
        return spans([self.typed_code_width] * len(self.relations), self.incoming.stop)

    @property
    def width(self) -> int:
        return [self.incoming, *self.typed][-1].stop


def width_of(span: slice) -> int:
    return span.stop - span.start
