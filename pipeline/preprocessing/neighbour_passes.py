"""Making neighbour sets that share a graph: one pass for all their hops, and one more for each relation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from ...storage.location import Location
from ...storage.records import SetDetails
from ..diffusion.weights import Output
from ..graph.arrivals import Arrivals
from ..graph.edges import Edges
from ..graph.preparing import Preparation
from ..neighbours.columns import (
    DECAY,
    DEEP_HOPS,
    Degree,
    FeatureColumns,
    LabelColumns,
    Relation,
    count_column,
    degree_columns,
    width_of,
)
from ..runtime.resume import Ledger, WrittenShard
from ..sources.source import chunk_rows
from .budget import Plan
from .passes import Diffuser
from .planning import plan_on
from .principal_components import ShardFile
from .rows import RowLayout
from .signals import NO_FOLD, FeatureSignal, LabelSignal, SavedSignal, Signal, StagedSignals, join_folds
from .size import Size
from .tasks import Diffusion, Panels, write_rows

FOLDER = "neighbour-passes"


@dataclass(frozen=True, kw_only=True)
class Ground:
    """What neighbour sets are made from: a finished store, or one that is about to be committed."""

    fingerprint: str
    rows: RowLayout
    x: list[ShardFile]
    features: int
    edges: Edges
    dtype: str
    gpu: bool


@dataclass(frozen=True, kw_only=True)
class NeighbourSet:
    """One set to make. With no `labels`, it has the hops of the features."""

    name: str
    details: SetDetails
    stamp: str  # the fingerprint in the names of its shards
    columns: FeatureColumns | LabelColumns
    starts: tuple[int, ...]  # of the later arrivals in its graph
    labels: LabelSignal | None = None


@dataclass(frozen=True)
class Piece:
    """Some adjacent columns of a set, as passes left them: for each shard, the panels that have its rows."""

    panels: Sequence[Panels]
    is_folded: bool = False
    leaves_own_fold_out: bool = False

    def of_shard(self, index: int) -> "Piece":
        return replace(self, panels=[self.panels[index]])

    def read(self, start: int, stop: int, folds: np.ndarray) -> np.ndarray:
        values = self.panels[0].read(start, stop)
        if not self.is_folded:
            return values
        return join_folds(values, folds if self.leaves_own_fold_out else np.full_like(folds, NO_FOLD))


@dataclass(frozen=True)
class ShardShape:
    width: int
    group_rows: int
    dtype: str


def _write_shard(
    work: Location, file: str, pieces: Sequence[Piece], start: int, ids: pa.Array, folds: np.ndarray, shape: ShardShape
) -> WrittenShard:
    values = np.empty((len(ids), shape.width), np.float32)
    step = chunk_rows(max(len(piece.panels[0].columns) for piece in pieces))
    for first in range(0, len(ids), step):
        last = min(first + step, len(ids))
        values[first:last] = np.hstack([piece.read(start + first, start + last, folds[first:last]) for piece in pieces])
    return write_rows(work, file, ids, values, shape.group_rows, shape.dtype)


def _side_by_side(signals: Sequence[Signal]) -> list[range]:
    """Each one's columns in a pass."""
    return [range(*bounds) for bounds in pairwise(accumulate((signal.width for signal in signals), initial=0))]


def _outputs(wanted: NeighbourSet, own: range) -> list[Output]:
    """A set's hops, and for the features then their deep sum. `own` are the columns of its signal."""
    columns = wanted.columns
    if isinstance(columns, LabelColumns):
        return [Output(f"{wanted.name}-{depth}", depth, is_hop=True, columns=own) for depth in (1, 2)]
    hops = [
        Output(f"{wanted.name}-{depth}", depth, is_hop=depth > 0, columns=own[: width_of(span)])
        for depth, span in enumerate(columns.hops)
    ]
    return [*hops, Output(f"{wanted.name}-deep", DEEP_HOPS, columns=own[columns.degree_width :])]


def _typed_outputs(wanted: NeighbourSet, own: range) -> list[Output]:
    """A relation's first hop. In the features, the count before it is the node's own."""
    if wanted.labels:
        return [Output(wanted.name, 1, is_hop=True, columns=own)]
    return [Output(f"{wanted.name}-count", 0, columns=own[:1]), Output(wanted.name, 1, is_hop=True, columns=own[1:])]


class NeighbourPasses:
    """`sets` all have the same `starts`. `key` names them, since another choice of sets has other columns."""

    def __init__(
        self, ground: Ground, ledger: Ledger, components: ShardFile, sets: Sequence[NeighbourSet], key: str
    ) -> None:
        self.ground = ground
        self.ledger = ledger
        self.components = components
        self.sets = sets
        self.folder = f"{FOLDER}/{key}"
        self.both_ways = replace(ground.edges, directed=False)
        self.starts = sets[0].starts

    def _plan(self, edges: Edges, width: int, depth: int, copies: int, ledger: Ledger | None = None) -> Plan:
        size = Size(
            nodes=edges.nodes,
            edges=edges.count,
            features=width,
            depth=depth,
            directed=edges.directed,
            weighted=edges.weighted,
            held=2 * self.ground.rows.ids.nbytes,
            stored=copies,
            sets=copies,
        )
        return plan_on(self.ledger.runner, size, self.ground.gpu, ledger)

    def _degree(self, edges: Edges, transposed: bool = False) -> Degree:
        plan = self._plan(edges, 1, 0, 0).operator(
            edges.count, "row", False, self.ledger.work / self.folder / "degrees"
        )
        entries = Arrivals(edges, edges.nodes, transposed=transposed, starts=self.starts)
        found = Preparation(self.ledger.runner, entries, plan).inward()
        self.ledger.discard(f"{self.folder}/degrees")
        return Degree(found.counts, found.totals)

    def _signal(self, wanted: NeighbourSet) -> FeatureSignal | LabelSignal:
        if wanted.labels:
            return wanted.labels
        edges = self.ground.edges
        incoming = self._degree(edges) if edges.directed else None
        degrees = degree_columns(self._degree(self.both_ways), incoming, edges.weighted)
        return FeatureSignal(degrees, self.ground.x, self.components, wanted.details["widths"][0])

    def _diffuse(
        self,
        name: str,
        edges: Edges,
        signals: Sequence[Signal],
        outputs: Sequence[Output],
        hearing: range | None = None,
        transposed: bool = False,
    ) -> dict[str, Panels]:
        """One pass over the signals, side by side. Returns each output's panels by its name."""
        width = sum(signal.width for signal in signals)
        deepest = max(output.depth for output in outputs)
        saved = sum(len(output.columns or ()) for output in outputs)
        ledger = Ledger(self.ledger.runner, self.ledger.work / self.folder / name, self.ledger.store)
        plan = self._plan(edges, width, deepest, math.ceil(saved / width), ledger)
        plan.check(ledger.store, already=sum(file.size() for file in ledger.work.files()))
        diffuser = Diffuser(
            ledger=ledger,
            plan=plan,
            rows=replace(self.ground.rows, setting="transductive"),  # one pass, since the entries keep the order
            features=StagedSignals(signals, self.ground.rows.shard_bounds, self.ground.features, ledger, plan),
            edges=edges,
            normalisation="row",
            self_loops=False,
            gpu=self.ground.gpu,
            entries=partial(Arrivals, transposed=transposed, starts=self.starts, hearing=hearing),
        )
        panels = diffuser.panels(Diffusion(gains=[DECAY**depth for depth in range(deepest + 1)], outputs=outputs))
        for folder in ("staged", "graph"):
            ledger.discard(folder)
        return {output.name: sections[0] for output, sections in panels.items()}

    def _everywhere(self, panels: Panels) -> list[Panels]:
        return [panels] * len(self.ground.rows.shard_rows)

    def _deep_sums(self, components: Panels, of_first_group: Panels) -> list[Panels]:
        """For each shard. Those of later arrivals start from the finished sums of the earlier, as a new node's do."""
        rows = self.ground.rows
        found = self._everywhere(of_first_group)
        output = Output("deep", DEEP_HOPS, columns=range(len(components.columns)))
        for start, stop in pairwise(sorted({*self.starts, rows.nodes})):
            is_earlier = [first < start for first, _ in rows.shard_bounds]
            signal = SavedSignal([own if earlier else components for own, earlier in zip(found, is_earlier)])
            panels = self._diffuse(f"deep-{start}", self.both_ways, [signal], [output], range(start, stop))["deep"]
            found = [own if earlier else panels for own, earlier in zip(found, is_earlier)]
        return found

    def _both_ways(self, signals: Sequence[FeatureSignal | LabelSignal]) -> list[list[Piece]]:
        each = [_outputs(wanted, own) for wanted, own in zip(self.sets, _side_by_side(signals))]
        panels = self._diffuse("both-ways", self.both_ways, signals, [output for own in each for output in own])
        pieces = []
        for wanted, outputs in zip(self.sets, each):
            own = [panels[output.name] for output in outputs]
            if wanted.labels:
                near, far = map(self._everywhere, own)
                pieces.append([Piece(near, is_folded=True), Piece(far, is_folded=True, leaves_own_fold_out=True)])
            else:
                *hops, deep = own
                deep_sums = self._deep_sums(replace(hops[0], columns=deep.columns), deep)
                pieces.append([*(Piece(self._everywhere(hop)) for hop in hops), Piece(deep_sums)])
        return pieces

    def _incoming(self, signals: Sequence[FeatureSignal | LabelSignal]) -> list[Piece]:
        narrow = [signal.for_one_hop() for signal in signals]
        outputs = [Output(one.name, 1, is_hop=True, columns=own) for one, own in zip(self.sets, _side_by_side(narrow))]
        panels = self._diffuse("incoming", self.ground.edges, narrow, outputs)
        return [Piece(self._everywhere(panels[wanted.name])) for wanted in self.sets]

    def _typed(self, relation: Relation, signals: Sequence[FeatureSignal | LabelSignal]) -> list[list[Piece]]:
        edges = replace(self.ground.edges, of_type=relation.type)
        transposed = relation.is_incoming is False
        narrow: list[Signal] = []
        for wanted, signal in zip(self.sets, signals):
            if isinstance(signal, LabelSignal):
                assert isinstance(wanted.columns, LabelColumns)
                narrow.append(replace(signal.for_one_hop(), code_width=wanted.columns.typed_code_width))
            else:
                assert isinstance(wanted.columns, FeatureColumns)
                counts = count_column(self._degree(edges, transposed))
                narrow.append(replace(signal, degrees=counts, count=wanted.columns.typed_components))
        each = [_typed_outputs(wanted, own) for wanted, own in zip(self.sets, _side_by_side(narrow))]
        name = f"type-{relation.type}-{relation.is_incoming}"
        panels = self._diffuse(name, edges, narrow, [output for own in each for output in own], transposed=transposed)
        return [[Piece(self._everywhere(panels[output.name])) for output in own] for own in each]

    def _write(self, wanted: NeighbourSet, pieces: Sequence[Piece]) -> None:
        rows = self.ground.rows
        shape = ShardShape(wanted.columns.width, rows.group_rows, self.ground.dtype)
        folds = wanted.labels.folds if wanted.labels else np.full(rows.nodes, NO_FOLD, np.int8)
        files = rows.shard_files(wanted.name, wanted.stamp)
        calls = []
        for index, (file, ids, (start, stop)) in enumerate(zip(files, rows.shard_ids, rows.shard_bounds)):
            own = [piece.of_shard(index) for piece in pieces]
            calls.append(partial(_write_shard, self.ledger.work, file, own, start, ids, folds[start:stop], shape))
        # Shards are sized for x, so those of a wider set are larger.
        needs = self._plan(self.both_ways, shape.width, 0, 0).holding(4 * shape.width * max(rows.shard_rows))
        self.ledger.run(f"Writing {wanted.name}", files, calls, needs)

    def run(self) -> None:
        """Leave each set's shards in the ledger."""
        signals = [self._signal(wanted) for wanted in self.sets]
        pieces = self._both_ways(signals)
        if self.ground.edges.directed:
            pieces = [[*own, piece] for own, piece in zip(pieces, self._incoming(signals))]
        for relation in self.sets[0].columns.relations:
            pieces = [own + typed for own, typed in zip(pieces, self._typed(relation, signals))]
        for wanted, own in zip(self.sets, pieces):
            self._write(wanted, own)
        self.ledger.discard(FOLDER)
