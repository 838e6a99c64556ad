"""What one run of `preprocess` was asked to do, and what its five steps share."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...storage.labels import Labels
from ...storage.location import Location
from ...storage.manifest import Manifest
from ...storage.transaction import Transaction
from ..neighbours.columns import HOP_COMPONENTS, FeatureColumns, LabelColumns
from ..neighbours.label_codes import code_width
from ..options import Preprocessing
from ..runtime.resume import Ledger
from ..runtime.runner import Runner
from ..runtime.watching import Watch
from ..sources.edge_types import MOST_GROUPS
from ..sources.source import Source
from .budget import Plan
from .inputs import Input
from .rank import expected_width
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
    basis: str | None = None  # of a narrow store: the checksum of the basis in which it is diffused

    @property
    def runner(self) -> Runner:
        return self.ledger.runner

    @property
    def work(self) -> Location:
        return self.ledger.work

    def row_of(self) -> np.ndarray:
        """The store row of each of the source's nodes."""
        rows = np.empty_like(self.order)
        rows[self.order] = np.arange(len(self.order), dtype=np.int32)
        return rows


def open_source(given: Input, options: Preprocessing, runner: Runner, scratch: Location | None) -> Source:
    source = given.read(runner, scratch)
    if not source.has_several_splits:
        options.refuse(["split_index"], f"to {source.name}, which has no choice of splits (see --seed)")
    return source


def wants_neighbours(source: Source, options: Preprocessing) -> bool:
    """Only a benchmark has a published metric."""
    by_default = source.metric is None and options.setting != "cold-start"
    return by_default if options.neighbours is None else options.neighbours


def _neighbour_values(source: Source, options: Preprocessing) -> tuple[int, int]:
    """At most, for each node: in the neighbour sets, and on the disk beside them while they are made."""
    if not wants_neighbours(source, options):
        return 0, 0
    components = tuple(min(count, source.width) for count in HOP_COMPONENTS)
    types = MOST_GROUPS if source.typed else 0
    features = FeatureColumns(
        components=components, directed=options.directed, weighted=source.weighted, types=types
    ).width
    codes = code_width({"classes": source.labels.classes or [None]})
    labels = LabelColumns(code_width=codes, directed=options.directed, types=types).width
    copies = 1 if (options.setting or source.setting) == "transductive" else 2
    return copies * features + 2 * labels, 2 * features + 2 * labels


def neighbour_dtype(config: Mapping[str, object], is_narrow: bool) -> str:
    """They would be most of a narrow store, and its components lose far more than float16 does. Scaled values fit."""
    return "float16" if is_narrow and config["scale"] != "none" else str(config["dtype"])


def size_of(source: Source, options: Preprocessing, width: int | None = None) -> Size:
    """`width` is that of the diffused sets, if it is known. A sparse x is counted as one more of those."""
    width = width or expected_width(source, options)
    sets = 2  # x and x_aug
    if options.keep_hops:
        sets += options.max_k if options.k is None else options.k
    held = 2 * (source.ids.nbytes + source.labels.values.nbytes)  # in the source's order, and in the store's
    if source.index:
        held += source.index.nbytes
    bytes_a_value = np.dtype(neighbour_dtype(options.as_dict(), width < source.width)).itemsize
    kept, passing = _neighbour_values(source, options)
    return Size(
        nodes=len(source.ids),
        edges=sum(part.count for part in source.edges),
        features=width,
        depth=options.max_k,
        directed=options.directed,
        weighted=source.weighted,
        typed=source.typed,
        held=held,
        stored=sets / 2 if options.dtype == "float16" else sets,
        sets=sets,
        passes=3 if (options.setting or source.setting) == "inductive" else 1,  # one for each section
        neighbour_bytes=bytes_a_value * kept * len(source.ids) + (4 * held if kept else 0),
        neighbour_scratch=4 * passing * len(source.ids),
    )
