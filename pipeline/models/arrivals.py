"""New nodes that come with edges, to each other and to the nodes of a store. Nothing in the store changes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.store import FeatureStore
from ..neighbours.arriving import Links
from ..neighbours.inputs import Rows
from ..options import Tables
from ..runtime import machine
from ..runtime.progress import log
from ..sources.columns.edge_lists import EdgeList
from ..sources.columns.known_nodes import KnownNodes, StoredIds
from ..sources.columns.new_edges import NewEdges, read_new_edges
from .intake import Ids, ScaledChunk
from .with_edges import WithEdges

SPARSE_DENSITY = 0.2
UNREACHED = "No edge reaches a new node, so they are all scored from their features alone."


class _Held:
    """Scaled features, while they wait for every node's edges. Words are kept without their zeros."""

    def __init__(self, x: np.ndarray, shrinks: bool = True) -> None:
        self.shape = x.shape
        is_sparse = shrinks and len(x) > 1 and np.count_nonzero(x) < SPARSE_DENSITY * x.size
        self.places = np.flatnonzero(x) if is_sparse else None
        self.values = x if self.places is None else x.take(self.places)

    def dense(self) -> np.ndarray:
        if self.places is None:
            return self.values
        x = np.zeros(self.shape, np.float32)
        x.put(self.places, self.values)
        return x


class Party(NamedTuple):
    """New nodes that arrive together, with their edges read. In those they count on from the store's nodes."""

    ids: Ids
    chunks: list[_Held]
    edges: NewEdges
    stored_rows: np.ndarray  # for each node, or -1
    notes: list[str]


class Arrivals:
    """One model on one version of a store. It reads the store's ids once, however many times it is asked."""

    def __init__(self, model: WithEdges, store: FeatureStore) -> None:
        self.model = model
        self.given = store
        self.neighbourhoods = model.readable(store).neighbourhoods
        self.store = self.neighbourhoods.store
        self.index = StoredIds(self.store.ids)
        self.details = self.store.manifest.tables["edges"].details

    def hold(self, memory: str | None = None) -> bool:
        """Keep the stored nodes' rows in memory, if the budget has room for the next version's beside them."""
        fits = 2 * self.neighbourhoods.held_bytes <= machine.memory_budget(memory)
        if fits:
            self.neighbourhoods.hold()
        return fits

    def _numbered(self, count: int, origin: object) -> pa.Array:
        """Ids for nodes that have none, where the store's are just 0, 1, 2 and so on."""
        ids = self.store.ids
        if not pa.types.is_integer(ids.type) or not np.array_equal(np.sort(ids.to_numpy()), np.arange(len(ids))):
            raise InputError(
                f"{origin} has no ids, so no edge can name its nodes. Add a column id, or see --id-column."
            )
        log.info(f"{origin} has no ids, so its nodes are numbered from {len(ids)}, after the store's.")
        return pa.array(np.arange(len(ids), len(ids) + count))

    def party(self, chunks: Iterable[ScaledChunk], edges: Tables | EdgeList, origin: object, notes: list[str]) -> Party:
        """There is at least one chunk. What is odd is added to `notes`, now or when the party is scored."""
        given_ids, held = [], []
        for own_ids, x in chunks:
            given_ids += [] if own_ids is None else [own_ids]
            held.append(_Held(x))
        count = sum(chunk.shape[0] for chunk in held)
        ids = _joined(given_ids) if given_ids or not count else self._numbered(count, origin)
        nodes = KnownNodes(self.index, ids if isinstance(ids, list) else ids.to_pylist(), origin)
        found, own_notes = read_new_edges(edges, self.details, nodes)
        notes += own_notes
        return Party(ids, held, found, nodes.rows_of_new(), notes)

    def _hidden(self, chunks: Sequence[_Held], links: Links, stored_rows: np.ndarray) -> Iterator[np.ndarray]:
        model = self.model
        projected = np.concatenate([self.neighbourhoods.components.project(chunk.dense()) for chunk in chunks])
        features, labels = self.neighbourhoods.rows_of(projected, stored_rows, links)
        start = 0
        for chunk in chunks:
            x = chunk.dense()
            own = slice(start, start + len(x))
            rows = Rows(x.take(model.inputs.numbers, axis=1), features[own], labels[own])
            yield model.hidden([x, *model.inputs.of(rows, model.sets[1:]).values()])
            start = own.stop

    def hidden_of(self, party: Party) -> Iterator[np.ndarray]:
        """For each of its chunks."""
        links = Links.of(*party.edges, len(self.store), self.details["directed"])
        if len(party.ids) and not len(links.senders):
            party.notes.append(UNREACHED)
        return self._hidden(party.chunks, links, party.stored_rows)

    def hidden_together(self, parties: Sequence[Party]) -> list[np.ndarray]:
        """For each of some small parties, in one pass. Their nodes are numbered apart, so no edge joins two of them."""
        stored = len(self.store)
        bounds = [0, *accumulate(len(party.ids) for party in parties)]
        sources, targets, weights, masks = map(np.concatenate, zip(*(party.edges for party in parties)))
        shifts = np.repeat(bounds[:-1], [len(party.edges.sources) for party in parties])
        sources, targets = (np.where(ends < stored, ends, ends + shifts) for ends in (sources, targets))
        links = Links.of(sources, targets, weights, masks, stored, self.details["directed"])
        x = np.concatenate([chunk.dense() for party in parties for chunk in party.chunks])
        stored_rows = np.concatenate([party.stored_rows for party in parties])
        (hidden,) = self._hidden([_Held(x, shrinks=False)], links, stored_rows)
        reached = set(links.receivers.tolist())
        for party, (start, stop) in zip(parties, pairwise(bounds)):
            if start < stop and reached.isdisjoint(range(start, stop)):
                party.notes.append(UNREACHED)
        return [hidden[start:stop] for start, stop in pairwise(bounds)]

    def hidden(
        self, chunks: Iterable[ScaledChunk], edges: Tables | EdgeList, origin: object, notes: list[str]
    ) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """Ids and hidden layers, in the chunks that were given."""
        party = self.party(chunks, edges, origin, notes)
        start = 0
        for hidden in self.hidden_of(party):
            yield party.ids[start : start + len(hidden)], hidden
            start += len(hidden)


def _joined(parts: list[Ids]) -> Ids:
    """One file's ids may be numbers, and another's text."""
    if len(parts) == 1:
        return parts[0]
    arrays = [part for part in parts if not isinstance(part, list)]
    if len(arrays) < len(parts):
        return [one for part in parts for one in (part if isinstance(part, list) else part.to_pylist())]
    if len({part.type for part in arrays}) == 1:
        return pa.concat_arrays(arrays)
    return pa.chunked_array([part.cast(pa.string()) for part in arrays], pa.string()).combine_chunks()
