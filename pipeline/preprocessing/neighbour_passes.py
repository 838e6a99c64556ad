"""Making neighbour sets that share a graph: one pass for the hops of each, and one more for each relation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from ...storage.location import Location
from ...storage.records import SetDetails
from ..diffusion.weights import Output
from ..graph.arrivals import Arrivals
from ..graph.edges import Edges
from ..graph.preparing import KeptOrder, Preparation
from ..neighbours.columns import (
    DECAY,
    DEEP_HOPS,
    LABEL_HOPS,
    Degree,
    FeatureColumns,
    LabelColumns,
    Relation,
    count_column,
    degree_columns,
    spans,
)
from ..runtime.resume import Ledger, WrittenShard
from ..sources.source import chunk_rows
from .budget import Plan
from .folds import FOLDS, Folding
from .passes import Diffuser, Features
from .planning import plan_on
from .principal_components import ShardFile
from .rows import RowLayout, Section
from .signals import FeatureSignal, FoldedLabels, LabelSignal, SavedColumns, Signal, StagedSignals
from .size import Size
from .tasks import Diffusion, Panels, write_rows

FOLDER = "neighbour-passes"
USUAL_PASSES = 4  # of the features and of the labels, with and without the hidden nodes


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
    order: KeptOrder = field(default_factory=KeptOrder)


@dataclass(frozen=True, kw_only=True)
class NeighbourSet:
    """One set to make. With no `labels`, it has the hops of the features."""

    name: str
    details: SetDetails
    stamp: str  # the fingerprint in the names of its shards
    columns: FeatureColumns | LabelColumns
    starts: tuple[int, ...]  # of the later arrivals in its graph
    labels: LabelSignal | None = None


# Some adjacent columns of a set, as passes left them: the panels of each run of rows. No shard spans two runs.
type Piece = Sequence[Panels]


@dataclass(frozen=True)
class ShardShape:
    width: int
    group_rows: int
    dtype: str


def _write_shard(
    work: Location, file: str, columns: Sequence[Panels], start: int, ids: pa.Array, shape: ShardShape
) -> WrittenShard:
    values = np.empty((len(ids), shape.width), np.float32)
    step = chunk_rows(max(panels.width for panels in columns))
    for panels, span in zip(columns, spans([len(panels.columns) for panels in columns])):
        for first in range(0, len(ids), step):
            panels.read_into(start + first, values[first : first + step, span])
    return write_rows(work, file, ids, values, shape.group_rows, shape.dtype)


def _side_by_side(signals: Sequence[Signal]) -> list[range]:
    """Each one's columns in a pass."""
    return [range(*bounds) for bounds in pairwise(accumulate((signal.width for signal in signals), initial=0))]


def _decaying(outputs: Sequence[Output]) -> Diffusion:
    deepest = max(output.depth for output in outputs)
    return Diffusion(gains=[DECAY**depth for depth in range(deepest + 1)], outputs=outputs)


def _hop_outputs(columns: FeatureColumns, components: range, degrees: range) -> list[Output]:
    """In the order of the set. The ranges are the columns of the pass."""
    outputs = []
    for depth, count in enumerate(columns.components):
        outputs.append(Output(f"degrees-{depth}", depth, is_hop=depth > 0, columns=degrees))
        outputs.append(Output(f"components-{depth}", depth, is_hop=depth > 0, columns=components[:count]))
    return outputs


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

    def _size(self, edges: Edges, width: int, depth: int = 0, copies: int = 0) -> Size:
        return Size(
            nodes=edges.nodes,
            edges=edges.count,
            features=width,
            depth=depth,
            directed=edges.directed,
            weighted=edges.weighted,
            held=2 * self.ground.rows.ids.nbytes,
            stored=copies,
            sets=copies,
            passes=USUAL_PASSES,
        )

    def _plan(self, edges: Edges, width: int) -> Plan:
        return plan_on(self.ledger.runner, self._size(edges, width), self.ground.gpu)

    def _degree(self, edges: Edges, transposed: bool = False) -> Degree:
        plan = self._plan(edges, 1).operator(edges.count, "row", False, self.ledger.work / self.folder / "degrees")
        entries = Arrivals(edges, edges.nodes, transposed=transposed, starts=self.starts)
        found = Preparation(self.ledger.runner, entries, plan).inward()
        self.ledger.discard(f"{self.folder}/degrees")
        return Degree(found.counts, found.totals)

    def _signal(self, wanted: NeighbourSet) -> Signal:
        if wanted.labels:
            return wanted.labels
        edges = self.ground.edges
        incoming = self._degree(edges) if edges.directed else None
        degrees = degree_columns(self._degree(self.both_ways), incoming, edges.weighted)
        return FeatureSignal(degrees, self.ground.x, self.components, wanted.details["widths"][0])

    def _pass(
        self,
        name: str,
        edges: Edges,
        width: int,
        features: Callable[[Ledger, Plan], Features],
        diffusion: Diffusion,
        hearing: range | None = None,
        transposed: bool = False,
    ) -> dict[str, Panels]:
        """Returns each output's panels by its name. With `hearing`, only those rows are diffused and saved."""
        saved = sum(len(output.columns or range(diffusion.saved(width))) for output in diffusion.outputs)
        ledger = Ledger(self.ledger.runner, self.ledger.work / self.folder / name, self.ledger.store)
        size = self._size(edges, width, diffusion.deepest, math.ceil(saved / width))
        if diffusion.folding:
            size = replace(size, least_width=FOLDS)
        plan = plan_on(ledger.runner, size, self.ground.gpu, ledger)
        plan.check(ledger.store, already=sum(file.size() for file in ledger.work.files()))
        rows = hearing or range(edges.nodes)
        diffuser = Diffuser(
            ledger=ledger,
            plan=plan,
            rows=self.ground.rows,
            section=Section(rows.start, rows.stop, edges.nodes),  # one is enough, since the entries keep the order
            features=features(ledger, plan),
            edges=edges,
            normalisation="row",
            self_loops=False,
            gpu=self.ground.gpu,
            order=self.ground.order,
            entries=partial(Arrivals, transposed=transposed, starts=self.starts, hearing=hearing),
        )
        panels = diffuser.panels(diffusion)
        for folder in ("staged", "graph"):
            ledger.discard(folder)
        return {output.name: sections[0] for output, sections in panels.items()}

    def _diffuse(
        self, name: str, edges: Edges, signals: Sequence[Signal], outputs: Sequence[Output], transposed: bool = False
    ) -> dict[str, Panels]:
        """One pass over the signals, side by side."""
        staged = partial(StagedSignals, signals, self.ground.rows.shard_bounds, self.ground.features)
        width = sum(signal.width for signal in signals)
        return self._pass(name, edges, width, staged, _decaying(outputs), transposed=transposed)

    def _deep_sums(self, components: Panels, of_first_group: Panels) -> Piece:
        """Those of later arrivals start from the finished sums of the earlier, as a new node's do."""
        nodes = self.ground.rows.nodes
        first, *later = [range(*bounds) for bounds in pairwise(sorted({0, *self.starts, nodes}))]
        finished = [(first, of_first_group)]
        width = len(components.columns)
        for rows in later:
            runs = [*finished, (range(rows.start, nodes), components)]
            diffusion = _decaying([Output("deep", DEEP_HOPS, columns=range(width))])
            panels = self._pass(
                f"deep-{rows.start}", self.both_ways, width, partial(SavedColumns.for_pass, runs), diffusion, rows
            )
            finished.append((rows, panels["deep"]))
        return [panels for _, panels in finished]

    def _feature_hops(self, wanted: NeighbourSet, signal: FeatureSignal) -> list[Piece]:
        """The degrees come last in the pass, so that a panel with nothing else stops after two hops."""
        assert isinstance(wanted.columns, FeatureColumns)
        apart = [replace(signal, degrees=signal.degrees[:, :0]), replace(signal, count=0)]
        components, degrees = _side_by_side(apart)
        hops = _hop_outputs(wanted.columns, components, degrees)
        panels = self._diffuse(
            "features", self.both_ways, apart, [*hops, Output("deep", DEEP_HOPS, columns=components)]
        )
        return [*([panels[hop.name]] for hop in hops), self._deep_sums(panels["components-0"], panels["deep"])]

    def _label_hops(self, wanted: NeighbourSet, signal: LabelSignal) -> list[Piece]:
        hops = [Output(f"hop-{depth}", depth, is_hop=True) for depth in range(1, LABEL_HOPS + 1)]
        diffusion = Diffusion(gains=[0.0] * (LABEL_HOPS + 1), outputs=hops, folding=Folding(signal.folds))
        folded = partial(FoldedLabels.for_pass, signal)
        panels = self._pass(f"labels-{wanted.name}", self.both_ways, FOLDS * signal.width, folded, diffusion)
        return [[panels[hop.name]] for hop in hops]

    def _both_ways(self, wanted: NeighbourSet, signal: Signal) -> list[Piece]:
        if isinstance(signal, LabelSignal):
            return self._label_hops(wanted, signal)
        return self._feature_hops(wanted, signal)

    def _incoming(self, signals: Sequence[Signal]) -> list[Piece]:
        narrow = [signal if isinstance(signal, LabelSignal) else signal.for_incoming() for signal in signals]
        outputs = [Output(one.name, 1, is_hop=True, columns=own) for one, own in zip(self.sets, _side_by_side(narrow))]
        panels = self._diffuse("incoming", self.ground.edges, narrow, outputs)
        return [[panels[wanted.name]] for wanted in self.sets]

    def _typed(self, relation: Relation, signals: Sequence[Signal]) -> list[list[Piece]]:
        edges = replace(self.ground.edges, of_type=relation.type)
        transposed = relation.is_incoming is False
        narrow: list[Signal] = []
        for wanted, signal in zip(self.sets, signals):
            if isinstance(signal, LabelSignal):
                assert isinstance(wanted.columns, LabelColumns)
                narrow.append(replace(signal, width=wanted.columns.typed_code_width))
            else:
                assert isinstance(wanted.columns, FeatureColumns)
                counts = count_column(self._degree(edges, transposed))
                narrow.append(replace(signal, degrees=counts, count=wanted.columns.typed_components))
        each = [_typed_outputs(wanted, own) for wanted, own in zip(self.sets, _side_by_side(narrow))]
        name = f"type-{relation.type}-{relation.is_incoming}"
        panels = self._diffuse(name, edges, narrow, [output for own in each for output in own], transposed=transposed)
        return [[[panels[output.name]] for output in own] for own in each]

    def _write(self, wanted: NeighbourSet, pieces: Sequence[Piece]) -> None:
        rows = self.ground.rows
        shape = ShardShape(wanted.columns.width, rows.group_rows, self.ground.dtype)
        files = rows.shard_files(wanted.name, wanted.stamp)
        calls = []
        for file, ids, (start, _) in zip(files, rows.shard_ids, rows.shard_bounds):
            own = [next(panels for panels in reversed(piece) if panels.start <= start) for piece in pieces]
            calls.append(partial(_write_shard, self.ledger.work, file, own, start, ids, shape))
        # Shards are sized for x, so those of a wider set are larger.
        needs = self._plan(self.both_ways, shape.width).writing(4 * shape.width * max(rows.shard_rows))
        self.ledger.run(f"Writing {wanted.name}", files, calls, needs)

    def run(self) -> None:
        """Leave each set's shards in the ledger."""
        signals = [self._signal(wanted) for wanted in self.sets]
        pieces = [self._both_ways(wanted, signal) for wanted, signal in zip(self.sets, signals)]
        if self.ground.edges.directed:
            pieces = [[*own, piece] for own, piece in zip(pieces, self._incoming(signals))]
        for relation in self.sets[0].columns.relations:
            pieces = [own + typed for own, typed in zip(pieces, self._typed(relation, signals))]
        for wanted, own in zip(self.sets, pieces):
            self._write(wanted, own)
        self.ledger.discard(FOLDER)
