"""Turning columns into unscaled features, as fitted blocks describe. Preprocessing and prediction both use this."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError, ResourceError
from ...transforms import Block, spans
from ..source import chunk_rows
from . import cells
from .table import Chunk, Table

# Runs of two or more letters or digits. Chinese and Japanese have no spaces, so there each character is a word.
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{2,}")


def tokens(chunk: Chunk, column: str) -> Iterator[list[str]]:
    return (WORD.findall(text.lower()) if text else [] for text in cells.words(chunk, column).to_pylist())


def index_lists(chunk: Chunk, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The row and the index of every one."""
    lengths, values = cells.lists(chunk, column, None, wide=True)
    rows = np.repeat(np.arange(len(chunk)), lengths.clip(0))
    for at in np.flatnonzero((values % 1 != 0) | (values < 0) | (values >= 2**31))[:1]:
        raise chunk.error(rows[at], column, f"{values[at]} is no index. An index list holds whole numbers from 0.")
    return rows, values.astype(np.int64)


def categories(chunk: Chunk, column: str, fill: float | None) -> pa.Array:
    values = cells.words(chunk, column)
    if values.null_count and fill is None:
        row = cells.first_true(values.is_null()) or 0
        raise chunk.error(row, column, "the category is missing. Fill it in, or give --fill-missing 0 to allow that.")
    return pc.replace_substring_regex(values, r"^(-?\d+)\.0$", r"\1")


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
    """Encodes one table's chunks. Columns are matched to the blocks' by name, in any order and letter case."""

    def __init__(self, table: Table, blocks: Sequence[Block], decimal: str = ".", fill: float | None = None) -> None:
        self.table, self.blocks, self.decimal, self.fill = table, blocks, decimal, fill
        self.columns = [[table.need([name], "The features need it.") for name in block.columns] for block in blocks]
        self.needed = [name for names in self.columns for name in names]
        self.width = sum(block.width for block in blocks)
        self._by_column = any(block.kind == "numbers" and 2 * block.width > self.width for block in blocks)
        self.unseen: Counter[str] = Counter()

    @cached_property
    def _places(self) -> list[dict[str, int]]:
        return [{word: place for place, word in enumerate(block.vocabulary)} for block in self.blocks]

    def pieces(self, chunk: Chunk) -> Iterator[tuple[Chunk, np.ndarray]]:
        """A few columns of text can become thousands of features, so a chunk is encoded in pieces."""
        step = 4 * chunk_rows(self.width) if self.width else 2048
        for start in range(0, len(chunk), step):
            piece = Chunk(chunk.table, chunk.first + start, chunk.batch.slice(start, step))
            # Column by column, as the table is: a matrix product takes either order, so nothing is transposed.
            values = np.zeros((len(piece), self.width), np.float32, order="F" if self._by_column else "C")
            for place, (block, span) in enumerate(zip(self.blocks, spans(self.blocks))):
                fill = block.fill_missing if self.fill is None else self.fill
                getattr(self, f"_{block.kind}")(piece, place, fill, values[:, span])
            yield piece, values

    def _numbers(self, chunk: Chunk, place: int, fill: float | None, out: np.ndarray) -> None:
        out[:] = cells.numbers(chunk, self.columns[place], self.decimal, fill)

    def _vector(self, chunk: Chunk, place: int, fill: float | None, out: np.ndarray) -> None:
        column, width = self.columns[place][0], out.shape[1]
        lengths, values = cells.lists(chunk, column, fill)
        for row in np.flatnonzero((lengths != width) & ((lengths >= 0) | (fill is None)))[:1]:
            if lengths[row] < 0:
                raise chunk.error(row, column, "the list is missing. Fill it in, or give --fill-missing VALUE.")
            raise chunk.error(
                row,
                column,
                f"{lengths[row]} numbers where {width} are needed. For positions of ones, use --index-lists.",
            )
        if (lengths == width).all():
            out[:] = values.reshape(-1, width)
        else:
            out[lengths < 0], out[lengths == width] = fill, values.reshape(-1, width)

    def _indices(self, chunk: Chunk, place: int, fill: float | None, out: np.ndarray) -> None:
        rows, indices = index_lists(chunk, self.columns[place][0])
        known = indices < out.shape[1]
        self.unseen[self.columns[place][0]] += int((~known).sum())
        out[rows[known], indices[known]] = 1

    def _categorical(self, chunk: Chunk, place: int, fill: float | None, out: np.ndarray) -> None:
        column, exact = self.columns[place][0], self._places[place]
        coded = categories(chunk, column, fill).dictionary_encode()
        found = coded.dictionary.to_pylist()
        loose = {cells.loosely(word): at for word, at in exact.items()} if set(found) - exact.keys() else {}
        places = np.array([*(exact.get(word, loose.get(cells.loosely(word), -1)) for word in found), -2])
        at = places[coded.indices.fill_null(len(found)).to_numpy()]
        self.unseen[column] += int((at == -1).sum())
        out[at >= 0, at[at >= 0]] = 1

    def _tfidf(self, chunk: Chunk, place: int, fill: float | None, out: np.ndarray) -> None:
        places = self._places[place]
        found = [[places[word] for word in words if word in places] for words in tokens(chunk, self.columns[place][0])]
        rows = np.repeat(np.arange(len(found)), [len(words) for words in found])
        columns = np.array([word for words in found for word in words], np.int64)
        np.add.at(out, (rows, columns), np.array(self.blocks[place].idf, np.float32)[columns])

    def _embedding(self, chunk: Chunk, place: int, fill: float | None, out: np.ndarray) -> None:
        texts = cells.words(chunk, self.columns[place][0]).fill_null("").to_pylist()
        out[:] = language_model(self.blocks[place].text_model).encode(texts, batch_size=128, show_progress_bar=False)
