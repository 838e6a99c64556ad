"""Hashing node ids: to find them, and to draw a split that holds still as a graph grows."""

import unicodedata

import numpy as np
import pyarrow as pa

from ..runtime.compiling import inlined_kernel, kernel

BATCH = 1024  # look-ups whose memory is fetched together. That much stays in the cache.
HASHED_AT_ONCE = 1 << 20  # ids, since each is copied as text first
GOLDEN_RATIO = 0x9E3779B97F4A7C15  # SplitMix64's step, which keeps a seed of 0 from mixing to 0
FNV_PRIME = 0x100000001B3
SLOTS_FOR_AN_ID = 3  # at least, so that most look-ups end at their first slot
# A slot holds 31 bits of an id's hash, which spare most comparisons of text, and that id's position.
TAG = 0
POSITION = 1


@inlined_kernel
def mix(value: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def _hash(offsets: np.ndarray, data: np.ndarray, seed: np.uint64) -> np.ndarray:
    """FNV-1a of each text, mixed so that every bit depends on every byte."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    start = mix(seed + np.uint64(GOLDEN_RATIO))
    for item in range(len(hashes)):
        value = start
        for at in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
            value = (value ^ np.uint64(data[at])) * np.uint64(FNV_PRIME)
        hashes[item] = mix(value)
    return hashes


def composed(text: pa.Array) -> pa.Array:
    """Text with each accent joined to its letter (NFC), however it was typed."""
    values = [None if value is None else unicodedata.normalize("NFC", value) for value in text.to_pylist()]
    return pa.array(values, text.type)


def _bytes(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each value's text starts, and the text. 7 and "7" are the same id; "007" is another."""
    text = values.cast(pa.large_string())
    is_ascii = np.frombuffer(text.buffers()[2] or b"", np.uint8).max(initial=0) < 128
    if not is_ascii:
        text = composed(text)
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return starts, np.frombuffer(data or b"\0", np.uint8)


def uniform(values: pa.Array, seed: int) -> np.ndarray:
    """A number in [0, 1) for each value, which depends on that value and the seed alone."""
    result = np.empty(len(values), np.float64)
    for start in range(0, len(values), HASHED_AT_ONCE):
        hashes = _hash(*_bytes(values.slice(start, HASHED_AT_ONCE)), np.uint64(seed))
        result[start : start + len(hashes)] = (hashes >> np.uint64(11)) / 2.0**53  # the 53 bits that float64 holds
    return result


@kernel
def _insert(slots: np.ndarray, hashes: np.ndarray, starts: np.ndarray, data: np.ndarray) -> tuple[int, int]:
    """Fill the slots by linear probing. Returns both positions of the first id that repeats, or -1 twice."""
    mask = len(slots) - 1
    for item in range(len(hashes)):
        slot = np.int64(hashes[item]) & mask
        tag = np.int32(hashes[item] >> np.uint64(33))
        while slots[slot, POSITION] >= 0:
            other = slots[slot, POSITION]
            if slots[slot, TAG] == tag:  # rare, so the slices cost nothing
                mine = data[starts[item] : starts[item + 1]]
                theirs = data[starts[other] : starts[other + 1]]
                if len(mine) == len(theirs) and (mine == theirs).all():
                    return other, item
            slot = (slot + 1) & mask
        slots[slot, TAG] = tag
        slots[slot, POSITION] = item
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
    """The position, among the index's own ids, of each id in `starts` and `data`. An empty slot gives -1."""
    found = np.empty(len(hashes), np.int32)
    touched = np.empty(BATCH, np.int64)
    mask = len(slots) - 1
    for first in range(0, len(hashes), BATCH):
        count = min(BATCH, len(hashes) - first)
        # A look-up is three cache misses in a chain. Short loops with no branch let a batch's misses overlap.
        for at in range(count):
            touched[at] = slots[np.int64(hashes[first + at]) & mask, POSITION]
        for at in range(count):
            touched[at] = own_starts[max(touched[at], 0)]
        for at in range(count):
            touched[at] = own_data[min(touched[at], len(own_data) - 1)]
        for item in range(first, first + count):
            slot = np.int64(hashes[item]) & mask
            tag = np.int32(hashes[item] >> np.uint64(33))
            while slots[slot, POSITION] >= 0:
                other = slots[slot, POSITION]
                if slots[slot, TAG] == tag:
                    mine = starts[item]
                    theirs = own_starts[other]
                    length = starts[item + 1] - mine
                    if own_starts[other + 1] - theirs == length:
                        differing_bits = 0
                        for at in range(length):  # unsigned, so that Numba adds no test for a negative index
                            differing_bits |= data[np.uint64(mine + at)] ^ own_data[np.uint64(theirs + at)]
                        if differing_bits == 0:
                            break
                slot = (slot + 1) & mask
            found[item] = slots[slot, POSITION]
    return found


class IdIndex:
    """From ids to positions. Arrow's `index_in` would build its table again for every chunk of edges."""

    place = "--nodes"  # where an error says that they are

    def __init__(self, ids: pa.Array) -> None:
        # Copies, because NumPy asks for huge pages and Arrow does not.
        self._starts, self._data = map(np.array, _bytes(ids))
        size = 1 << (SLOTS_FOR_AN_ID * len(ids)).bit_length()  # a power of two, so that a mask picks the slot
        self._slots = np.full((size, 2), -1, np.int32)
        hashes = _hash(self._starts, self._data, np.uint64(0))
        first, again = _insert(self._slots, hashes, self._starts, self._data)
        self.repeat = (first, again) if first >= 0 else None  # two positions of one id, which makes the index unusable

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._starts.nbytes + self._data.nbytes

    def __len__(self) -> int:
        return len(self._starts) - 1

    def find(self, ids: pa.Array) -> np.ndarray:
        """The position of each id, or -1."""
        starts, data = _bytes(ids)
        return _find(self._slots, self._starts, self._data, _hash(starts, data, np.uint64(0)), starts, data)
