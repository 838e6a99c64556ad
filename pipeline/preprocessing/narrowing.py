"""A store of wide, sparse features keeps x sparse, and diffuses X B in its place, where B has the top components."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...storage import shards
from ...storage.location import Location
from ...storage.manifest import Table
from ...storage.records import BasisDetails
from ...storage.sparse_shards import read_whole
from ..graph.edges import Edges
from ..nodes.basis import X_BASIS, Basis
from ..nodes.transforms import Transforms
from ..runtime.progress import log
from ..runtime.resume import Ledger
from ..runtime.runner import Needs
from ..sources.source import chunk_rows
from .basis_fitting import write_basis
from .budget import TASK
from .job import Job, size_of
from .planning import plan_on
from .principal_components import ShardFile
from .rank import SPARSE_DENSITY, rank_for
from .reading import Graph, SourceFeatures, diffuser_of
from .rows import RowLayout
from .sparse_x import write_sparse_x

ENTRY_VALUES = 3  # writing an entry of x takes about the memory of so many dense values


@dataclass(frozen=True)
class NarrowFeatures:
    """X B, as the features of a pass. Each panel is projected as it loads, which costs less than reading it would."""

    work: Location
    x: Sequence[ShardFile]
    x_width: int
    basis: Basis

    @classmethod
    def of(cls, ledger: Ledger, x: Table, basis: Table) -> "NarrowFeatures":
        return cls(ledger.work, [*map(ledger.located, x.shards)], x.width, Basis.read(*ledger.located(*basis.shards)))

    @property
    def width(self) -> int:
        return self.basis.width

    def stage(self) -> "NarrowFeatures":
        return self

    def load(self, first: int, panel: np.ndarray, place_of: np.ndarray) -> None:
        basis = self.basis.columns(first, first + panel.shape[1])
        panel[:, basis.width :] = 0
        step = chunk_rows(basis.width)
        done = 0
        for file in self.x:
            x = read_whole(*file, self.x_width)
            places = place_of[done : done + len(x)]
            for start in range(0, len(x), step):
                panel[places[start : start + step], : basis.width] = basis.project(x[start : start + step])
            done += len(x)


def narrow_rows(rows: RowLayout, width: int, row_entries: float) -> RowLayout:
    """With shards that are sized for the narrow sets, or for x if its rows take more."""
    shard_rows, group_rows = shards.plan_shards(rows.split_rows, max(width, math.ceil(ENTRY_VALUES * row_entries)))
    return replace(rows, shard_rows=shard_rows, group_rows=group_rows)


def _sparse_columns(transforms: Transforms, entries: Sequence[float]) -> np.ndarray:
    """Those that are mostly zeros once scaled. A block is judged as a whole, so that its commonest words count too."""
    return np.concatenate(
        [
            scaler.keeps_zero & (count <= SPARSE_DENSITY * scaler.keeps_zero.sum())
            for scaler, count in zip(transforms.scalers, entries)
        ]
    )


def _replanned(job: Job, width: int) -> Job:
    size = size_of(job.source, job.options, width)
    if size == job.plan.size:
        return job
    plan = plan_on(job.runner, size, job.gpu, job.ledger)
    plan.check(job.ledger.store, already=sum(file.size() for file in job.work.files()))
    return replace(job, plan=plan)


def _fit_basis(job: Job, x: Table, edges: Edges, is_sparse: np.ndarray, rank: int) -> Table[BasisDetails]:
    ledger = job.ledger
    file = shards.shard_name(X_BASIS, 0, job.fingerprint)
    files = [*map(ledger.located, x.shards)]
    call = partial(write_basis, job.work, file, files, edges, job.rows.visible, is_sparse, rank)
    ledger.run("Finding the basis", [file], [call], Needs(memory=TASK))
    return Table(kind="basis", shards=ledger.shards([file]), details={"fitted_on": job.fingerprint})


def narrowed(job: Job, graph: Graph) -> tuple[Job, Graph]:
    """Only the fitted scaling tells for sure whether the features are sparse, so the job may need another plan."""
    features = graph.features
    transforms = features.transforms
    is_sparse = _sparse_columns(transforms, features.scaling["entries"])
    rank = rank_for(job.options, job.rows.nodes, transforms.width, int(is_sparse.sum()))
    if not rank:
        if job.options.rank:
            log.warning(f"--rank {job.options.rank} is not used: no more features than that are mostly zeros.")
        exact = _replanned(job, transforms.width)
        if exact is job:
            return job, graph
        features = SourceFeatures(exact, features.scaling)
        return exact, replace(graph, features=features, diffuser=diffuser_of(exact, graph.edge_table, features))

    moved = sum(int(np.count_nonzero(~scaler.keeps_zero)) for scaler in transforms.scalers)
    width = rank + int(np.count_nonzero(~is_sparse))
    job = replace(job, rows=narrow_rows(job.rows, width, moved + sum(features.scaling["entries"])))
    x = write_sparse_x(job, features.stage)
    table = _fit_basis(job, x, graph.edges, is_sparse, rank)
    narrow = NarrowFeatures.of(job.ledger, x, table)
    basis = narrow.basis
    log.info(
        f"{is_sparse.sum():,} sparse features are diffused as {basis.vectors.shape[1]:,} components. "
        "--rank 0 diffuses each of them."
    )
    job = replace(_replanned(job, basis.width), basis=basis.checksum)
    weights = graph.sweep_weights
    return job, replace(
        graph,
        diffuser=diffuser_of(job, graph.edge_table, narrow),
        sweep_weights=None if weights is None else basis.largest(weights),
        tables={"x": x, X_BASIS: table},
    )
