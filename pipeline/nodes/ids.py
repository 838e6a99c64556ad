"""Hashing node ids: to find them, and to draw a split that holds still as a graph grows."""

import unicodedata

import numpy as np
import pyarrow as pa

HASHED_AT_ONCE = 1 << 20  # ids, since each is copied as text first
SLOTS_FOR_AN_ID = 3  # at least, so that most look-ups end at their first slot


def composed(text: pa.Array) -> pa.Array:
    """Text with each accent joined to its letter (NFC), however it was typed."""
    values = [None if value is None else unicodedata.normalize("NFC", value) for value in text.to_pylist()]
    return pa.array(values, text.type)


def _read_only(values: np.ndarray) -> np.ndarray:
    """Numba compiles a kernel once more for an array that can be written to."""
    view = values.view()
    view.flags.writeable = False
    return view


def _bytes(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each value's text starts, and the text. 7 and "7" are the same id; "007" is another."""
    text = values.cast(pa.large_string())
    is_ascii = np.frombuffer(text.buffers()[2] or b"", np.uint8).max(initial=0) < 128
    if not is_ascii:
        text = composed(text)
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return _read_only(starts), _read_only(np.frombuffer(data or b"\0", np.uint8))


def uniform(values: pa.Array, seed: int) -> np.ndarray:
    """A number in [0, 1) for each value, which depends on that value and the seed alone."""
    from .id_kernels import hash_texts

    result = np.empty(len(values), np.float64)
    for start in range(0, len(values), HASHED_AT_ONCE):
        hashes = hash_texts(*_bytes(values.slice(start, HASHED_AT_ONCE)), np.uint64(seed))
        result[start : start + len(hashes)] = (hashes >> np.uint64(11)) / 2.0**53  # the 53 bits that float64 holds
    return result


class IdIndex:
    """From ids to positions. Arrow's `index_in` would build its table again for every chunk of edges."""

    place = "--nodes"  # where an error says that they are
    has_whole_file = True  # the edges that name them are all the graph's, so a node that none names is a sign

    def __init__(self, ids: pa.Array) -> None:
        from .id_kernels import find_in_slots

        # Copies, because NumPy asks for huge pages and Arrow does not.
        self._starts, self._data = map(np.array, _bytes(ids))
        size = 1 << (SLOTS_FOR_AN_ID * len(ids)).bit_length()  # a power of two, so that a mask picks the slot
        self._slots = np.full((size, 2), -1, np.int32)
        earlier = find_in_slots(self._slots, self._texts(), self._texts(), fills=True)
        repeats = np.flatnonzero(earlier >= 0)
        # Two positions of one id, which makes the index unusable.
        self.repeat = (int(earlier[repeats[0]]), int(repeats[0])) if len(repeats) else None

    def _texts(self) -> tuple[np.ndarray, np.ndarray]:
        return _read_only(self._starts), _read_only(self._data)

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._starts.nbytes + self._data.nbytes

    def __len__(self) -> int:
        return len(self._starts) - 1

    def find(self, ids: pa.Array) -> np.ndarray:
        """The position of each id, or -1."""
        from .id_kernels import find_in_slots

        return find_in_slots(self._slots, self._texts(), _bytes(ids))
