"""GraphSAINT's class_map.json, scanned in blocks: `json.load` takes 3 GiB and most of the run on Yelp's."""

import numpy as np

from ...storage.errors import InputError
from ...storage.labels import Labels, lists_of
from ...storage.location import Location
from ..runtime.compiling import kernel
from .arrays import parsing
from .source import check_class_count, labels_from_array

BLOCK_BYTES = 4 << 20
QUOTE, COLON, COMMA, OPEN, CLOSE, POINT, MINUS, ZERO, ONE, NINE, SPACE, BEGIN, END = b'":,[].-019 {}'


@kernel
def _scan(text: np.ndarray, entries: np.ndarray, ones: np.ndarray) -> tuple[int, int, int]:
    """Read whole entries into rows of (node, class or count of ones, list length or -1).

    Returns the entries and ones read, and the offset of the first byte that makes no sense, or -1.
    """
    at, count, found, size = 0, 0, 0, len(text)
    while True:
        while at < size and (text[at] <= SPACE or text[at] == COMMA or text[at] == BEGIN or text[at] == END):
            at += 1
        if at == size:
            return count, found, -1
        if text[at] != QUOTE:
            return count, found, at
        node, at = 0, at + 1
        while at < size and ZERO <= text[at] <= NINE and node < 2**31:
            node, at = node * 10 + text[at] - ZERO, at + 1
        if at == size or text[at] != QUOTE:
            return count, found, at
        at += 1
        while at < size and (text[at] <= SPACE or text[at] == COLON):
            at += 1
        if at < size and text[at] == OPEN:
            length, before, at = 0, found, at + 1
            while at < size and text[at] != CLOSE:
                byte = text[at]
                if byte in (ZERO, ONE):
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
            value, at = found - before, at + 1
        else:
            negative = at < size and text[at] == MINUS
            at += negative
            value, length, start = 0, -1, at
            while at < size and ZERO <= text[at] <= NINE and value < 2**31:
                value, at = value * 10 + text[at] - ZERO, at + 1
            if at == start:
                return count, found, at
            if at + 1 < size and text[at] == POINT and text[at + 1] == ZERO:
                at += 2
            value = -1 if negative else value
        if at > size:
            return count, found, size
        entries[count, 0], entries[count, 1], entries[count, 2] = node, value, length
        count += 1


def read_class_map(file: Location, nodes: int) -> Labels:
    all_entries, all_ones, rest, offset = [], [], b"", 0
    with parsing(file), file.open() as stream:
        while text := rest + (block := stream.read(BLOCK_BYTES)):
            # Cut before the last key that is whole, so that no entry spans two blocks.
            cut = max(text.rfind(b'"', 0, text.rfind(b'"', 0, text.rfind(b":"))), 0) if block else len(text)
            if not block and not text.rstrip().endswith(b"}"):
                raise EOFError("no closing brace")
            entries, ones = np.empty((cut // 4 + 1, 3), np.int64), np.empty(cut + 1, np.int32)
            count, found, wrong = _scan(np.frombuffer(text, np.uint8, cut), entries, ones)
            if wrong >= 0:
                raise ValueError(f"unexpected {text[wrong : wrong + 12]!r} at byte {offset + wrong}")
            all_entries.append(entries[:count].copy())
            all_ones.append(ones[:found].copy())
            rest, offset = text[cut:], offset + cut
        keys, values, lengths = np.concatenate(all_entries).T
    order = np.argsort(keys)
    if not np.array_equal(keys[order], np.arange(nodes)):
        raise InputError(f"{file} has {len(keys):,} entries. It needs one for each node from 0 to {nodes - 1:,}.")
    if (lengths != lengths[0]).any():
        raise InputError(
            f"{file}: the labels of node {keys[np.argmax(lengths != lengths[0])]} differ in length from the first."
        )
    if lengths[0] < 0:
        return labels_from_array(values[order], file)
    check_class_count(lengths[0], file)
    return Labels(lists_of(values, np.concatenate(all_ones)).take(order), list(range(lengths[0])))
