"""The compiled loops of `ids`. They are apart, so that prediction loads no Numba."""

import numpy as np

from ..runtime.compiling import inlined_kernel, kernel

BATCH = 1024  # look-ups whose memory is fetched together. That much stays in the cache.
GOLDEN_RATIO = 0x9E3779B97F4A7C15  # SplitMix64's step, which keeps a seed of 0 from mixing to 0
FNV_PRIME = 0x100000001B3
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
def hash_texts(offsets: np.ndarray, data: np.ndarray, seed: np.uint64) -> np.ndarray:
    """FNV-1a of each text, mixed so that every bit depends on every byte."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    start = mix(seed + np.uint64(GOLDEN_RATIO))
    for item in range(len(hashes)):
        value = start
        for at in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
            value = (value ^ np.uint64(data[at])) * np.uint64(FNV_PRIME)
        hashes[item] = mix(value)
    return hashes


@kernel
def fill_slots(slots: np.ndarray, hashes: np.ndarray, starts: np.ndarray, data: np.ndarray) -> tuple[int, int]:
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
def find_in_slots(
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
