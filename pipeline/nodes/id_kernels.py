"""The compiled loops of `ids`. They are apart, so that prediction loads no Numba."""

import numpy as np

from ..runtime.compiling import inlined_kernel, kernel

BATCH = 1024  # look-ups whose memory is fetched together. That much stays in the cache.
GOLDEN_RATIO = 0x9E3779B97F4A7C15  # SplitMix64's step, which keeps a seed of 0 from mixing to 0
FNV_PRIME = 0x100000001B3
# A slot holds 31 bits of an id's hash, which spare most comparisons of text, and that id's position.
TAG = 0
POSITION = 1

type Texts = tuple[np.ndarray, np.ndarray]  # where each starts, and their bytes


@inlined_kernel
def mix(value: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def _hash_texts(offsets: np.ndarray, data: np.ndarray, seed: np.uint64, hashes: np.ndarray) -> None:
    start = mix(seed + np.uint64(GOLDEN_RATIO))
    for item in range(len(hashes)):
        value = start
        for at in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
            value = (value ^ np.uint64(data[at])) * np.uint64(FNV_PRIME)
        hashes[item] = mix(value)


def hash_texts(offsets: np.ndarray, data: np.ndarray, seed: np.uint64) -> np.ndarray:
    """FNV-1a of each text, mixed so that every bit depends on every byte."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    _hash_texts(offsets, data, seed, hashes)
    return hashes


@kernel
def _probe_slots(
    slots: np.ndarray,
    own_starts: np.ndarray,
    own_data: np.ndarray,
    hashes: np.ndarray,
    starts: np.ndarray,
    data: np.ndarray,
    found: np.ndarray,
    filled: np.ndarray,
) -> None:
    """Linear probing. `filled` is empty, or is `slots` again: then an id that is not found takes its empty slot.

    Only `filled` is written to, since an index that Ray has sent is read-only.
    """
    mask = len(slots) - 1
    for first in range(0, len(hashes), BATCH):
        stop = first + BATCH if first + BATCH < len(hashes) else len(hashes)
        # A look-up is three cache misses in a chain. Short loops with no branch let a batch's misses overlap.
        for item in range(first, stop):
            found[item] = slots[np.int64(hashes[item]) & mask, POSITION]
        touched = 0
        for item in range(first, stop):
            at = own_starts[found[item]]  # -1 gives the end of the text
            touched |= own_data[at - (at >= len(own_data))]
        found[first] = touched  # so that the compiler keeps those reads
        for item in range(first, stop):
            slot = np.int64(hashes[item]) & mask
            tag = np.int32(hashes[item] >> np.uint64(33))
            while slots[slot, POSITION] >= 0:
                other = slots[slot, POSITION]
                mine = starts[item]
                length = starts[item + 1] - mine
                if slots[slot, TAG] == tag and own_starts[other + 1] - own_starts[other] == length:
                    theirs = own_starts[other]
                    differing_bits = 0
                    for at in range(length):  # unsigned, so that Numba adds no test for a negative index
                        differing_bits |= data[np.uint64(mine + at)] ^ own_data[np.uint64(theirs + at)]
                    if differing_bits == 0:
                        break
                slot = (slot + 1) & mask
            found[item] = slots[slot, POSITION]
            if len(filled) and found[item] < 0:
                filled[slot, TAG] = tag
                filled[slot, POSITION] = item


def find_in_slots(slots: np.ndarray, own: Texts, wanted: Texts, fills: bool = False) -> np.ndarray:
    """The position of each `wanted` id among the index's `own`, or -1. One that `fills` is given its own ids."""
    hashes = hash_texts(*wanted, np.uint64(0))
    found = np.empty(len(hashes), np.int32)
    _probe_slots(slots, *own, hashes, *wanted, found, slots if fills else np.empty((0, 2), np.int32))
    return found
