"""The numbers in Thrift's compact encoding, in which Parquet writes its pages' headers and its footer."""

from collections.abc import Mapping

STOP, TRUE, FALSE, INT16, INT32, INT64, BINARY, LIST, STRUCT = 0, 1, 2, 4, 5, 6, 8, 9, 12
LONG_LIST = 15  # in place of a list's length, which then follows
DEEPEST = 16
Path = tuple[int, ...]  # the numbers of the fields, and the places in lists, that lead to a value
Fields = dict[Path, int]


def varint(number: int) -> bytes:
    """Seven bits to a byte, the lowest first. The eighth says that more follow."""
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def _encoded(value: int | bytes) -> bytes:
    if isinstance(value, bytes):
        return varint(len(value)) + value
    return varint(2 * value if value >= 0 else -2 * value - 1)


def small_struct(*values: int | bytes) -> bytes:
    """A struct whose fields are numbered from 1. Each is a 32-bit number, or another struct."""
    next_field = 1 << 4
    fields = [
        bytes([next_field | STRUCT]) + value
        if isinstance(value, bytes)
        else bytes([next_field | INT32]) + _encoded(value)
        for value in values
    ]
    return b"".join([*fields, bytes([STOP])])


class Thrift:
    """Damaged data raises `ValueError` or `IndexError`, or gives wrong numbers."""

    def __init__(self, data: memoryview | bytes) -> None:
        self.data = data
        self.position = 0
        self._spans: dict[Path, slice] = {}  # of the numbers and the strings that have been read

    def _byte(self) -> int:
        self.position += 1
        return self.data[self.position - 1]

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 64, 7):
            byte = self._byte()
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return number

    def _size(self) -> int:
        """A signed number's lowest bit is its sign. No size or count is negative."""
        return self._varint() >> 1

    def _value(self, kind: int, path: Path) -> Fields:
        if len(path) > DEEPEST:
            raise ValueError("its structure is unreadable")
        if kind == STRUCT:
            return self.struct(path)
        start = self.position
        fields: Fields = {}
        if kind in (INT16, INT32, INT64):
            fields[path] = self._size()
            self._spans[path] = slice(start, self.position)
        elif kind == BINARY:
            length = self._varint()
            self.position += length
            self._spans[path] = slice(start, self.position)
        elif kind == LIST:
            length, item_kind = divmod(self._byte(), 16)
            for place in range(self._varint() if length == LONG_LIST else length):
                fields |= self._value(item_kind, (*path, place))
        else:
            raise ValueError("its structure is unreadable")
        return fields

    def struct(self, path: Path = ()) -> Fields:
        """The whole numbers and the flags in the next struct."""
        fields: Fields = {}
        number = 0
        while (head := self._byte()) != STOP:
            step, kind = divmod(head, 16)
            number = number + step if step else self._size()
            if kind in (TRUE, FALSE):
                fields[(*path, number)] = kind == TRUE
            else:
                fields |= self._value(kind, (*path, number))
        return fields

    def rewritten(self, changes: Mapping[Path, int | bytes]) -> bytes:
        """The data, with other values for some of the numbers and strings that have been read."""
        pieces = []
        done = 0
        for path, span in self._spans.items():
            if path in changes:
                pieces += [self.data[done : span.start], _encoded(changes[path])]
                done = span.stop
        return b"".join([*pieces, self.data[done:]])
