"""Finding nodes by id for prediction, where a call may have ten ids or millions, and no Numba is installed."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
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
    return [*map(partial(normalize, "NFC"), map(str, ids))]


class _NameIndex(IdIndex):
    has_floats: bool  # whether an id is written like 15.0

    def find_exactly(self, names: Sequence[str]) -> np.ndarray:
        raise NotImplementedError

    def find(self, ids: pa.Array) -> np.ndarray:
        coded = ids.dictionary_encode()
        return self.find_exactly(names_of(coded.dictionary.to_pylist()))[coded.indices.to_numpy()]

    def find_names(self, names: Sequence[str]) -> np.ndarray:
        """What `find_nodes` gives. That is slow, so it is asked only where another spelling could match."""
        positions = self.find_exactly(names)
        lost = [names[place] for place in (positions < 0).nonzero()[0].tolist()]
        if any(self.has_floats or (IS_LIKE_A_NUMBER(name) and not name.isdigit()) for name in lost):
            return find_nodes(self, pa.array(names, pa.string()))
        return positions


class StoredIds(_NameIndex):
    """Sorted 64-bit hashes: 12 bytes an id. The seed is the first with which no two different ids share one."""

    def __init__(self, ids: pa.Array) -> None:
        self.has_floats = not pa.types.is_integer(ids.type) and pc.ends_with(ids, ".0").true_count > 0
        for self._seed in count():
            parts = [ids[start : start + NAMED_AT_ONCE] for start in range(0, max(len(ids), 1), NAMED_AT_ONCE)]
            hashes = np.concatenate([self._hashed(names_of(part.to_pylist())) for part in parts])
            self._rows = hashes.argsort(kind="stable").astype(np.int32)
            self._hashes = hashes[self._rows]
            shared = np.flatnonzero(self._hashes[1:] == self._hashes[:-1])
            first, again = self._rows[shared], self._rows[shared + 1]
            if names_of(ids.take(first).to_pylist()) == names_of(ids.take(again).to_pylist()):
                break
        self.repeat = (int(first[again.argmin()]), int(again.min())) if len(shared) else None

    def _hashed(self, names: Sequence[str]) -> np.ndarray:
        digest = xxhash.xxh3_64_intdigest
        return np.array([digest(name.encode(), self._seed) for name in names], np.uint64)

    def __len__(self) -> int:
        return len(self._rows)

    def find_exactly(self, names: Sequence[str]) -> np.ndarray:
        if not len(self):
            return np.full(len(names), -1, np.int32)
        hashes = self._hashed(names)
        places = self._hashes.searchsorted(hashes)
        rows = self._rows.take(places, mode="clip")
        rows[self._hashes.take(places, mode="clip") != hashes] = -1
        return rows


class KnownNodes(_NameIndex):
    """A store's rows, and after them the new nodes. An id that both have names the new node."""

    place = "the new nodes or the store"

    def __init__(self, stored: StoredIds, new_ids: pa.Array, origin: object) -> None:
        self.stored = stored
        self.new: dict[str, int] = {}
        for place, name in enumerate(names_of(new_ids.to_pylist())):
            first = self.new.setdefault(name, place)
            if first != place:
                repeated = new_ids[place].as_py()
                raise InputError(
                    f"{origin}: the id {repeated!r} is in data rows {first + 1:,} and {place + 1:,}. Keep one."
                )
        self.has_floats = stored.has_floats or any(name.endswith(".0") for name in self.new)

    def __len__(self) -> int:
        return len(self.stored) + len(self.new)

    def rows_of_new(self) -> np.ndarray:
        """The store's row of each new node that it holds too, and else -1."""
        return self.stored.find_names(list(self.new))

    def find_exactly(self, names: Sequence[str]) -> np.ndarray:
        first_new = len(self.stored)
        new = self.new
        rows = iter(self.stored.find_exactly([name for name in names if name not in new]).tolist())
        return np.array([first_new + new[name] if name in new else next(rows) for name in names], np.int32)
