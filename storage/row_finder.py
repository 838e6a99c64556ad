"""Finding a node's row from its id."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ROW_MASK = np.uint64(2**32 - 1)
MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: a product's upper half depends on every bit
CHUNK = 1 << 16  # ids that are hashed at once


def _hashes(ids: pa.Array) -> np.ndarray:
    """A hash of each id in the upper half of a uint64, and zeros in the lower."""
    values = ids.to_numpy(zero_copy_only=False)
    if values.dtype.kind not in "iu":
        values = np.fromiter(map(hash, values.tolist()), np.int64, len(values))
    return values.astype(np.uint64) * MIXER & ~ROW_MASK


class RowFinder:
    """Each id's hash and row as one sorted number: 8 bytes a node, whatever the ids are.

    Python's hash of a text differs between processes, so this must not be pickled.
    """

    def __init__(self, ids: pa.Array) -> None:
        self.ids = ids
        self.entries = np.arange(len(ids), dtype=np.uint64)
        for start in range(0, len(ids), CHUNK):
            self.entries[start : start + CHUNK] |= _hashes(ids.slice(start, CHUNK))
        self.entries.sort()

    def _candidates(self, wanted: pa.Array) -> np.ndarray:
        """The rows whose ids have the hash of a wanted one."""
        hashes = _hashes(wanted)
        starts = self.entries.searchsorted(hashes)
        counts = self.entries.searchsorted(hashes | ROW_MASK, "right") - starts
        places = (starts + counts - counts.cumsum()).repeat(counts)
        places += np.arange(len(places))
        return (self.entries[places] & ROW_MASK).astype(np.int32)

    def _likeliest(self, one: pa.Array) -> int | None:
        """The row of one id, unless it is missing or another id has its hash."""
        place = min(int(self.entries.searchsorted(_hashes(one)[0])), len(self.entries) - 1)
        row = int(self.entries[place]) & int(ROW_MASK)
        return row if self.ids.slice(row, 1).equals(one) else None

    def rows(self, wanted: pa.Array) -> np.ndarray:
        """The row of each id. Raises `KeyError` with the first that is not there."""
        if wanted.null_count:
            raise KeyError(None)
        if len(wanted) == 1 and (row := self._likeliest(wanted)) is not None:
            return np.array([row], np.int32)
        candidates = self._candidates(wanted)
        known = self.ids.take(candidates)
        if known.equals(wanted):
            return candidates
        found = pc.index_in(wanted, known)
        if found.null_count:
            raise KeyError(wanted.filter(found.is_null())[0].as_py())
        return candidates[found.to_numpy()]
