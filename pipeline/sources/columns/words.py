"""Cutting text into words, in any script."""

import re
import unicodedata
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regex import Pattern

# What models of format 1 were trained with. It cuts words at their vowel signs.
_FORMAT_1 = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{2,}")
# The same words as `_patterns` finds in ASCII text, and far quicker.
_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)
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
