"""Hashing node ids: to find them, and to draw a split that holds still as a graph grows."""

import unicodedata

import numpy as np
import pyarrow as pa

from ..runtime.compiling import inlined_kernel, kernel

BATCH = 1024


@inlined_kernel
def mix(value: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def _hash(offsets: np.ndarray, data: np.ndarray, seed: np.uint64) -> np.ndarray:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    start = mix(seed + np.uint64(0x9E3779B97F4A7C15))
    for item in range(len(hashes)):
        value = start
        for at in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
            value = (value ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        hashes[item] = mix(value)
    return hashes


def composed(text: pa.Array) -> pa.Array:
    """Text with each accent joined to its letter (NFC), however it was typed."""
    return pa.array([value and unicodedata.normalize("NFC", value) for value in text.to_pylist()], text.type)


def _bytes(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each value's text starts, and the text. 7 and "7" are the same id; "007" is another."""
    text = values.cast(pa.large_string())
    if np.frombuffer(text.buffers()[2] or b"", np.uint8).max(initial=0) > 127:
        text = composed(text)
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return starts, np.frombuffer(data or b"\0", np.uint8)


def uniform(values: pa.Array, seed: int) -> np.ndarray:
    """A number in [0, 1) for each value, which depends on that value and the seed alone."""
    result = np.empty(len(values), np.float64)
    for start in range(0, len(values), 1 << 20):
        hashes = _hash(*_bytes(values.slice(start, 1 << 20)), np.uint64(seed))
        result[start : start + len(hashes)] = (hashes >> np.uint64(11)) / 2.0**53
    return result


@kernel
def _insert(slots: np.ndarray, hashes: np.ndarray, starts: np.ndarray, data: np.ndarray) -> tuple[int, int]:
    """Fill the table with (32 bits of hash, position) pairs. Returns the first repeated id's positions, or -1."""
    mask = len(slots) - 1
    for item in range(len(hashes)):
        slot, tag = np.int64(hashes[item]) & mask, np.int32(hashes[item] >> np.uint64(33))
        while slots[slot, 1] >= 0:
            other = slots[slot, 1]
            if slots[slot, 0] == tag:  # rare, so the slices cost nothing
                mine, theirs = data[starts[item] : starts[item + 1]], data[starts[other] : starts[other + 1]]
                if len(mine) == len(theirs) and (mine == theirs).all():
                    return other, item
            slot = (slot + 1) & mask
        slots[slot, 0], slots[slot, 1] = tag, item
    return -1, -1


@kernel
def _find(
    slots: np.ndarray,
    own_starts: np.ndarray,
    own_data: np.ndarray,
    hashes: np.ndarray,
    starts: np.ndarray,
    data: np.ndarray,
) -> np.ndarray:
    found, touched = np.empty(len(hashes), np.int32), np.empty(BATCH, np.int64)
    mask = len(slots) - 1
    for first in range(0, len(hashes), BATCH):
        count = min(BATCH, len(hashes) - first)
        # A look-up is three cache misses in a chain. Short loops with no branch let a batch's misses overlap.
        for at in range(count):
            touched[at] = slots[np.int64(hashes[first + at]) & mask, 1]
        for at in range(count):
            touched[at] = own_starts[max(touched[at], 0)]
        for at in range(count):
            touched[at] = own_data[min(touched[at], len(own_data) - 1)]
        for item in range(first, first + count):
            slot, tag = np.int64(hashes[item]) & mask, np.int32(hashes[item] >> np.uint64(33))
            while slots[slot, 1] >= 0:
                other = slots[slot, 1]
                if slots[slot, 0] == tag:
                    mine, theirs, length = starts[item], own_starts[other], starts[item + 1] - starts[item]
                    difference = own_starts[other + 1] - theirs - length
                    for at in range(0 if difference else length):
                        difference |= data[np.uint64(mine + at)] ^ own_data[np.uint64(theirs + at)]
                    if not difference:
                        break
                slot = (slot + 1) & mask
            found[item] = slots[slot, 1]
    return found


class IdIndex:
    """From ids to positions. Arrow's `index_in` would build its table again for every chunk of edges."""

    def __init__(self, ids: pa.Array) -> None:
        # Copies, because NumPy asks for huge pages and Arrow does not.
        self._starts, self._data = map(np.array, _bytes(ids))
        self._slots = np.full((1 << (3 * len(ids)).bit_length(), 2), -1, np.int32)
        first, again = _insert(self._slots, _hash(self._starts, self._data, np.uint64(0)), self._starts, self._data)
        self.repeat = (first, again) if first >= 0 else None

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._starts.nbytes + self._data.nbytes

    def __len__(self) -> int:
        return len(self._starts) - 1

    def find(self, ids: pa.Array) -> np.ndarray:
        """The position of each id, or -1."""
        starts, data = _bytes(ids)
        return _find(self._slots, self._starts, self._data, _hash(starts, data, np.uint64(0)), starts, data)
