"""Batches that come with their graph, for a network that diffuses between its layers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch

from ...storage.errors import ResourceError
from ..graph.operator import Operator, RowBlock
from ..models.in_numpy import Diffusion
from ..models.whole_graph import GpcaSmoothing, all_features, operator_of
from ..options import show_size
from .device import Device
from .feed import Batch, Feed, ValidationBatch
from .pretraining import pretrain
from .settings import Settings
from .task import Task

CLUSTERS_PER_BATCH = 8  # several, so that a batch is not one community and its few classes
FEATURE_COPIES = 3  # raw, centred and diffused


def _subgraph(operator: Operator, places: np.ndarray) -> Operator:
    """The operator of the subgraph on `places`, normalised again as Cluster-GCN does."""
    pieces = []
    for block in operator.blocks:
        indices, weights = block.neighbours()
        entries = np.ones(len(indices), np.int8) if weights is None else weights
        rows = sp.csr_matrix((entries, indices, block.indptr), (block.last - block.first, operator.nodes))
        own = places[(places >= block.first) & (places < block.last)] - block.first
        pieces.append(rows[own][:, places])
    matrix = sp.vstack(pieces, "csr", np.float32)
    loop = operator.blocks[0].loop
    degree = np.asarray(matrix.sum(axis=1)).ravel() + loop
    scale = (np.where(degree > 0, degree, 1) ** -0.5).astype(np.float32)
    held = (matrix.indices, matrix.data)
    whole = RowBlock(first=0, indptr=matrix.indptr, before=scale, after=scale, loop=loop, held=held, weighted=True)
    return Operator(np.arange(len(places), dtype=np.int32), [whole])


class GraphFeed(Feed):
    """The first layer's input never changes, so it is diffused once. With one layer, a batch needs no graph."""

    def __init__(self, settings: Settings, task: Task, device: Device, memory: int) -> None:
        store = task.store
        self.is_deep = settings.layers > 1
        super().__init__(settings, task, device, store.rows() if self.is_deep else task.train)
        needed = 4 * len(store) * FEATURE_COPIES * max(store.sets["x"], settings.hidden) + 8 * store.manifest.edges
        if needed > memory:
            raise ResourceError(f"GPCANet needs {show_size(needed - memory)} more memory. Raise --memory.")

        self.steps = -(-self.rows // settings.batch_size)
        self.smoothing = GpcaSmoothing(settings.alpha, settings.beta, settings.diffusion_steps)
        self.operator = operator_of(store, reorder=self.is_deep and self.steps > 1)
        self.diffusion = self.smoothing.over(self.operator, store, store.rows())
        features = all_features(store)
        self.pretrained = pretrain(features, self.diffusion, [settings.hidden] * settings.layers, centres=True)
        self.first_input = torch.from_numpy(self.diffusion(features - features.mean(axis=0)))

    def _parts(self, generator: np.random.Generator) -> Iterator[tuple[np.ndarray, Diffusion | None]]:
        """Each batch's store rows, and the diffusion among them."""
        if not self.is_deep:
            for rows in np.array_split(generator.permutation(self.task.train), self.steps):
                yield rows, None
        elif self.steps == 1:
            yield self.store.rows(), self.diffusion
        else:
            # The operator's order keeps communities together, so a run of its places is a cluster.
            row_at = np.argsort(self.operator.place_of)
            clusters = np.array_split(np.arange(self.operator.nodes), self.steps * CLUSTERS_PER_BATCH)
            for chosen in generator.permutation(len(clusters)).reshape(self.steps, -1):
                places = np.concatenate([clusters[cluster] for cluster in np.sort(chosen)])
                rows = row_at[places]
                yield rows, self.smoothing.over(_subgraph(self.operator, places), self.store, rows)

    def epoch(self, epoch: int) -> Iterator[Batch]:
        parts = self._parts(np.random.default_rng([self.settings.seed, epoch]))
        for step, (rows, diffusion) in enumerate(parts, epoch * self.steps):
            batch = self._batch(rows, [self.first_input[rows]], len(rows), step)
            yield replace(batch, diffusion=diffusion)

    def validation(self) -> Iterator[ValidationBatch]:
        rows = self.task.valid
        truth = self.classes.truth(self.store.labels, rows)
        if self.is_deep:
            yield ValidationBatch([self.first_input], truth, scored=rows, diffusion=self.diffusion)
        else:
            yield ValidationBatch([self.first_input[rows]], truth)

    def release(self) -> None:
        del self.first_input, self.operator, self.diffusion
