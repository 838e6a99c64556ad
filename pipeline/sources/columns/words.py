"""Cutting text into words, in any script."""

import re
import unicodedata
from collections import Counter
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

if TYPE_CHECKING:
    from regex import Pattern

# What models of format 1 were trained with. It cuts words at their vowel signs.
_FORMAT_1 = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{2,}")
# The same words as `_patterns` finds in ASCII text, and far quicker.
_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)
# The same again for whole columns: each byte of a word in lower case, and any other as a space.
_WORD_BYTES = bytes(byte if re.match(rb"\w", bytes([byte])) else ord(" ") for byte in range(256)).lower()
MANY_TEXTS = 100  # from here on, Arrow is quicker than a loop
# The scripts that put no space between words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"


@cache
def _patterns() -> "tuple[Pattern[str], Pattern[str]]":
    """One for a run of an unspaced script or a word, and one for a character with its marks."""
    import regex

    spaced = rf"[\w--[{_UNSPACED}]]"
    # A word starts with a letter or a digit, not a mark. One Korean syllable or one emoji is a word too.
    word = rf"(?=[\p{{L}}\p{{N}}_]){spaced}{{2,}}|\p{{Hangul}}|\p{{Extended_Pictographic}}"
    return regex.compile(rf"([\w&&[{_UNSPACED}]]+)|({word})", regex.V1), regex.compile(r"\X")


def words_of(text: str, version: int) -> list[str]:
    """Runs of two or more letters or digits. A script with no spaces gives its characters and their pairs."""
    if version == 1:
        return _FORMAT_1.findall(text.lower())
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    run_or_word, character = _patterns()
    found = []
    for run, word in run_or_word.findall(unicodedata.normalize("NFKC", text).lower()):
        if word:
            found.append(word)
        else:
            characters = character.findall(run)
            found += characters
            found += [first + second for first, second in pairwise(characters)]
    return found


class Words(NamedTuple):
    """Every word of some texts: its text's place, and its own place in `distinct`."""

    rows: np.ndarray
    codes: np.ndarray
    distinct: list[str]

    def rows_with_each(self) -> Counter[str]:
        pairs = np.sort(self.rows * len(self.distinct) + self.codes)
        codes = pairs[np.diff(pairs, prepend=-1) > 0] % max(len(self.distinct), 1)
        return Counter(dict(zip(self.distinct, np.bincount(codes).tolist())))


def _ascii_words(texts: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The row of each word, and the words."""
    texts = texts.cast(pa.large_string())
    valid, offsets, data = texts.buffers()
    buffers = [valid, offsets, pa.py_buffer(data.to_pybytes().translate(_WORD_BYTES))]
    runs = pc.ascii_split_whitespace(pa.Array.from_buffers(texts.type, len(texts), buffers, offset=texts.offset))
    is_word = pc.greater(pc.binary_length(runs.flatten()), 1)
    return pc.list_parent_indices(runs).filter(is_word).to_numpy(), runs.flatten().filter(is_word)


def _words_in_turn(texts: pa.Array, version: int) -> tuple[np.ndarray, list[str]]:
    found = [words_of(text, version) if text else [] for text in texts.to_pylist()]
    rows = np.repeat(np.arange(len(found)), np.array([len(words) for words in found], int))
    return rows, [word for words in found for word in words]


def all_words(texts: pa.Array, version: int) -> Words:
    """As `words_of` gives them for each text."""
    if len(texts) < MANY_TEXTS or version == 1:
        rows, words = _words_in_turn(texts, version)
        places: dict[str, int] = {}
        return Words(rows, np.array([places.setdefault(word, len(places)) for word in words], int), list(places))
    is_ascii = pc.string_is_ascii(texts).fill_null(False).to_numpy(zero_copy_only=False)
    ascii_rows, ascii_words = _ascii_words(texts.filter(is_ascii))
    other_rows, other_words = _words_in_turn(texts.filter(~is_ascii), version)
    rows = np.concatenate([np.flatnonzero(is_ascii)[ascii_rows], np.flatnonzero(~is_ascii)[other_rows]])
    coded = pa.concat_arrays([ascii_words, pa.array(other_words, ascii_words.type)]).dictionary_encode()
    return Words(rows, coded.indices.to_numpy(), coded.dictionary.to_pylist())
