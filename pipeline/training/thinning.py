"""Training nodes as they would look with only a few of their edges, as a new node often has."""

import itertools
from collections.abc import Iterator

import numpy as np

from ...storage.batches import RowBatch
from ...storage.labels import NO_SPLIT, TRAIN
from ...storage.sparse_rows import SparseRows
from ..graph.edges import store_edges
from ..models.scoring import sample_of
from ..neighbours.arriving import Links, Neighbourhoods
from ..neighbours.input_store import InputStore, stored_rows
from ..neighbours.inputs import Rows
from ..sources.source import averageable
from .device import Device
from .feed import StreamFeed
from .footprint import row_values
from .holding import Holder
from .settings import Settings
from .task import Task

MOST_EDGES = 5  # a thinned node keeps from 1 to this many neighbours
DRAWS = 4  # of each node
CANDIDATES = 20  # about so many of a node's neighbours are drawn from
MOST_NODES = 20_000
SHARE = 1 / 3  # thinned rows in a batch, for each of its own
MOST_USES = 2  # of a node in an epoch, or the sample would be learnt by heart
STREAM = 7  # keeps these random numbers apart from the others that the seed gives


class Thinner:
    """One scan of the edges finds some neighbours of each of `rows`, and every node's total weight.

    `whole` are the same nodes as they are stored.
    """

    def __init__(
        self, neighbourhoods: Neighbourhoods, rows: np.ndarray, whole: Rows, generator: np.random.Generator
    ) -> None:
        self.whole = whole
        self.neighbourhoods = neighbourhoods
        self.rows = rows
        self.generator = generator
        store = neighbourhoods.store
        sees_all = neighbourhoods.everything or store.setting == "transductive"
        limit = len(store) if sees_all else store.manifest.split_rows[TRAIN] + store.manifest.split_rows[NO_SPLIT]
        chances = np.zeros(len(store), np.float32)
        # Not the store's column of degrees, which counts the edges of nodes that training may not see.
        chances[rows] = CANDIDATES / np.expm1(whole.features[:, 0]).clip(min=1)
        # A pair's luck is the same whichever way its edge points.
        own_luck, their_luck = generator.random((2, len(store)), np.float32)
        self.totals = np.zeros(len(store))
        found = [tuple(np.empty(0, dtype) for dtype in (np.int32, np.int32, np.float32, np.uint8, bool))]
        for (sources, targets, weights), masks in store_edges(store).with_masks(limit):
            weights = None if weights is None else averageable(weights)
            for receivers, senders, is_incoming in [(targets, sources, True), (sources, targets, False)]:
                self.totals += np.bincount(receivers, weights, len(store))
                kept = np.flatnonzero(chances[receivers])
                kept = kept[(own_luck[receivers[kept]] + their_luck[senders[kept]]) % 1 < chances[receivers[kept]]]
                sizes = np.ones(len(kept), np.float32) if weights is None else weights[kept]
                types = np.zeros(len(kept), np.uint8) if masks is None else masks[kept]
                found.append((receivers[kept], senders[kept], sizes, types, np.full(len(kept), is_incoming)))
        receivers, *rest = map(np.concatenate, zip(*found))
        links = Links(np.searchsorted(rows, receivers), *rest)
        self.links = links.take(np.argsort(links.senders, kind="stable"))
        keys, self.pairs = np.unique(self.links.receivers << 32 | self.links.senders, return_inverse=True)
        self.pair_receivers = keys >> 32

    def _drawn(self) -> np.ndarray:
        """Which links to keep."""
        receivers = self.pair_receivers
        shuffled = np.argsort(receivers + self.generator.random(len(receivers)))
        ranks = shuffled.argsort() - np.searchsorted(receivers, receivers)
        return (ranks < self.generator.integers(1, MOST_EDGES + 1, len(self.rows))[receivers])[self.pairs]

    def draw(self) -> Rows:
        whole = self.whole
        hoods = self.neighbourhoods
        kept = self._drawn()
        links = self.links.take(kept)
        projected = whole.features[:, hoods.features.hops[0]][:, hoods.features.degree_width :]
        codes = hoods.codes_of(self.rows)
        features, labels = hoods.arrive(projected, np.zeros_like(codes), links)

        # A neighbour's stored hop holds the node's own label. It is taken out, and what rounding leaves of it too.
        of_neighbour = np.bincount(self.pairs, self.links.weights)[self.pairs[kept]] / self.totals[links.senders]
        of_node = links.weights / links.degree(len(codes)).totals[links.receivers]
        own = codes * np.bincount(links.receivers, of_node * of_neighbour, len(codes))[:, None]
        far = labels[:, hoods.labels.hops[1]]
        far -= own
        far[np.abs(far) < 0.01 * np.abs(own)] = 0
        return Rows(whole.numbers, features, labels)


class ThinnedFeed(StreamFeed):
    """Each batch ends with thinned rows. They also keep the network from leaning on any one neighbourhood."""

    def __init__(self, settings: Settings, task: Task, device: Device, memory: int, rank: int, world: int) -> None:
        super().__init__(settings, task, device, memory * 9 // 10, rank, world)
        store = self.store
        assert isinstance(store, InputStore)
        groups = [name for name in settings.training_sets if name != "x"]
        # A node's features, its draws, and the copies that making one takes.
        values = (
            row_values(store, "x") + DRAWS * sum(store.sets[name] for name in groups) + 8 * store.inputs.features.width
        )
        self.sample = sample_of(task.train, world * max(1, min(MOST_NODES, memory // 10 // (4 * values))))[rank::world]
        self.size = int(min(SHARE * self.rows / world, MOST_USES * len(self.sample)) / self.steps)

        holder = Holder(device, takes_sparse=True)
        neighbourhoods = store.neighbourhoods
        whole = stored_rows(neighbourhoods, store.inputs.numbers, self.sample)
        thinner = Thinner(neighbourhoods, self.sample, whole, np.random.default_rng([settings.seed, STREAM, rank]))
        x = store.read_compact("x", self.sample)
        own = {"x": holder.hold("x", x if isinstance(x, SparseRows) else holder.encode(x))}
        self.draws = []
        for _ in range(DRAWS):
            drawn = store.inputs.of(thinner.draw(), groups)
            self.draws.append(own | {name: holder.hold(name, holder.encode(drawn[name])) for name in groups})

    def _thinned(self, first_step: int) -> Iterator[RowBatch]:
        generator = np.random.default_rng([self.settings.seed, STREAM, self.rank, first_step])
        for step in itertools.count(first_step):
            places = generator.choice(len(self.sample), self.size, replace=False)
            yield self.sample[places], {name: values[places] for name, values in self.draws[step % DRAWS].items()}

    def further_rows(self, first_step: int) -> list[Iterator[RowBatch]]:
        return [self._thinned(first_step)] if self.size else []

    def release(self) -> None:
        del self.draws
        super().release()
