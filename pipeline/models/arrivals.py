"""New nodes that come with edges, to each other and to the nodes of a store. Nothing in the store changes."""

from collections.abc import Iterable, Iterator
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
from ..sources.columns.new_edges import read_new_edges
from .model import Ids, ScaledChunk
from .with_edges import WithEdges

SPARSE_DENSITY = 0.2


class Arrived(NamedTuple):
    """All that a model reads of some new nodes: their scaled features, and their rows of the two neighbour sets."""

    x: np.ndarray
    features: np.ndarray
    labels: np.ndarray


class _Held:
    """Scaled features, while they wait for every node's edges. Words are kept without their zeros."""

    def __init__(self, x: np.ndarray) -> None:
        self.shape = x.shape
        is_sparse = len(x) > 1 and np.count_nonzero(x) < SPARSE_DENSITY * x.size
        self.places = np.flatnonzero(x) if is_sparse else None
        self.values = x if self.places is None else x.take(self.places)

    def dense(self) -> np.ndarray:
        if self.places is None:
            return self.values
        x = np.zeros(self.shape, np.float32)
        x.put(self.places, self.values)
        return x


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

    def _links(self, nodes: KnownNodes, edges: Tables | EdgeList, notes: list[str]) -> Links:
        found, own_notes = read_new_edges(edges, self.details, nodes)
        notes += own_notes
        links = Links.of(*found, len(self.store), self.details["directed"])
        if nodes.new and not len(links.senders):
            notes.append("No edge reaches a new node, so they are all scored from their features alone.")
        return links

    def arrived(
        self, chunks: Iterable[ScaledChunk], edges: Tables | EdgeList, origin: object, notes: list[str]
    ) -> Iterator[tuple[Ids, Arrived]]:
        """With their ids, in the chunks that were given. There is at least one. It adds to `notes`."""
        given_ids, held, projected = [], [], []
        for own_ids, x in chunks:
            given_ids += [] if own_ids is None else [own_ids]
            held.append(_Held(x))
            projected.append(self.neighbourhoods.components.project(x))
        count = sum(map(len, projected))
        ids = _joined(given_ids) if given_ids or not count else self._numbered(count, origin)
        nodes = KnownNodes(self.index, ids if isinstance(ids, list) else ids.to_pylist(), origin)
        links = self._links(nodes, edges, notes)
        if len(held) == 1:
            yield ids, Arrived(held[0].dense(), *self.neighbourhoods.rows_of(projected[0], nodes.rows_of_new(), links))
            return

        features, labels = self.neighbourhoods.rows_of(np.concatenate(projected), nodes.rows_of_new(), links)
        start = 0
        for chunk in held:
            x = chunk.dense()
            own = slice(start, start + len(x))
            yield ids[own], Arrived(x, features[own], labels[own])
            start = own.stop

    def hidden_of(self, nodes: Arrived) -> np.ndarray:
        model = self.model
        rows = Rows(nodes.x.take(model.inputs.numbers, axis=1), nodes.features, nodes.labels)
        return model.hidden([nodes.x, *model.inputs.of(rows, model.sets[1:]).values()])

    def hidden(
        self, chunks: Iterable[ScaledChunk], edges: Tables | EdgeList, origin: object, notes: list[str]
    ) -> Iterator[tuple[pa.Array, np.ndarray]]:
        return ((ids, self.hidden_of(nodes)) for ids, nodes in self.arrived(chunks, edges, origin, notes))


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
