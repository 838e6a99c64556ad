"""The rows that new nodes would have in the neighbour sets, from one look-up for each of their edges.

Stored nodes stay as they are. That is how an inductive store treats its validation and test nodes, so the two agree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...storage.labels import TRAIN
from ...storage.store import FeatureStore
from ..nodes.transforms import side_by_side
from ..sources.source import averageable
from .columns import (
    DECAY,
    DEEP_HOPS,
    INCOMING,
    Degree,
    FeatureColumns,
    LabelColumns,
    Relation,
    count_column,
    degree_columns,
    spans,
    width_of,
)
from .components import Components
from .label_codes import LabelCodes, narrowed
from .names import COMPONENTS, SetNames

MANY_VALUES = 1 << 17
LINKS_AT_ONCE = 4096  # their rows take some megabytes, and a float32 sum of so few stays exact enough
INCOMING_BIT = 1 << 31  # of a link's key, between its two ends


def _run_starts(ascending: np.ndarray) -> np.ndarray:
    """Where each value first stands."""
    is_first = np.empty(len(ascending), bool)
    is_first[:1] = True
    np.not_equal(ascending[1:], ascending[:-1], out=is_first[1:])
    return is_first.nonzero()[0]


@dataclass(frozen=True)
class Links:
    """One for each edge at each of its new ends, the receiver. They are in the order of their senders."""

    receivers: np.ndarray
    senders: np.ndarray
    weights: np.ndarray
    masks: np.ndarray  # of the edges' types
    is_incoming: np.ndarray  # it has a meaning only where the store is directed

    @classmethod
    def of(
        cls,
        sources: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        masks: np.ndarray,
        stored: int,
        directed: bool,
    ) -> "Links":
        """From edges between store rows and new nodes, which count on from `stored`. They are cleaned as a store's."""
        # Each edge twice: first as its target hears it, and then as its source does.
        senders = np.concatenate([sources, targets], dtype=np.int64)
        receivers = np.concatenate([targets, sources], dtype=np.int64)
        weights = np.concatenate([weights, weights])
        heard = ((receivers >= stored) & (receivers != senders) & (weights > 0)).nonzero()[0]
        keys = senders << 32 | receivers
        if directed:
            keys[: len(sources)] |= INCOMING_BIT
        order = heard[keys[heard].argsort()]
        firsts = _run_starts(keys[order])
        distinct = order[firsts]
        return cls(
            receivers[distinct] - stored,
            senders[distinct],
            np.maximum.reduceat(averageable(weights[order]), firsts),
            np.bitwise_or.reduceat(masks.take(order, mode="wrap"), firsts),
            distinct < len(sources),
        )

    def take(self, chosen: np.ndarray | slice) -> "Links":
        return Links(*[values[chosen] for values in vars(self).values()])

    def are_of(self, relation: Relation) -> np.ndarray:
        chosen = np.ones(len(self.masks), bool) if relation.type is None else self.masks & 1 << relation.type > 0
        return chosen if relation.is_incoming is None else chosen & (self.is_incoming == relation.is_incoming)

    def degree(self, nodes: int) -> Degree:
        return Degree(np.bincount(self.receivers, minlength=nodes), np.bincount(self.receivers, self.weights, nodes))

    def batches(self, start: int, stop: int) -> Iterator["Links"]:
        """Of the links from `start` to `stop`. Each is in the order of its receivers."""
        if 0 < stop - start == len(self.receivers) <= LINKS_AT_ONCE and not np.count_nonzero(self.receivers):
            yield self  # one node's
            return
        for first in range(start, stop, LINKS_AT_ONCE):
            receivers = self.receivers[first : min(first + LINKS_AT_ONCE, stop)]
            yield self.take(first + receivers.argsort(kind="stable"))

    def add_means(self, out: np.ndarray, totals: np.ndarray, rows: np.ndarray) -> None:
        """For a batch: add each link's share of its receiver's `totals`, times its row."""
        shares = (self.weights / totals[self.receivers]).astype(np.float32)
        if len(out) == 1:
            out += shares.dot(rows)
            return
        starts = _run_starts(self.receivers)
        if rows.size < MANY_VALUES:
            out[self.receivers[starts]] += np.add.reduceat(rows * shares[:, None], starts)
            return
        # Receivers with equally many links share one product, which is up to five times as fast.
        counts = np.diff(starts, append=len(shares))
        for count in np.unique(counts).tolist():
            firsts = starts[counts == count]
            links = firsts[:, None] + np.arange(count)
            out[self.receivers[firsts]] += np.vecmat(shares[links], rows[links])


class FirstHop:
    """New nodes' means over one relation: of these `columns` of their neighbours' signal, and of their codes."""

    def __init__(self, relation: Relation, links: Links, nodes: int, columns: slice, code_width: int) -> None:
        self.relation = relation
        self.columns = columns
        self.degree = links.take(links.are_of(relation)).degree(nodes)
        self.features = np.zeros((nodes, width_of(columns)), np.float32)
        self.labels = np.zeros((nodes, code_width), np.float32)

    def add(self, batch: Links, signal: np.ndarray, codes: np.ndarray) -> None:
        """`signal` and `codes` have a row for each link."""
        chosen = batch.are_of(self.relation)
        own = batch.take(chosen)
        own.add_means(self.features, self.degree.totals, signal[chosen, self.columns])
        own.add_means(self.labels, self.degree.totals, narrowed(codes[chosen], self.labels.shape[1]))


class Means(NamedTuple):
    """Over new nodes' neighbours: of their signal, their hop 1, their deep sum, their codes, and hop 1 of those."""

    near: np.ndarray
    far: np.ndarray
    deep: np.ndarray
    near_labels: np.ndarray
    far_labels: np.ndarray


class Neighbourhoods:
    """A store's neighbour sets, for its label set. With `everything`, those of every edge and every known label."""

    def __init__(self, store: FeatureStore, everything: bool) -> None:
        self.store = store
        self.everything = everything
        self.names = SetNames.of(store.setting, store.label_set, everything)
        self.features = FeatureColumns.of(store.feature_table(self.names.features).details)
        self.codes = LabelCodes(store.feature_table(self.names.labels).details["coding"], store.labels)
        self.labels = LabelColumns(
            code_width=self.codes.width, directed=self.features.directed, types=self.features.types
        )
        self._told = spans([*map(width_of, (*self.features.hops[1:], self.features.deep, *self.labels.hops))])
        self._held: np.ndarray | None = None

    @cached_property
    def components(self) -> Components:
        return Components.read(self.store.root, *self.store.manifest.tables[COMPONENTS].shards)

    def codes_of(self, rows: np.ndarray) -> np.ndarray:
        codes = self.codes.of(rows)
        if not self.everything:
            codes[self.store.split_codes[rows] != TRAIN] = 0
        return codes

    def _read(self, rows: np.ndarray) -> np.ndarray:
        """What these stored nodes tell a neighbour, in the order of the fields of `Means`."""
        features = self.store.read(self.names.features, rows)
        labels = self.store.read(self.names.labels, rows)
        own, near, far = self.features.hops
        told = [features[:, own], features[:, near][:, : width_of(far)], features[:, self.features.deep]]
        return np.hstack([*told, self.codes_of(rows), labels[:, self.labels.hops[0]]], dtype=np.float32)

    @property
    def held_bytes(self) -> int:
        """What `hold` takes."""
        return 4 * len(self.store) * self._told[-1].stop

    def hold(self) -> None:
        """Keep in memory what every stored node tells, so that no look-up reads the store."""
        held = np.empty((len(self.store), self._told[-1].stop), np.float32)
        for start in range(0, len(held), LINKS_AT_ONCE):
            stop = min(start + LINKS_AT_ONCE, len(held))
            held[start:stop] = self._read(np.arange(start, stop))
        self._held = held

    def _look_up(self, rows: np.ndarray) -> np.ndarray:
        if self._held is not None:
            return self._held.take(rows, axis=0)
        distinct, places = np.unique(rows, return_inverse=True)
        return self._read(distinct)[places]

    def _split(self, rows: np.ndarray) -> Means:
        return Means(*[rows[:, span] for span in self._told])

    def _means(
        self, signal: np.ndarray, codes: np.ndarray, links: Links, totals: np.ndarray, apart: Sequence[FirstHop]
    ) -> Means:
        """`signal` and `codes` are the new nodes' own. The same look-ups fill the hops that are kept `apart`."""
        stored = len(self.store)
        from_store = int(links.senders.searchsorted(stored))
        looked_up = np.zeros((len(signal), self._told[-1].stop), np.float32)
        for batch in links.batches(0, from_store):
            rows = self._look_up(batch.senders)
            batch.add_means(looked_up, totals, rows)
            for first_hop in apart:
                told = self._split(rows)
                first_hop.add(batch, told.near, told.near_labels)
        means = self._split(looked_up)

        among_new = list(links.batches(from_store, len(links.senders)))
        if not among_new:
            return means
        for batch in among_new:
            for first_hop in apart:
                first_hop.add(batch, signal[batch.senders - stored], codes[batch.senders - stored])

        def add_from_new(out: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            for batch in among_new:
                batch.add_means(out, totals, theirs[batch.senders - stored, : out.shape[1]])
            return out

        add_from_new(means.far, add_from_new(means.near, signal))
        add_from_new(means.far_labels, add_from_new(means.near_labels, codes))
        hop = add_from_new(means.deep, signal[:, self.features.degree_width :]).copy()
        for _ in range(DEEP_HOPS - 1):
            hop = DECAY * add_from_new(np.zeros_like(hop), hop)
            means.deep[:] += hop
        return means

    def arrive(self, projected: np.ndarray, codes: np.ndarray, links: Links) -> tuple[np.ndarray, np.ndarray]:
        """New nodes' rows of features and of labels. They have these components, and tell each other these codes."""
        columns = self.features
        nodes = len(projected)
        incoming = []
        if columns.directed:
            incoming = [FirstHop(INCOMING, links, nodes, slice(0, width_of(columns.incoming)), self.codes.width)]
        components = slice(columns.degree_width, columns.degree_width + columns.typed_components)
        typed = [FirstHop(one, links, nodes, components, self.labels.typed_code_width) for one in columns.relations]

        degree = links.degree(nodes)
        inward = incoming[0].degree if incoming else None
        signal = side_by_side([degree_columns(degree, inward, columns.weighted), projected])
        means = self._means(signal, codes, links, degree.totals, incoming + typed)
        features = [signal, means.near, means.far, projected + DECAY * means.deep, *(hop.features for hop in incoming)]
        for hop in typed:
            features += [count_column(hop.degree), hop.features]
        labels = [means.near_labels, means.far_labels, *(hop.labels for hop in incoming + typed)]
        return side_by_side(features), side_by_side(labels)

    def rows_of(self, projected: np.ndarray, stored_rows: np.ndarray, links: Links) -> tuple[np.ndarray, np.ndarray]:
        """As `arrive`, for nodes of which the store may hold some: `stored_rows` has their rows, or -1.

        Such a node still tells its neighbours its label.
        """
        codes = np.zeros((len(projected), self.codes.width), np.float32)
        if not np.count_nonzero(stored_rows >= 0):
            return self.arrive(projected, codes, links)
        codes[stored_rows >= 0] = self.codes_of(stored_rows[stored_rows >= 0])
        features, labels = self.arrive(projected, codes, links)
        labelled = np.flatnonzero(codes[:, -1])
        if len(labelled):  # their own labels came back at hop 2, and the store has that hop without them
            far = self.labels.hops[1]
            labels[labelled, far] = self.store.read(self.names.labels, stored_rows[labelled])[:, far]
        return features, labels
