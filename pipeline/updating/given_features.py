"""Features that a change gives, unscaled, in the blocks of the store. A table may have only some of the columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from textwrap import shorten

import numpy as np

from ...storage.errors import InputError
from ..nodes.ids import IdIndex
from ..nodes.transforms import Block, spans
from ..options import Tables
from ..runtime.progress import log
from ..sources.columns.encoding import Encoder
from ..sources.columns.kinds import FEATURELESS, has_block, is_kind_block
from ..sources.columns.node_rows import free_columns, with_columns
from ..sources.source import FeaturePart, check_finite
from ..sources.tables.table import Chunk, Table

BY_COLUMN = ("numbers", "missing")  # the blocks that have a feature for each of their columns
WITH_VOCABULARY = ("tfidf", "categorical", "indices")

type Unknown = tuple[Counter[str], int]  # as `Encoder.unknown` gives


@dataclass(frozen=True)
class Piece:
    """Some nodes' values, for each block. `unknown` takes a mask of them, and answers by the places of blocks."""

    positions: np.ndarray
    values: list[np.ndarray | None]  # None for a block that is not given
    unknown: Callable[[np.ndarray], dict[int, Unknown]] = lambda _: {}


@dataclass(frozen=True, kw_only=True)
class GivenPart:
    """What one task reads, for the blocks at `places`. It may run in another process, so it must pickle."""

    origin: str
    places: range
    read: Callable[[IdIndex], Iterator[Piece]]
    nodes: np.ndarray | None  # the positions of its nodes, unless they are those of a whole export
    given: list[np.ndarray]  # for each block, which features it sets
    measured: list[bool]  # for each block, whether its values are the nodes' own
    kind: str | None = None  # of node, where the store has several


def _matrix_pieces(part: FeaturePart, blocks: Sequence[Block], index: IdIndex) -> Iterator[Piece]:
    for positions, rows in part.read(index):
        assert not isinstance(rows, list), "a table is read by `table_parts`"
        values = check_finite(rows, positions, part.origin, None)
        yield Piece(positions, [values[:, span] for span in spans(blocks)])


def matrix_parts(
    parts: Sequence[FeaturePart], blocks: Sequence[Block], places: range, nodes: np.ndarray | None
) -> list[GivenPart]:
    """From parts of a matrix with all the features of these blocks. `nodes` are those of all its rows."""
    own = [blocks[place] for place in places]
    width = sum(block.width for block in own)
    if sum(parts[0].widths) != width:
        raise InputError(
            f"{parts[0].origin} has {sum(parts[0].widths):,} features a row, and the store takes {width:,}."
        )
    every = [np.ones(block.width, bool) for block in own]
    return [
        GivenPart(
            origin=part.origin,
            places=places,
            read=partial(_matrix_pieces, part, own),
            nodes=nodes if part is parts[0] else np.empty(0, np.int32),
            given=every,
            measured=[True] * len(own),
        )
        for part in parts
    ]


def _features_in(table: Table, block: Block) -> np.ndarray:
    if block.kind in BY_COLUMN:
        return np.array([table.find(column) is not None for column in block.columns])
    return np.full(block.width, has_block(table, block))


def _narrowed(block: Block, given: np.ndarray) -> Block:
    if given.all():
        return block
    return replace(block, width=int(given.sum()), columns=[name for name, has in zip(block.columns, given) if has])


def _widened(values: np.ndarray, given: np.ndarray) -> np.ndarray:
    if given.all():
        return values
    whole = np.zeros((len(values), len(given)), values.dtype)
    whole[:, given] = values
    return whole


def _unknown(encoder: Encoder, places: Sequence[int], chunk: Chunk, chosen: np.ndarray) -> dict[int, Unknown]:
    some = Chunk(chunk.table, chunk.first, chunk.batch.filter(chosen))
    return {
        place: encoder.unknown(some, own)
        for own, (place, block) in enumerate(zip(places, encoder.blocks))
        if block.kind in WITH_VOCABULARY and encoder.columns[own]
    }


def _table_pieces(
    table: Table,
    blocks: Sequence[Block],
    given: Sequence[np.ndarray],
    nodes: np.ndarray,
    options: Tables,
    index: IdIndex,
) -> Iterator[Piece]:
    places = [place for place, features in enumerate(given) if features.any()]
    encoder = Encoder(table, [_narrowed(blocks[place], given[place]) for place in places], options)
    for chunk in table.chunks(encoder.needed or table.columns[:1]):
        for piece, encoded in encoder.pieces(chunk):
            found = {place: _widened(values, given[place]) for place, values in zip(places, encoded)}
            positions = nodes[piece.first : piece.first + len(piece)]
            yield Piece(positions, [*map(found.get, range(len(blocks)))], partial(_unknown, encoder, places, piece))


def _blocks_in(table: Table, blocks: Sequence[Block], taken: Sequence[str | None], is_own_file: bool) -> list[Block]:
    """A matrix has no column names, so it takes the table's other columns, if it came from such a table."""
    takes_matrix = any(block.kind == "matrix" and (is_own_file or not block.own_file) for block in blocks)
    if takes_matrix and free_columns(table, blocks, taken):
        return with_columns(table, blocks, taken)
    return list(blocks)


def _given_in(table: Table, blocks: Sequence[Block], options: Tables) -> tuple[list[np.ndarray], str | None]:
    """Which features a table sets, and its kind of node. A kind sets all of them: it says what the node lacks."""
    given = [_features_in(table, block) for block in blocks]
    kinds = next((block.vocabulary for block in blocks if is_kind_block(block)), None)
    if kinds is None or not (any(map(np.any, given)) or FEATURELESS in kinds):
        return given, None
    near = [block for block in blocks if not block.own_file]
    kind = Encoder(table, near, options).kind
    return [features | (not block.own_file) for block, features in zip(blocks, given)], kind


def table_parts(
    sections: dict[Table, np.ndarray],
    blocks: Sequence[Block],
    places: range,
    taken: Sequence[str],
    options: Tables,
    is_own_file: bool = False,
) -> list[GivenPart]:
    """A part for each section that sets any feature of the blocks at `places`. `taken` columns are no features."""
    parts = []
    logged = set()
    for table, nodes in sections.items():
        others = [table.find(name, *name.split(",")) for name in (*taken, *options.ignore, "label")]
        own = _blocks_in(table, [blocks[place] for place in places], others, is_own_file)
        unused = tuple(free_columns(table, own, others))
        if unused and unused not in logged:
            logged.add(unused)
            listed = shorten(", ".join(unused), 200, placeholder=" and more")
            log.warning(f"{table}: not used, being no features of the store: {listed}.")
        given, kind = _given_in(table, own, options)
        if any(map(np.any, given)):
            read = partial(_table_pieces, table, own, given, nodes, options)
            measured = [has_block(table, block) for block in own]
            part = GivenPart(
                origin=str(table), places=places, read=read, nodes=nodes, given=given, measured=measured, kind=kind
            )
            parts.append(part)
    return parts
