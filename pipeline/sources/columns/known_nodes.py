"""Finding nodes by id for prediction, where a call may have ten ids or millions, and no Numba is installed."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import count
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ....storage.errors import InputError
from ...nodes.ids import IdIndex
from .ids import FLOAT_FORM, find_nodes

NAMED_AT_ONCE = 1 << 14  # ids that are Python objects together
IS_LIKE_A_NUMBER = re.compile(FLOAT_FORM).match


def names_of(ids: Iterable[object]) -> list[str]:
    """The form in which ids are compared. 7 and "7" are the same id; "007" is another."""
    return [name if name.isascii() else normalize("NFC", name) for name in map(str, ids)]


class _NameIndex(IdIndex):
    has_floats: bool  # whether an id is written like 15.0

    def find_exactly(self, names: Sequence[str]) -> list[int]:
        raise NotImplementedError

    def find(self, ids: pa.Array) -> np.ndarray:
        coded = ids.dictionary_encode()
        positions = self.find_exactly(names_of(coded.dictionary.to_pylist()))
        return np.array(positions, np.int32)[coded.indices.to_numpy()]

    def find_names(self, names: Sequence[str]) -> list[int]:
        """What `find_nodes` gives. That is slow, so it is asked only where another spelling could match."""
        positions = self.find_exactly(names)
        for name, position in zip(names, positions) if -1 in positions else ():
            if position < 0 and (self.has_floats or (not name.isdigit() and IS_LIKE_A_NUMBER(name))):
                return find_nodes(self, pa.array(names, pa.string())).tolist()
        return positions


class StoredIds(_NameIndex):
    """Sorted 64-bit hashes: 12 bytes an id. The seed is the first with which no two different ids share one."""

    def __init__(self, ids: pa.Array) -> None:
        self.has_floats = not pa.types.is_integer(ids.type) and pc.ends_with(ids, ".0").true_count > 0
        for self._seed in count():
            parts = [ids[start : start + NAMED_AT_ONCE] for start in range(0, max(len(ids), 1), NAMED_AT_ONCE)]
            hashes = np.concatenate([np.array(self._hashed(names_of(part.to_pylist())), np.uint64) for part in parts])
            self._rows = hashes.argsort(kind="stable").astype(np.int32)
            self._hashes = hashes[self._rows]
            shared = np.flatnonzero(self._hashes[1:] == self._hashes[:-1])
            first, again = self._rows[shared], self._rows[shared + 1]
            if names_of(ids.take(first).to_pylist()) == names_of(ids.take(again).to_pylist()):
                break
        self.repeat = (int(first[again.argmin()]), int(again.min())) if len(shared) else None

    def _hashed(self, names: Sequence[str]) -> list[int]:
        digest = xxhash.xxh3_64_intdigest
        return [digest(name.encode(), self._seed) for name in names]

    def __len__(self) -> int:
        return len(self._rows)

    def find_exactly(self, names: Sequence[str]) -> list[int]:
        """With no call of NumPy, whose fixed costs would be most of the time for a few ids."""
        hashes, rows = self._hashes.data, self._rows.data
        found = []
        for wanted in self._hashed(names):
            place = bisect_left(hashes, wanted)
            found.append(rows[place] if place < len(rows) and hashes[place] == wanted else -1)
        return found


class KnownNodes(_NameIndex):
    """A store's rows, and after them the new nodes. An id that both have names the new node."""

    place = "the new nodes or the store"

    def __init__(self, stored: StoredIds, new_ids: Sequence[object], origin: object) -> None:
        self.stored = stored
        self.new: dict[str, int] = {}
        for place, name in enumerate(names_of(new_ids)):
            first = self.new.setdefault(name, place)
            if first != place:
                repeated = new_ids[place]
                raise InputError(
                    f"{origin}: the id {repeated!r} is in data rows {first + 1:,} and {place + 1:,}. Keep one."
                )
        self.has_floats = stored.has_floats or any(name.endswith(".0") for name in self.new)

    def __len__(self) -> int:
        return len(self.stored) + len(self.new)

    def rows_of_new(self) -> np.ndarray:
        """The store's row of each new node that it holds too, and else -1."""
        return np.array(self.stored.find_names(list(self.new)), np.int32)

    def find_exactly(self, names: Sequence[str]) -> list[int]:
        first_new = len(self.stored)
        new = self.new
        rows = iter(self.stored.find_exactly([name for name in names if name not in new]))
        return [first_new + new[name] if name in new else next(rows) for name in names]
