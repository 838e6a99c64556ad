"""Turning columns into unscaled features, as fitted blocks describe. Files, data frames and records all come here."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ....storage.sparse_rows import SparseRows, dense, starts_of
from ...nodes.drift import Drift
from ...nodes.transforms import Block
from ...options import NodeTable
from ..classes import loosely
from ..source import chunk_rows
from ..tables import cells, dates, lists, numeric
from ..tables.table import Chunk, Table
from .kinds import find_kind, has_block, is_kind_block
from .text_models import embed
from .words import Words, all_words

DAY = 86_400  # seconds
YEAR_DAYS = 365.2425  # the Gregorian calendar's mean
TAKE_MEDIANS = ("numbers", "vector", "date")  # the blocks in which NaN is a gap
NO_CATEGORY = ""  # a gap is a category of its own
# In the place of a category's feature: one that training did not keep, and a gap that is in no category.
UNKNOWN = -1
ABSENT = -2
LEADING_ZEROS = re.compile(r"^0+(?=\d+$)")  # of a whole number
CHUNKS_IN_A_PIECE = 4  # about 16 MB of features: encoding has a cost for each column of each piece
ROWS_WITH_NO_FEATURES = 2048  # in a piece of ids alone, which is then joined to rows from another file


def tokens(chunk: Chunk, column: str, version: int) -> Words:
    return all_words(cells.words(chunk, column), version)


def index_lists(chunk: Chunk, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The row and the index of every one."""
    lengths, values = lists.numbers(chunk, column, ".", None)
    rows = np.repeat(np.arange(len(chunk)), lengths.clip(0))
    at = cells.first_marked((values % 1 != 0) | (values < 0) | (values >= 2**31))
    if at is not None:
        raise chunk.error(rows[at], column, f"{values[at]} is no index. An index list holds whole numbers from 0.")
    return rows, values.astype(np.int64)


def categories(chunk: Chunk, column: str, block: Block, fill: float | None) -> pa.Array:
    """With `fill`, a gap stays null and is in no category."""
    values = cells.words(chunk, column)
    if values.null_count and fill is None:
        if block.version == 1:
            row = cells.first_true(values.is_null())
            raise chunk.error(
                row, column, "the category is missing. Fill it in, or give --fill-missing 0 to allow that."
            )
        values = values.fill_null(NO_CATEGORY)
    return cells.whole_floats_as_integers(values)


def _counted(rows: np.ndarray, features: np.ndarray, shape: tuple[int, int]) -> SparseRows:
    """How often each row has each feature."""
    keys, counts = np.unique(rows * shape[1] + features, return_counts=True)
    return SparseRows.of_entries(*np.divmod(keys, shape[1]), counts.astype(np.float32), shape)


def _loose_category(name: str) -> str:
    """A reader that guesses types turns the category 007 into 7."""
    return LEADING_ZEROS.sub("", loosely(name))


class Encoder:
    """Encodes one table's chunks. Columns are matched to the blocks' by name, in any order and letter case.

    A missing number stays NaN, for the scaler to fill. With `drift`, what training never saw is counted there.
    """

    def __init__(self, table: Table, blocks: Sequence[Block], options: NodeTable, drift: Drift | None = None) -> None:
        self.blocks = blocks
        self.options = options
        self.drift = drift
        self.kind = find_kind(table, blocks)
        self.columns = [self._columns_of(table, block) for block in blocks]
        self.needed = [name for names in self.columns for name in names]
        self.width = sum(block.width for block in blocks)
        self._had_gaps: set[str] = set()  # in training
        for block, names in zip(blocks, self.columns):
            if block.kind == "missing":
                self._had_gaps.update(names)

    def _columns_of(self, table: Table, block: Block) -> list[str]:
        """Empty for a block that this kind of node lacks."""
        if self.kind and not block.own_file and not has_block(table, block):
            return []
        return [table.need([name], "The features need it.") for name in block.columns]

    @cached_property
    def _places(self) -> list[dict[str, int]]:
        """For each block, the feature of each word or category."""
        return [{word: place for place, word in enumerate(block.vocabulary)} for block in self.blocks]

    @cached_property
    def _idf(self) -> list[np.ndarray]:
        return [np.array(block.idf, np.float32) for block in self.blocks]

    def noting(self, drift: Drift) -> "Encoder":
        """The same encoder for another call, with no column matched and no vocabulary indexed again."""
        other = object.__new__(Encoder)
        vars(other).update(vars(self), _places=self._places, _idf=self._idf, drift=drift)
        return other

    def _note(self, column: str, finding: str, rows: int) -> None:
        if self.drift:
            self.drift.count(f"column {column}: {finding}", rows)

    def _fill(self, place: int) -> float | None:
        given = self.options.fill_missing
        return self.blocks[place].fill_missing if given is None else given

    def _gap(self, place: int) -> float | None:
        """What a missing number becomes, or None if it is an error: format 1 saved no medians."""
        fill = self._fill(place)
        return np.nan if fill is None and self.blocks[place].version > 1 else fill

    def _encode(self, chunk: Chunk, place: int) -> np.ndarray | SparseRows:
        """The values of the block at `place`."""
        if not self.columns[place]:
            return self._without_columns(chunk, place)
        by_kind: dict[str, Callable[[Chunk, int], np.ndarray | SparseRows]] = {
            "numbers": self._numbers,
            "missing": self._missing,
            "date": self._date,
            "vector": self._vector,
            "indices": self._indices,
            "categorical": self._categorical,
            "tfidf": self._tfidf,
            "embedding": self._embedding,
        }
        return by_kind[self.blocks[place].kind](chunk, place)

    def pieces(self, chunk: Chunk) -> Iterator[tuple[Chunk, list[np.ndarray]]]:
        """Each block's values. A few columns of text can become thousands of features, so a chunk comes in pieces."""
        for piece, values in self.compact_pieces(chunk):
            yield piece, [dense(block) for block in values]

    def compact_pieces(self, chunk: Chunk) -> Iterator[tuple[Chunk, list[np.ndarray | SparseRows]]]:
        """The same, with words and categories as sparse rows."""
        step = CHUNKS_IN_A_PIECE * chunk_rows(self.width) if self.width else ROWS_WITH_NO_FEATURES
        for start in range(0, len(chunk), step):
            piece = chunk.slice(start, step)
            yield piece, [self._encode(piece, place) for place in range(len(self.blocks))]

    def _zeros(self, chunk: Chunk, place: int) -> np.ndarray:
        return np.zeros((len(chunk), self.blocks[place].width), np.float32)

    def _without_columns(self, chunk: Chunk, place: int) -> np.ndarray:
        """The kind of node, or a block of another kind: its numbers are missing, and it has no word or category."""
        block = self.blocks[place]
        out = self._zeros(chunk, place)
        if is_kind_block(block):
            out[:, block.vocabulary.index(str(self.kind))] = 1
        elif block.kind in TAKE_MEDIANS:
            out[:] = np.nan
        return out

    def _note_gaps(self, values: np.ndarray, columns: Sequence[str]) -> np.ndarray:
        if self.drift and math.isnan(np.maximum.reduce(values, axis=None)):
            for column, gaps in zip(columns, np.isnan(values).sum(axis=0)):
                if column not in self._had_gaps:
                    self._note(column, "{} values are missing, as none was in training. They take its median.", gaps)
        return values

    def _numbers(self, chunk: Chunk, place: int) -> np.ndarray:
        columns = self.columns[place]
        return self._note_gaps(numeric.numbers(chunk, columns, self.options.decimal, self._gap(place)), columns)

    def _missing(self, chunk: Chunk, place: int) -> np.ndarray:
        if (tidy := chunk.tidy_numbers(self.columns[place])) is not None:
            return np.isnan(tidy).reshape(-1, len(chunk)).T.astype(np.float32)
        return np.stack([cells.is_missing(chunk[column]) for column in self.columns[place]], 1).astype(np.float32)

    def _date(self, chunk: Chunk, place: int) -> np.ndarray:
        """The features of `DATE_PARTS`: the time itself, and its place in the year, the week and the day."""
        days = dates.seconds(chunk, self.columns[place][0], self.options.date_format) / DAY
        of_year = days / YEAR_DAYS % 1
        of_week = np.floor(days) % 7 / 7
        of_day = np.round(days % 1, 6)  # rounded, so that one time of day is one number on every date
        parts = [days]
        for share in (of_year, of_week, of_day):
            angle = 2 * np.pi * share
            parts += [np.sin(angle), np.cos(angle)]
        return self._note_gaps(np.stack(parts, 1), self.columns[place])

    def _vector(self, chunk: Chunk, place: int) -> np.ndarray:
        column = self.columns[place][0]
        width = self.blocks[place].width
        gap = self._gap(place)
        lengths, values = lists.numbers(chunk, column, self.options.decimal, gap)
        row = None
        if np.count_nonzero(is_wrong := lengths != width):
            row = cells.first_marked(is_wrong if gap is None else is_wrong & (lengths >= 0))
        if row is not None:
            if lengths[row] < 0:
                raise chunk.error(row, column, "the list is missing. Fill it in, or give --fill-missing VALUE.")
            problem = f"{lengths[row]} numbers where {width} are needed. For positions of ones, use --index-lists."
            raise chunk.error(row, column, problem)
        rows = values.reshape(-1, width)
        if len(rows) < len(chunk):
            rows = np.full((len(chunk), width), gap, values.dtype)
            rows[lengths == width] = values.reshape(-1, width)
        return self._note_gaps(rows, [column])

    def _indices(self, chunk: Chunk, place: int) -> SparseRows:
        column = self.columns[place][0]
        width = self.blocks[place].width
        rows, indices = index_lists(chunk, column)
        known = indices < width
        self._note(column, "{} indices were not seen in training, and count as none.", int((~known).sum()))
        counts = _counted(rows[known], indices[known], (len(chunk), width))
        return replace(counts, values=np.ones_like(counts.values))

    def _loose_places(self, place: int) -> dict[str, int]:
        """A loose spelling that stands for two categories stands for neither."""
        spelling = loosely if self.blocks[place].version == 1 else _loose_category
        places: dict[str, int] = {}
        for word, at in self._places[place].items():
            places[spelling(word)] = UNKNOWN if spelling(word) in places else at
        return places

    def _category_features(self, chunk: Chunk, place: int) -> np.ndarray:
        """Each row's feature, or `UNKNOWN` or `ABSENT`. An exact spelling comes before a loose one."""
        column = self.columns[place][0]
        exact = self._places[place]
        if (texts := chunk.tidy_texts(column)) and all(text in exact for text in texts):
            return np.array([exact[text] for text in texts])
        values = categories(chunk, column, self.blocks[place], self._fill(place))
        coded = values.dictionary_encode()
        names = coded.dictionary.to_pylist()
        loose = {} if all(name in exact for name in names) else self._loose_places(place)
        features = [exact[name] if name in exact else loose.get(loosely(name), UNKNOWN) for name in names]
        return np.array([*features, ABSENT])[coded.indices.fill_null(len(names)).to_numpy()]

    def _categorical(self, chunk: Chunk, place: int) -> SparseRows:
        block = self.blocks[place]
        column = self.columns[place][0]
        features = self._category_features(chunk, place)
        unknown = features == UNKNOWN
        if block.other:
            self._note(column, "{} values were rare or not seen in training, and count as one.", unknown.sum())
            features[unknown] = block.width - 1
        else:
            self._note(column, "{} values were not seen in training, and count as none.", unknown.sum())
        has_one = features >= 0
        features = features[has_one].astype(np.int32)
        return SparseRows(starts_of(has_one), features, np.ones(len(features), np.float32), block.width)

    def _tfidf(self, chunk: Chunk, place: int) -> SparseRows:
        block = self.blocks[place]
        column = self.columns[place][0]
        places = self._places[place]
        words = tokens(chunk, column, block.version)
        features = np.array([places.get(word, UNKNOWN) for word in words.distinct], np.int64)[words.codes]
        each = _counted(words.rows[features >= 0], features[features >= 0], (len(chunk), block.width))
        if self.drift and not each.counts.all():
            unknown = (each.counts == 0) & ~cells.is_missing(chunk[column])
            self._note(column, "{} texts have no word that training kept, and count as empty.", unknown.sum())
        return replace(each, values=each.values * self._idf[place][each.columns])

    def unknown(self, chunk: Chunk, place: int) -> tuple[Counter[str], int]:
        """The rows with each word or category that has no feature of its own, and the same sum over all of them."""
        block = self.blocks[place]
        column = self.columns[place][0]
        if block.kind == "tfidf":
            words = tokens(chunk, column, block.version).rows_with_each()
            unknown = {word: rows for word, rows in words.items() if word not in self._places[place]}
            return Counter(unknown), words.total()
        if block.kind == "indices":
            _, indices = index_lists(chunk, column)
            return Counter(map(str, indices[indices >= block.width].tolist())), len(indices)
        names = categories(chunk, column, block, self._fill(place))
        return Counter(names.filter(self._category_features(chunk, place) == UNKNOWN).to_pylist()), len(chunk)

    def _embedding(self, chunk: Chunk, place: int) -> np.ndarray:
        texts = cells.words(chunk, self.columns[place][0]).fill_null("").to_pylist()
        return embed(texts, str(self.blocks[place].text_model), self.options.text_device)
