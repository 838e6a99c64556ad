"""What one run of `preprocess` was asked to do, and what its five steps share."""

from dataclasses import dataclass

import numpy as np

from ...storage.labels import Labels
from ...storage.location import Location
from ...storage.manifest import Manifest
from ...storage.transaction import Transaction
from ..options import Preprocessing
from ..runtime.resume import Ledger
from ..runtime.runner import Runner
from ..runtime.watching import Watch
from ..sources.source import Source
from .budget import Plan
from .inputs import Input
from .rows import RowLayout
from .size import Size


@dataclass(frozen=True)
class Repair:
    """A finished store of the same input and options, and the files of its damaged shards."""

    manifest: Manifest
    damaged: list[str]


@dataclass(frozen=True, kw_only=True)
class Request:
    """A store to build, before its input has been opened."""

    given: Input
    watch: Watch  # over the input's files, since before they were fingerprinted
    options: Preprocessing
    fingerprint: str
    gpu: bool
    runner: Runner
    transaction: Transaction
    work: Location
    repair: Repair | None


@dataclass(frozen=True, kw_only=True)
class Job:
    """An opened source, with its nodes put in store order and a plan that fits the budget."""

    source: Source
    options: Preprocessing
    fingerprint: str
    gpu: bool
    plan: Plan
    ledger: Ledger
    order: np.ndarray  # the source's position of each store row
    rows: RowLayout
    labels: Labels  # in store order

    @property
    def runner(self) -> Runner:
        return self.ledger.runner

    @property
    def work(self) -> Location:
        return self.ledger.work


def open_source(given: Input, options: Preprocessing, runner: Runner, scratch: Location | None) -> Source:
    source = given.read(runner, scratch)
    if not source.has_several_splits:
        options.refuse(["split_index"], f"to {source.name}, which has no choice of splits (see --seed)")
    return source


def size_of(source: Source, options: Preprocessing) -> Size:
    sets = 2  # x and x_aug
    if options.keep_hops:
        sets += options.max_k if options.k is None else options.k
    held = 2 * (source.ids.nbytes + source.labels.values.nbytes)  # in the source's order, and in the store's
    if source.index:
        held += source.index.nbytes
    return Size(
        nodes=len(source.ids),
        edges=sum(part.count for part in source.edges),
        features=source.width,
        depth=options.max_k,
        directed=options.directed,
        weighted=source.weighted,
        held=held,
        stored=sets / 2 if options.dtype == "float16" else sets,
        sets=sets,
    )
