"""The columns that the neighbour sets are hops of, and laying them out for a pass.

A node's own label would come back to it at hop 2. So labelled nodes are dealt into folds, each fold's labels are
diffused in columns of their own, and a node's hop 2 is put together from the other folds.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..neighbours.columns import INCOMING_COMPONENTS
from ..neighbours.components import Components
from ..neighbours.label_codes import LabelCodes, narrowed
from ..nodes.transforms import Block, Transforms
from ..runtime.resume import Ledger
from ..sources.source import FeaturePart, chunk_rows
from .budget import Plan
from .column_panels import Staged, StagedPart, Staging, layouts_of, stage_part
from .principal_components import ShardFile, read_x
from .tasks import Panels

FOLDS = 8
NO_FOLD = -1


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

    def for_one_hop(self) -> "FeatureSignal":
        return replace(self, count=min(self.count, INCOMING_COMPONENTS))

    def of_shard(self, index: int, start: int, stop: int) -> "FeatureSignal":
        return replace(self, degrees=self.degrees[start:stop], x=[self.x[index]])

    def reader(self) -> Callable[[np.ndarray], np.ndarray]:
        x = read_x(*self.x)
        components = Components.read(*self.components)
        # In float64, so that the number of threads changes no stored value.
        components = Components(components.mean.astype(float), components.basis[:, : self.count].astype(float))
        return lambda rows: np.hstack([self.degrees[rows], components.project(x[rows])])


@dataclass(frozen=True)
class LabelSignal:
    """`folds` has each node's, or `NO_FOLD` where its label is not to be used."""

    codes: LabelCodes
    folds: np.ndarray
    code_width: int  # less than the codes' own where they are to be narrowed
    fold_count: int = FOLDS

    @property
    def width(self) -> int:
        return self.fold_count * self.code_width

    def for_one_hop(self) -> "LabelSignal":
        """No label comes back so soon, so it needs no folds."""
        return replace(self, folds=np.minimum(self.folds, 0), fold_count=1)

    def of_shard(self, index: int, start: int, stop: int) -> "LabelSignal":
        codes = replace(self.codes, labels=self.codes.labels.take(np.arange(start, stop)))
        return replace(self, codes=codes, folds=self.folds[start:stop])

    def _read(self, rows: np.ndarray) -> np.ndarray:
        values = np.zeros((len(rows), self.fold_count, self.code_width), np.float32)
        used = np.flatnonzero(self.folds[rows] != NO_FOLD)
        values[used, self.folds[rows[used]]] = narrowed(self.codes.of(rows[used]), self.code_width)
        return values.reshape(len(rows), -1)

    def reader(self) -> Callable[[np.ndarray], np.ndarray]:
        return self._read


@dataclass(frozen=True)
class SavedSignal:
    """What earlier passes left: for each shard, the panels that have its rows."""

    panels: Sequence[Panels]
    start: int = 0

    @property
    def width(self) -> int:
        return len(self.panels[0].columns)

    def of_shard(self, index: int, start: int, stop: int) -> "SavedSignal":
        return SavedSignal([self.panels[index]], start)

    def reader(self) -> Callable[[np.ndarray], np.ndarray]:
        return lambda rows: self.panels[0].read(self.start + rows[0], self.start + rows[-1] + 1)


Signal = FeatureSignal | LabelSignal | SavedSignal


def join_folds(values: np.ndarray, own_folds: np.ndarray) -> np.ndarray:
    """Add up the folds' columns, but for each row's own fold, which is made up for by scaling the rest."""
    by_fold = values.reshape(len(values), FOLDS, -1)
    is_other = own_folds[:, None] != np.arange(FOLDS)
    # The own fold is never added: taking it away afterwards would leave its trace in the rounding.
    total = by_fold.sum(axis=1, where=is_other[:, :, None])
    return total * (FOLDS / is_other.sum(axis=1, keepdims=True)).astype(np.float32)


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
