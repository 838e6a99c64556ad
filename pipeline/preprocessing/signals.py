"""The columns that the neighbour sets are hops of, and laying them out for a pass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...storage.location import Location
from ..neighbours.columns import INCOMING_COMPONENTS
from ..neighbours.components import Components
from ..neighbours.label_codes import LabelCodes, narrowed
from ..nodes.transforms import Block, Transforms
from ..runtime.resume import Ledger
from ..sources.source import FeaturePart, chunk_rows
from .budget import Plan
from .column_panels import StagedPart, Staging, layouts_of, stage_part
from .folds import FOLDS, NO_FOLD
from .principal_components import ShardFile, read_x
from .staged import Staged
from .tasks import Panels


@dataclass(frozen=True)
class FeatureSignal:
    """The columns of the degree, and then `count` components."""

    degrees: np.ndarray
    x: Sequence[ShardFile]
    components: ShardFile
    count: int

    @property
    def width(self) -> int:
        return self.degrees.shape[1] + self.count

    def for_incoming(self) -> "FeatureSignal":
        return replace(self, count=min(self.count, INCOMING_COMPONENTS))

    def of_shard(self, index: int, start: int, stop: int) -> "FeatureSignal":
        return replace(self, degrees=self.degrees[start:stop], x=[self.x[index]])

    def reader(self) -> Callable[[np.ndarray], np.ndarray]:
        if not self.count:
            return self.degrees.__getitem__
        components = Components.read(*self.components)
        x = read_x(self.x[0], len(components.mean))
        # In float64, so that the number of threads changes no stored value.
        components = Components(components.mean.astype(float), components.basis[:, : self.count].astype(float))
        return lambda rows: np.hstack([self.degrees[rows], components.project(x[rows])])


@dataclass(frozen=True)
class LabelSignal:
    """The codes of the labels, for one hop. `folds` has each node's, or `NO_FOLD` where its label is not to be used."""

    codes: LabelCodes
    folds: np.ndarray
    width: int  # less than the codes' own where they are to be narrowed

    def of_shard(self, index: int, start: int, stop: int) -> "LabelSignal":
        codes = replace(self.codes, labels=self.codes.labels.take(np.arange(start, stop)))
        return replace(self, codes=codes, folds=self.folds[start:stop])

    def _read(self, rows: np.ndarray) -> np.ndarray:
        values = np.zeros((len(rows), self.width), np.float32)
        used = np.flatnonzero(self.folds[rows] != NO_FOLD)
        values[used] = narrowed(self.codes.of(rows[used]), self.width)
        return values

    def reader(self) -> Callable[[np.ndarray], np.ndarray]:
        return self._read


Signal = FeatureSignal | LabelSignal


@dataclass(frozen=True)
class FoldedLabels:
    """The codes with a column for each fold, as the features of a pass. Mostly zeros, they are made as they load."""

    work: Location
    signal: LabelSignal

    @classmethod
    def for_pass(cls, signal: LabelSignal, ledger: Ledger, plan: Plan) -> "FoldedLabels":
        return cls(ledger.work, signal)

    @property
    def width(self) -> int:
        return FOLDS * self.signal.width

    def stage(self) -> "FoldedLabels":
        return self

    def load(self, first: int, panel: np.ndarray, place_of: np.ndarray) -> None:
        panel[:] = 0
        by_fold = panel.reshape(len(panel), -1, FOLDS)
        own = slice(first // FOLDS, first // FOLDS + by_fold.shape[1])
        used = np.flatnonzero(self.signal.folds != NO_FOLD)
        step = chunk_rows(self.signal.width)
        for rows in np.split(used, range(step, len(used), step)):
            codes = self.signal.codes.of(rows)[:, own]
            by_fold[place_of[rows], : codes.shape[1], self.signal.folds[rows]] = codes


@dataclass(frozen=True)
class SavedColumns:
    """What earlier passes left, as the features of another. `runs` are the panels of each run of rows, in order."""

    work: Location
    runs: Sequence[tuple[range, Panels]]

    @classmethod
    def for_pass(cls, runs: Sequence[tuple[range, Panels]], ledger: Ledger, plan: Plan) -> "SavedColumns":
        return cls(ledger.work, runs)

    @property
    def width(self) -> int:
        return len(self.runs[0][1].columns)

    def stage(self) -> "SavedColumns":
        return self

    def load(self, first: int, panel: np.ndarray, place_of: np.ndarray) -> None:
        panel[:, self.width - first :] = 0
        for rows, panels in self.runs:
            own = replace(panels, columns=panels.columns[first : first + panel.shape[1]])
            step = chunk_rows(max(panels.width, panel.shape[1]))
            for start in rows[::step]:
                stop = min(start + step, rows.stop)
                panel[place_of[start:stop], : len(own.columns)] = own.read(start, stop)


def _chunks(
    signals: Sequence[Signal], start: int, stop: int, step: int, index: object
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    readers = [signal.reader() for signal in signals]
    for rows in np.split(np.arange(stop - start), range(step, stop - start, step)):
        yield start + rows, np.hstack([read(rows) for read in readers])


@dataclass(frozen=True)
class StagedSignals:
    """Signals side by side, as the features of a pass. `x_width` is that of the rows that they are made from."""

    signals: Sequence[Signal]
    shard_bounds: Sequence[tuple[int, int]]
    x_width: int
    ledger: Ledger
    plan: Plan

    def stage(self) -> Staged:
        ledger = self.ledger
        width = self.plan.size.features
        keys = [f"staged/w{self.plan.width}-{start}" for start, _ in self.shard_bounds]
        if not ledger.finished(keys):
            row_of = ledger.runner.share(np.arange(self.plan.size.nodes, dtype=np.int32))
            staging = Staging(panel_width=self.plan.width)
            step = chunk_rows(2 * max(width, self.x_width))  # projecting takes float64
            calls = []
            for index, (key, (start, stop)) in enumerate(zip(keys, self.shard_bounds)):
                own = [signal.of_shard(index, start, stop) for signal in self.signals]
                part = FeaturePart("x", partial(_chunks, own, start, stop, step), [width])
                calls.append(partial(stage_part, ledger.work, key, part, None, row_of, staging))
            ledger.run("Reading for the neighbour sets", keys, calls, self.plan.task_needs)
        layouts = layouts_of(ledger.results(keys, StagedPart))
        return Staged(ledger.work, layouts, Transforms([Block(kind="matrix", width=width)]), self.plan.width)
