"""New nodes' edges as Python lists: two ids, then any weight and type that the store's edges have."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

import numpy as np

from ....storage.errors import InputError
from ...options import Tables
from ..source import TypedChunk
from ..tables import cells
from ..tables.record_table import CellError, RecordChunk, RecordTable
from .edges import read_types, read_weights, remedy_for_unknown
from .known_nodes import KnownNodes, names_of

ENDS = ("source", "target")
ORIGIN = "The list of edges"
PLAIN = Tables()


def _error(row: int, column: str, problem: str) -> CellError:
    return CellError(f"{ORIGIN}, edge {row + 1:,}: {problem}", row, column, problem)


@dataclass(frozen=True)
class EdgeList:
    edges: Sequence[Sequence[object]]

    def _check_lengths(self, roles: Sequence[str]) -> None:
        fields = [*ENDS, *roles]
        if set(map(len, self.edges)) - {len(fields)}:
            row = next(row for row, edge in enumerate(self.edges) if len(edge) != len(fields))
            problem = f"it has {len(self.edges[row])} values, and this store's edges are [{', '.join(fields)}]."
            raise _error(row, "", f"{problem} Give one edge a row, so transpose an edge_index.")

    def _ends(self, nodes: KnownNodes, drops_unknown: bool) -> np.ndarray:
        names = names_of([end for edge in self.edges for end in edge[:2]])
        positions = nodes.find_names(names)
        if -1 in positions and not drops_unknown:
            lost = positions.index(-1)
            row, end = divmod(lost, 2)
            remedy = remedy_for_unknown([names[lost]], nodes)
            raise _error(row, ENDS[end], f"{names[lost][:40]!r} is not in {nodes.place}. {remedy}")
        return np.array([positions[::2], positions[1::2]], np.int64)

    def read(self, nodes: KnownNodes, roles: Sequence[str], drops_unknown: bool = False) -> TypedChunk:
        """`roles` name the values after the two ends."""
        self._check_lengths(roles)
        sources, targets = self._ends(nodes, drops_unknown)
        weights = types = None
        if roles and self.edges:
            table = RecordTable(ORIGIN, [dict(zip(roles, edge[2:])) for edge in self.edges])
            table.holds_features = False
            chunk = RecordChunk(table, 0, table.records)
            if "weight" in roles:
                weights = read_weights(chunk, "weight", PLAIN, is_used=np.minimum(sources, targets) >= 0)
            if "type" in roles:
                types = read_types(cells.single_values(chunk, "type"), ORIGIN)
        return sources, targets, weights, types


def as_edge_list(given: object) -> object:
    """Any collection of edges that are tuples or lists. Paths and data frames stay as they are."""
    if hasattr(given, "tolist"):  # an array or a tensor
        if getattr(given, "shape", None) == (2, 2):
            raise InputError("A 2 x 2 array may have one edge a row or one a column. Give a list of two pairs of ids.")
        given = given.tolist()
    elif isinstance(given, Iterator | Set):  # such as a zip, or a NetworkX graph's edges
        given = list(given)
    if isinstance(given, list | tuple) and all(isinstance(edge, list | tuple) for edge in given):
        return EdgeList(given)
    return given
