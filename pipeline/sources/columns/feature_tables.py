"""A set of files with features: which columns those are, which nodes each file holds, and of what kind they are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...options import Tables
from ...runtime.progress import log
from ..tables.table import Table, sections_of
from .blocks import feature_columns
from .kinds import Kind, kinds_of


def _feature_columns(table: Table, taken: Sequence[str], label_names: Sequence[str], options: Tables) -> list[str]:
    """A column with the labels' name is never a feature, even when the labels come from elsewhere."""
    taken = [own for column in taken if (own := table.find(column, *column.split(",")))]
    found = [] if table.positional else dict.fromkeys(table.find(name) for name in ("label", *label_names))
    namesakes = [column for column in found if column and column not in taken]
    if namesakes:
        log.info(f"{table}: not used, having the name of the labels: {', '.join(namesakes)[:200]}.")
    return feature_columns(table, [*taken, *namesakes], options)


@dataclass(frozen=True)
class FeatureTables:
    """Tables with the rows in each of their sections and the node of each row, and the kinds of node in them."""

    rows: dict[Table, list[int]]
    nodes: dict[Table, np.ndarray]
    kinds: list[Kind]

    @classmethod
    def of(
        cls,
        rows: dict[Table, list[int]],
        positions: np.ndarray,
        taken: Sequence[str],
        label_names: Sequence[str],
        options: Tables,
    ) -> "FeatureTables":
        """`positions` has the node of each row of all the tables. `taken` are no features."""
        rows = {table: counts for table, counts in rows.items() if any(counts)}
        ends = np.cumsum([sum(counts) for counts in rows.values()])
        by_header: dict[tuple[str, ...], list[str]] = {}
        for table in rows:
            if tuple(table.columns) not in by_header:
                by_header[tuple(table.columns)] = _feature_columns(table, taken, label_names, options)
        kinds = kinds_of({table: by_header[tuple(table.columns)] for table in rows})
        return cls(rows, dict(zip(rows, np.split(positions, ends[:-1]))), kinds)

    def sections(self, tables: Iterable[Table]) -> dict[Table, np.ndarray]:
        """Those with any rows, and their nodes. They take the notations that their tables know by now."""
        found: dict[Table, np.ndarray] = {}
        for table in tables:
            rows = self.rows[table]
            found |= dict(zip(sections_of([table], rows), np.split(self.nodes[table], np.cumsum(rows)[:-1])))
        return {section: nodes for section, nodes in found.items() if len(nodes)}

    def of_kinds_without(self, column: str) -> np.ndarray:
        """The nodes of the kinds in none of whose files this column is."""
        lacking = [kind for kind in self.kinds if not any(table.find(column) for table in kind.tables)]
        return np.concatenate([np.zeros(0, int), *(self.nodes[table] for kind in lacking for table in kind.tables)])
