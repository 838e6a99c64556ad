"""GraphSAINT's class_map.json, scanned in blocks: `json.load` takes 3 GiB and most of the run on Yelp's."""

from collections.abc import Iterator

import numpy as np

from ...storage.errors import InputError
from ...storage.labels import Labels, lists_of
from ...storage.location import Location
from ...storage.prefetching import map_ahead
from ..runtime.compiling import kernel
from .parsing import parsing
from .source import check_class_count, labels_from_array

BLOCK_BYTES = 1 << 20  # scanned at a time
THREADS = 4  # more would wait for the reading
QUOTE, COLON, COMMA, OPEN, CLOSE, POINT, MINUS, ZERO, ONE, NINE, SPACE, BEGIN, END = b'":,[].-019 {}'
SHORTEST_ENTRY = 4  # bytes. None is shorter than "":0.
TOO_LARGE = 2**31  # a number is read no further, so it cannot overflow
NOT_A_LIST = -1  # in the place of a list's length
SOUND = -1  # in the place of the offset of a byte that makes no sense


@kernel
def _scan(text: np.ndarray, entries: np.ndarray, ones: np.ndarray) -> tuple[int, int, int]:
    """Read entries like "7": 3 or "7": [0, 1.0] into rows of (node, class or count of ones, list length).

    The places of the lists' ones go into `ones`. Returns the entries and ones read, and the offset of the first byte
    that makes no sense.
    """
    size = len(text)
    at = 0
    count = 0
    found = 0
    while True:
        while at < size and (text[at] <= SPACE or text[at] == COMMA or text[at] == BEGIN or text[at] == END):
            at += 1
        if at == size:
            return count, found, SOUND

        # The key.
        if text[at] != QUOTE:
            return count, found, at
        at += 1
        node = 0
        while at < size and ZERO <= text[at] <= NINE and node < TOO_LARGE:
            node = node * 10 + text[at] - ZERO
            at += 1
        if at == size or text[at] != QUOTE:
            return count, found, at
        at += 1
        while at < size and (text[at] <= SPACE or text[at] == COLON):
            at += 1

        if at < size and text[at] == OPEN:  # a list of zeros and ones
            at += 1
            length = 0
            found_before = found
            while at < size and text[at] != CLOSE:
                byte = text[at]
                if byte | 1 == ONE:  # or ZERO
                    # Written for a zero too, and then overwritten: a branch here would often be mispredicted.
                    ones[found] = length
                    found += byte - ZERO
                    length += 1
                    at += 1
                    if at + 1 < size and text[at] == POINT and text[at + 1] == ZERO:
                        at += 2
                    if at < size and ZERO <= text[at] <= NINE:
                        return count, found, at
                elif byte <= SPACE or byte == COMMA:
                    at += 1
                else:
                    return count, found, at
            at += 1
            value = found - found_before
        else:  # one class
            is_negative = at < size and text[at] == MINUS
            if is_negative:
                at += 1
            start = at
            value = 0
            while at < size and ZERO <= text[at] <= NINE and value < TOO_LARGE:
                value = value * 10 + text[at] - ZERO
                at += 1
            if at == start:
                return count, found, at
            if at + 1 < size and text[at] == POINT and text[at + 1] == ZERO:
                at += 2
            if is_negative:  # no label
                value = -1
            length = NOT_A_LIST
        if at > size:
            return count, found, size
        entries[count, 0] = node
        entries[count, 1] = value
        entries[count, 2] = length
        count += 1


def _start_of_last_key(text: bytes) -> int:
    """Of the last one that is whole. A block is cut there, so that no entry spans two."""
    colon = text.rfind(b":")
    closing_quote = text.rfind(b'"', 0, colon)
    return max(text.rfind(b'"', 0, closing_quote), 0)


def _blocks(file: Location) -> Iterator[tuple[int, np.ndarray]]:
    """Runs of whole entries, each with its offset in the file."""
    rest = b""
    offset = 0
    with file.open() as stream:
        while text := rest + (block := stream.read(BLOCK_BYTES)):
            if not block and not text.rstrip().endswith(b"}"):
                raise EOFError("no closing brace")
            cut = _start_of_last_key(text) if block else len(text)
            yield offset, np.frombuffer(text, np.uint8, cut)
            rest = text[cut:]
            offset += cut


def _scan_block(block: tuple[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    offset, text = block
    entries = np.empty((len(text) // SHORTEST_ENTRY + 1, 3), np.int64)
    ones = np.empty(len(text) + 1, np.int32)
    count, found, wrong = _scan(text, entries, ones)
    if wrong != SOUND:
        raise ValueError(f"unexpected {text[wrong : wrong + 12].tobytes()!r} at byte {offset + wrong}")
    return entries[:count].copy(), ones[:found].copy()


def _read_entries(file: Location) -> tuple[np.ndarray, np.ndarray]:
    """What `_scan` gives, for the whole file."""
    with parsing(file):
        scanned = map_ahead(_scan_block, _blocks(file), THREADS)
        entries, ones = map(np.concatenate, zip(*scanned))
    return entries, ones


def read_class_map(file: Location, nodes: int) -> Labels:
    entries, ones = _read_entries(file)
    keys, values, lengths = entries.T
    order = np.argsort(keys)
    if not np.array_equal(keys[order], np.arange(nodes)):
        raise InputError(f"{file} has {len(keys):,} entries. It needs one for each node from 0 to {nodes - 1:,}.")
    differs = lengths != lengths[0]
    if differs.any():
        raise InputError(f"{file}: the labels of node {keys[differs.argmax()]} differ in length from the first.")
    if lengths[0] == NOT_A_LIST:
        return labels_from_array(values[order], file)
    check_class_count(lengths[0], file)
    return Labels(lists_of(values, ones).take(order), list(range(lengths[0])))
