"""Cutting text into words, in any script."""

import re
import unicodedata
from functools import cache
from typing import Any

# What models of format 1 were trained with. It cuts words at their vowel signs.
_FORMAT_1 = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{2,}")
_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"


@cache
def _patterns() -> tuple[Any, Any]:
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
        characters = character.findall(run)
        found += [word] if word else [*characters, *map(str.__add__, characters, characters[1:])]
    return found
