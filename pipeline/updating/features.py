"""Staging the scaled features of every node: the given ones as the store scaled its own, and the rest from its x."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from ...storage.errors import InputError
from ...storage.location import Location
from ...storage.sparse_rows import take_columns
from ...storage.store import FeatureStore
from ..nodes.transforms import Block, Transforms
from ..preprocessing.added_sets import stored_rows
from ..preprocessing.column_panels import StagedPart, Staging, layouts_of, stage_part
from ..preprocessing.job import Job
from ..preprocessing.staged import Staged
from ..runtime.scratch import array_file, read_array
from ..sources.columns.kinds import FEATURELESS, is_kind_block
from ..sources.source import FeatureChunk, FeaturePart
from .change import Change
from .given_features import GivenPart, Piece
from .nodes import MergedIndex
from .novelty import SavedTally, Tally

SAME = 1e-6  # of a value: less is rounding, as when a unit row is put together again from some of its columns


class StagedGiven(StagedPart):
    """`changed` and the norms are arrays in a file of their own, with a row for each node that was read."""

    notes: str
    rows: int
    tally: SavedTally


@dataclass(frozen=True)
class OldRows:
    """The store's scaled features. `norms` has each row's length in each l2 block."""

    store: FeatureStore
    norms: np.ndarray

    @classmethod
    def of(cls, store: FeatureStore) -> "OldRows":
        norms = np.empty((len(store), 0), np.float32)
        if Transforms.from_json(store.manifest.transforms).normalised:
            norms = store.column("row_norms").flatten().to_numpy().reshape(len(store), -1)
        return cls(store.view(None), norms)


class _Scaling:
    """Scales one part. With no `old` rows it is of a whole export: nothing is kept, and only new nodes are measured."""

    def __init__(self, part: GivenPart, transforms: Transforms, dtype: str, old: OldRows | None) -> None:
        self.part = part
        self.transforms = transforms
        self.dtype = dtype
        self.old = old
        self.tally = Tally(transforms)
        self.norm_columns = [column for column, place in enumerate(transforms.normalised) if place in part.places]
        self.positions: list[np.ndarray] = [np.empty(0, np.int32)]
        self.is_fresh: list[np.ndarray] = [np.empty(0, bool)]
        self.norms: list[np.ndarray] = [np.empty((0, len(self.norm_columns)), np.float32)]

    def _stored(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whole rows and their norms. They are zeros and ones for a new node."""
        x = np.zeros((len(rows), self.transforms.width if self.old else 0), np.float32)
        norms = np.ones((len(rows), len(self.transforms.normalised)), np.float32)
        if self.old:
            x[rows >= 0] = self.old.store.read("x", rows[rows >= 0])
            norms[rows >= 0] = self.old.norms[rows[rows >= 0]]
        return x, norms

    def _scaled(self, place: int, raw: np.ndarray, x: np.ndarray, norms: np.ndarray) -> np.ndarray:
        """One block. Columns that are not given come from `x`. It writes the block's new `norms`."""
        scaler = self.transforms.scalers[place]
        given = self.part.given[place - self.part.places.start]
        with np.errstate(over="ignore", invalid="ignore"):
            values = scaler.standardise(raw.astype(scaler.dtype))
            scaler.bound(values)
            values = values.astype(np.float32, copy=False)
        own_norms = norms[:, self.transforms.normalised.index(place)] if scaler.block.scale == "l2" else None
        if not given.all():
            kept = x[:, self.transforms.spans[place]]
            if own_norms is not None:
                kept = np.where(scaler.in_unit_row, kept * own_norms[:, None], kept)
            values = np.where(given, values, kept)
        if own_norms is not None:
            own_norms[:] = scaler.norms(values)
            scaler.divide(values, own_norms)
        if self.dtype == "float32":
            return values
        with np.errstate(over="ignore"):  # every set is diffused from x as it is stored, whenever it is made
            return values.astype(self.dtype).astype(np.float32)

    def _keeps_kind(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The stored nodes of another kind than the file's. A file with no features says nothing of those."""
        if not (self.old and self.part.kind):
            return np.zeros(len(rows), bool)
        block, span = next(
            pair for pair in zip(self.transforms.blocks, self.transforms.spans) if is_kind_block(pair[0])
        )
        kinds = x[:, span].argmax(axis=1)
        differs = (rows >= 0) & (kinds != block.vocabulary.index(self.part.kind))
        if differs.any() and self.part.kind != FEATURELESS:
            at = int(differs.argmax())
            raise InputError(
                f"{self.part.origin} has the columns of one kind of node ({self.part.kind}), and the stored node "
                f"{self.old.store.ids[int(rows[at])].as_py()!r} is of another ({block.vocabulary[kinds[at]]}). "
                "Give it with the columns of its kind, or remove it first."
            )
        return differs

    def _piece(self, piece: Piece, index: MergedIndex) -> list[np.ndarray]:
        rows = index.old_rows[piece.positions]
        x, old_norms = self._stored(rows)
        norms = old_norms.copy()
        own_spans = [self.transforms.spans[place] for place in self.part.places]
        blocks = [
            x[:, span] if raw is None else self._scaled(place, raw, x, norms)
            for place, span, raw in zip(self.part.places, own_spans, piece.values)
        ]
        is_fresh = rows < 0
        if self.old:
            pairs = [(norms, old_norms), *((values, x[:, span]) for values, span in zip(blocks, own_spans))]
            is_same = np.logical_and.reduce([np.isclose(*pair, rtol=SAME, atol=0).all(axis=1) for pair in pairs])
            is_kept = (is_same & (rows >= 0)) | self._keeps_kind(x, rows)
            for new, old in pairs:
                new[is_kept] = old[is_kept]
            is_fresh = ~is_kept
        if is_fresh.any():
            self.tally.add(self.part, piece, blocks, is_fresh)
        self.positions.append(piece.positions.astype(np.int32))
        self.is_fresh.append(is_fresh)
        self.norms.append(norms[:, self.norm_columns])
        return blocks

    def chunks(self, index: object) -> Iterator[FeatureChunk]:
        assert isinstance(index, MergedIndex)
        for piece in self.part.read(index):
            yield piece.positions, self._piece(piece, index)


def _as_part(
    transforms: Transforms, places: range, origin: str, read: Callable[[object], Iterator[FeatureChunk]]
) -> FeaturePart:
    widths = [transforms.blocks[place].width for place in places]
    return FeaturePart(origin, read, widths, transforms.spans[places[0]].start)


def _stage_given(
    work: Location,
    name: str,
    part: GivenPart,
    transforms: Transforms,
    dtype: str,
    old: OldRows | None,
    index: MergedIndex,
    row_of: np.ndarray,
    staging: Staging,
) -> StagedGiven:
    scaling = _Scaling(part, transforms, dtype, old)
    staged = stage_part(
        work, name, _as_part(transforms, part.places, part.origin, scaling.chunks), index, row_of, staging
    )
    positions = np.concatenate(scaling.positions)
    with array_file(work, f"{name}-notes") as file:
        for arrays in ([positions], scaling.norms, scaling.is_fresh):
            file.append(np.concatenate(arrays))
        tally = scaling.tally.save(file)
    files = staged["files"] | file.files
    return StagedGiven(files=files, layouts=staged["layouts"], notes=file.name, rows=len(positions), tally=tally)


def _kept_chunks(
    store: FeatureStore, columns: Sequence[slice], start: int, positions: np.ndarray, index: object
) -> Iterator[FeatureChunk]:
    """`positions` has the node of each of the store's rows from `start`, or -1 where the row is not wanted."""
    for rows, x in stored_rows(store, start, start + len(positions), None):
        own = positions[rows - start]
        x = x[own >= 0]
        if len(x):
            yield own[own >= 0], [take_columns(x, span) for span in columns]


@dataclass(frozen=True)
class Findings:
    """What reading the given features showed."""

    is_fresh: np.ndarray  # for each node: it is new, or its features changed
    norms: np.ndarray  # for each node
    tally: Tally


class MergedFeatures:
    """The features of a job that follows `store`."""

    def __init__(self, job: Job, store: FeatureStore, change: Change) -> None:
        self.job = job
        self.store = store
        self.change = change
        self.transforms = Transforms.from_json(store.manifest.transforms)
        self.staging = Staging(panel_width=job.plan.width, keeps_sparse=bool(job.basis))

    @cached_property
    def _old(self) -> OldRows | None:
        return None if self.change.is_whole else OldRows.of(self.store)

    @cached_property
    def _row_of(self) -> np.ndarray:
        return self.job.runner.share(self.job.row_of())

    def _given(self) -> list[StagedGiven]:
        job = self.job
        keys = [f"staged/w{job.plan.width}-given-{place}" for place in range(len(self.change.features))]
        if not job.ledger.finished(keys):
            share = job.runner.share
            scaling = share(self.transforms), job.options.dtype, share(self._old)
            rest = *scaling, share(self.change.index), self._row_of, self.staging
            calls = [partial(_stage_given, job.work, key, part, *rest) for key, part in zip(keys, self.change.features)]
            job.ledger.run("Reading", keys, calls, job.plan.task_needs)
        return job.ledger.results(keys, StagedGiven)

    def _kept(self) -> list[StagedPart]:
        job = self.job
        keys = []
        calls = []
        bounds = np.cumsum([0, *self.store.manifest.shard_rows]).tolist()
        for group in [] if self.change.is_whole else self.change.groups:
            positions = self.change.index.positions
            positions = np.where(self.change.is_given(group)[positions], -1, positions)
            columns = [self.transforms.spans[place] for place in group]
            for start, stop in pairwise(bounds):
                read = partial(_kept_chunks, self.store.view(None), columns, start, positions[start:stop])
                part = _as_part(self.transforms, group, "x", read)
                keys.append(f"staged/w{job.plan.width}-kept-{group.start}-{start}")
                calls.append(partial(stage_part, job.work, keys[-1], part, None, self._row_of, self.staging))
        return job.ledger.run("Reading the store", keys, calls, job.plan.task_needs)

    def stage(self) -> Staged:
        unscaled = Transforms([Block(kind="matrix", width=block.width) for block in self.transforms.blocks])
        return Staged(self.job.work, layouts_of([*self._given(), *self._kept()]), unscaled, self.job.plan.width)

    @cached_property
    def findings(self) -> Findings:
        index = self.change.index
        normalised = self.transforms.normalised
        norms = self._old.norms[index.old_rows] if self._old else np.ones((len(index), len(normalised)), np.float32)
        is_fresh = index.is_new
        tally = Tally(self.transforms)
        for part, staged in zip(self.change.features, self._given()):
            count = staged["rows"]
            columns = [column for column, place in enumerate(normalised) if place in part.places]
            with (self.job.work / staged["notes"]).open() as file:
                positions = read_array(file, 0, count, np.int32)
                own = read_array(file, positions.nbytes, (count, len(columns)), np.float32)
                is_fresh[positions] |= read_array(file, positions.nbytes + own.nbytes, count, bool)
                tally.add_saved(file, staged["tally"])
            norms[np.ix_(positions, columns)] = own
        return Findings(is_fresh, norms, tally)
