"""Kinds of node, such as users and items: node files with different feature columns.

A file has all of a block's columns or none of them. A last, one-hot block says which blocks a node has.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from ....storage.errors import InputError
from ....storage.sparse_rows import dense, take_columns
from ....storage.store import FeatureStore
from ...nodes.transforms import Block, Transforms
from ...options import Tables
from ...runtime.progress import log
from ..source import chunk_rows
from ..tables.table import Table, fold

KIND_COLUMN = "(kind of node)"  # the name of that block's column, which no file has
FEATURELESS = "no features"
SLIP_SHARE = 0.5  # two files that share this much of their columns are more likely one kind, with a column lost


@dataclass
class Kind:
    """`columns` are spelt as in the first of its `tables`."""

    columns: list[str]
    tables: list[Table] = field(default_factory=list)


def _listed(columns: Sequence[str], most: int = 4) -> str:
    rest = ", ..." if len(columns) > most else ""
    return ", ".join(columns[:most]) + rest or FEATURELESS


def kinds_of(columns_of: Mapping[Table, list[str]]) -> list[Kind]:
    """From each table's feature columns, in any order and letter case."""
    kinds: dict[frozenset[str], Kind] = {}
    for table, columns in columns_of.items():
        kinds.setdefault(frozenset(map(fold, columns)), Kind(columns)).tables.append(table)
    return list(kinds.values())


def _only_in(kind: Kind, other: Kind) -> list[str]:
    shared = set(map(fold, other.columns))
    return [column for column in kind.columns if fold(column) not in shared]


def _difference(pair: Sequence[Kind]) -> tuple[str, list[str]]:
    """In words, and as the columns that only one of the two has."""
    wider, other = sorted(pair, key=lambda kind: -len(kind.columns))
    extra = _only_in(wider, other)
    words = f"{wider.tables[0]} has the column {extra[0]}, which {other.tables[0]} lacks."
    return words, extra + _only_in(other, wider)


def refuse_several(kinds: Sequence[Kind]) -> None:
    if len(kinds) > 1:
        raise InputError(f"{_difference(kinds[:2])[0]} Every file needs the same features.")


def question_several(kinds: Sequence[Kind], options: Tables) -> None:
    """Stop where a file seems to have lost a column, and else say what the kinds are."""
    kept = set(map(fold, options.keep))
    for first, second in combinations(kinds, 2):
        words, differing = _difference([first, second])
        every = len(set(map(fold, first.columns + second.columns)))
        if every - len(differing) >= SLIP_SHARE * every and kept.isdisjoint(map(fold, differing)):
            raise InputError(
                f"{words} Give both the same features, or give --keep {differing[0]} if they hold different kinds "
                "of node."
            )
    if len(kinds) > 1:
        described = "; ".join(f"{kind.tables[0]} has {_listed(kind.columns)}" for kind in kinds)
        log.warning(f"The node files have different columns, so they are read as {len(kinds)} kinds: {described}.")


def by_sharing(kinds: Sequence[Kind]) -> list[Kind]:
    """The columns, in groups that just the same tables have."""
    folded = [set(map(fold, kind.columns)) for kind in kinds]
    groups: dict[tuple[int, ...], Kind] = {}
    for place, kind in enumerate(kinds):
        for column in kind.columns:
            owners = tuple(owner for owner, names in enumerate(folded) if fold(column) in names)
            if owners not in groups:
                groups[owners] = Kind([], [table for owner in owners for table in kinds[owner].tables])
            if owners[0] == place:
                groups[owners].columns.append(column)
    return list(groups.values())


def is_kind_block(block: Block) -> bool:
    return block.columns == [KIND_COLUMN]


def stored_kinds(store: FeatureStore) -> np.ndarray:
    """Each row's kind, as a number."""
    transforms = Transforms.from_json(store.manifest.transforms)
    columns = next((span for block, span in zip(transforms.blocks, transforms.spans) if is_kind_block(block)), None)
    if columns is None:
        return np.zeros(len(store), np.int8)
    step = chunk_rows(transforms.width)
    chunks = np.split(store.rows(), range(step, len(store), step))
    return np.concatenate(
        [dense(take_columns(store.read_compact("x", rows), columns)).argmax(axis=1) for rows in chunks]
    )


def has_block(table: Table, block: Block) -> bool:
    return any(map(table.find, block.columns))


def _name_of(table: Table, blocks: Sequence[Block]) -> str:
    """A kind is named by the first column of each of its blocks, so a new file's kind follows from its columns."""
    own = [block for block in blocks if not block.own_file and block.kind != "missing" and has_block(table, block)]
    return ", ".join(block.columns[0] for block in own) or FEATURELESS


def kind_blocks(kinds: Sequence[Kind], blocks: Sequence[Block]) -> list[Block]:
    """The one-hot block, unless the kinds differ only in columns that were left out."""
    names = sorted({_name_of(kind.tables[0], blocks) for kind in kinds})
    if len(names) == 1:
        return []
    return [Block(kind="categorical", width=len(names), columns=[KIND_COLUMN], vocabulary=names)]


def find_kind(table: Table, blocks: Sequence[Block]) -> str | None:
    """The name of a table's kind, or None where the blocks were made for one kind alone."""
    known = next((block.vocabulary for block in blocks if is_kind_block(block)), None)
    if known is None:
        return None
    name = _name_of(table, blocks)
    if name not in known:
        raise InputError(
            f"{table} has the columns of no kind of node that the model knows: it has {name[:100]}, and those have "
            f"{' or '.join(f'({own[:100]})' for own in known)}. Give each kind as in training, in a file of its own."
        )
    return name
