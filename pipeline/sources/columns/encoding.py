"""Turning columns into unscaled features, as fitted blocks describe. Files, data frames and records all come here."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError, ResourceError
from ...nodes.drift import Drift
from ...nodes.transforms import Block
from ...options import NodeTable
from ..classes import loosely
from ..source import chunk_rows
from ..tables import cells, dates, lists, numeric
from ..tables.table import Chunk, Table
from .words import words_of

DAY = 86_400
YEAR_DAYS = 365.2425
NO_CATEGORY = ""  # a gap is a category of its own
UNKNOWN, ABSENT = -1, -2


def tokens(chunk: Chunk, column: str, version: int) -> Iterator[list[str]]:
    return (words_of(text, version) if text else [] for text in cells.words(chunk, column).to_pylist())


def index_lists(chunk: Chunk, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The row and the index of every one."""
    lengths, values = lists.numbers(chunk, column, ".", None)
    rows = np.repeat(np.arange(len(chunk)), lengths.clip(0))
    for at in np.flatnonzero((values % 1 != 0) | (values < 0) | (values >= 2**31))[:1]:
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
    return pc.replace_substring_regex(values, r"^(-?\d+)\.0$", r"\1")


def _loose_category(name: str) -> str:
    """A reader that guesses types turns the category 007 into 7."""
    return re.sub(r"^0+(?=\d+$)", "", loosely(name))


@cache
def language_model(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise ResourceError(
            '--text-model needs sentence-transformers. Install the extra: pip install ".[text]".'
        ) from None
    try:
        return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the text model {name}: {str(error).splitlines()[0]}") from error


class Encoder:
    """Encodes one table's chunks. Columns are matched to the blocks' by name, in any order and letter case.

    A missing number stays NaN, for the scaler to fill. With `drift`, what training never saw is counted there.
    """

    def __init__(self, table: Table, blocks: Sequence[Block], options: NodeTable, drift: Drift | None = None) -> None:
        self.blocks, self.options, self.drift = blocks, options, drift
        self.columns = [[table.need([name], "The features need it.") for name in block.columns] for block in blocks]
        self.needed = [name for names in self.columns for name in names]
        self.width = sum(block.width for block in blocks)
        self._flagged = {name for b, names in zip(blocks, self.columns) if b.kind == "missing" for name in names}

    @cached_property
    def _places(self) -> list[dict[str, int]]:
        return [{word: place for place, word in enumerate(block.vocabulary)} for block in self.blocks]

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

    def pieces(self, chunk: Chunk) -> Iterator[tuple[Chunk, list[np.ndarray]]]:
        """Each block's values. A few columns of text can become thousands of features, so a chunk comes in pieces."""
        step = 4 * chunk_rows(self.width) if self.width else 2048
        for start in range(0, len(chunk), step):
            piece = chunk.slice(start, step)
            yield piece, [getattr(self, f"_{block.kind}")(piece, place) for place, block in enumerate(self.blocks)]

    def _zeros(self, chunk: Chunk, place: int) -> np.ndarray:
        return np.zeros((len(chunk), self.blocks[place].width), np.float32)

    def _note_gaps(self, values: np.ndarray, columns: Sequence[str]) -> np.ndarray:
        if self.drift and np.isnan(values.max()):
            for column, gaps in zip(columns, np.isnan(values).sum(axis=0)):
                if column not in self._flagged:
                    self._note(column, "{} values are missing, as none was in training. They take its median.", gaps)
        return values

    def _numbers(self, chunk: Chunk, place: int) -> np.ndarray:
        columns = self.columns[place]
        return self._note_gaps(numeric.numbers(chunk, columns, self.options.decimal, self._gap(place)), columns)

    def _missing(self, chunk: Chunk, place: int) -> np.ndarray:
        return np.stack([cells.is_missing(chunk[column]) for column in self.columns[place]], 1).astype(np.float32)

    def _date(self, chunk: Chunk, place: int) -> np.ndarray:
        """The features of `DATE_PARTS`: the time itself, and its place in the year, the week and the day."""
        days = dates.seconds(chunk, self.columns[place][0], self.options.date_format) / DAY
        turns = (days / YEAR_DAYS % 1, np.floor(days) % 7 / 7, np.round(days % 1, 6))
        parts = [days, *(wave(2 * np.pi * turn) for turn in turns for wave in (np.sin, np.cos))]
        return self._note_gaps(np.stack(parts, 1), self.columns[place])

    def _vector(self, chunk: Chunk, place: int) -> np.ndarray:
        column, width, gap = self.columns[place][0], self.blocks[place].width, self._gap(place)
        lengths, values = lists.numbers(chunk, column, self.options.decimal, gap)
        for row in np.flatnonzero((lengths != width) & ((lengths >= 0) | (gap is None)))[:1]:
            if lengths[row] < 0:
                raise chunk.error(row, column, "the list is missing. Fill it in, or give --fill-missing VALUE.")
            problem = f"{lengths[row]} numbers where {width} are needed. For positions of ones, use --index-lists."
            raise chunk.error(row, column, problem)
        rows = values.reshape(-1, width)
        if len(rows) < len(chunk):
            rows = np.full((len(chunk), width), gap, values.dtype)
            rows[lengths == width] = values.reshape(-1, width)
        return self._note_gaps(rows, [column])

    def _indices(self, chunk: Chunk, place: int) -> np.ndarray:
        column, out = self.columns[place][0], self._zeros(chunk, place)
        rows, indices = index_lists(chunk, column)
        known = indices < out.shape[1]
        self._note(column, "{} indices were not seen in training, and count as none.", int((~known).sum()))
        out[rows[known], indices[known]] = 1
        return out

    def _loose_places(self, place: int) -> dict[str, int]:
        """A loose spelling that stands for two categories stands for neither."""
        spelling = loosely if self.blocks[place].version == 1 else _loose_category
        places: dict[str, int] = {}
        for word, at in self._places[place].items():
            places[spelling(word)] = UNKNOWN if spelling(word) in places else at
        return places

    def _categorical(self, chunk: Chunk, place: int) -> np.ndarray:
        block, column, exact = self.blocks[place], self.columns[place][0], self._places[place]
        coded = categories(chunk, column, block, self._fill(place)).dictionary_encode()
        found = coded.dictionary.to_pylist()
        loose = self._loose_places(place) if set(found) - exact.keys() else {}
        places = [exact[word] if word in exact else loose.get(loosely(word), UNKNOWN) for word in found]
        at = np.array([*places, ABSENT])[coded.indices.fill_null(len(found)).to_numpy()]
        if block.other:
            self._note(column, "{} values were rare or not seen in training, and count as one.", (at == UNKNOWN).sum())
            at[at == UNKNOWN] = block.width - 1
        self._note(column, "{} values were not seen in training, and count as none.", (at == UNKNOWN).sum())
        out = self._zeros(chunk, place)
        out[at >= 0, at[at >= 0]] = 1
        return out

    def _tfidf(self, chunk: Chunk, place: int) -> np.ndarray:
        block, column, places = self.blocks[place], self.columns[place][0], self._places[place]
        found = [[places[word] for word in words if word in places] for words in tokens(chunk, column, block.version)]
        counts = np.array([len(words) for words in found])
        if self.drift:
            unknown = (counts == 0) & ~cells.is_missing(chunk[column])
            self._note(column, "{} texts have no word that training kept, and count as empty.", unknown.sum())
        features = np.array([word for words in found for word in words], np.int64)
        out = self._zeros(chunk, place)
        np.add.at(out, (np.repeat(np.arange(len(found)), counts), features), np.array(block.idf, np.float32)[features])
        return out

    def _embedding(self, chunk: Chunk, place: int) -> np.ndarray:
        texts = cells.words(chunk, self.columns[place][0]).fill_null("").to_pylist()
        return language_model(self.blocks[place].text_model).encode(texts, batch_size=128, show_progress_bar=False)
