"""Ranges of .npy files and of the members of .npz files, read with no pickle."""

import io
import math
import struct
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from ...storage.errors import InputError
from ...storage.location import Location
from .parsing import parsing
from .ranges import cuts, range_stream, read_size

HEADER_READ_BYTES = 64 << 10  # holds an array's header, or a zip's list of members
ZIP_MEMBER_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the two fields that follow it


class Header(NamedTuple):
    """What a .npy file says of its array, and where in the file its values start, unless they are compressed."""

    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype
    offset: int | None


def members(file: Location) -> set[str]:
    with parsing(file), file.open() as stream, zipfile.ZipFile(stream) as archive:
        return {name.removesuffix(".npy") for name in archive.namelist()}


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    version = npy.read_magic(stream)
    return npy.read_array_header_1_0(stream) if version == (1, 0) else npy.read_array_header_2_0(stream)


def _content_offset(stream: io.BufferedReader, member: zipfile.ZipInfo) -> int:
    stream.seek(member.header_offset)
    lengths = ZIP_MEMBER_HEADER.unpack(stream.read(ZIP_MEMBER_HEADER.size))
    return member.header_offset + ZIP_MEMBER_HEADER.size + sum(lengths)


@dataclass(frozen=True)
class StoredArray:
    """A .npy file, or with `member` one array of a .npz file. Its header travels with it, and is read once."""

    file: Location
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.file}[{self.member}]" if self.member else str(self.file)

    @cached_property
    def header(self) -> Header:
        with parsing(self), self.file.open() as file, ExitStack() as stack:
            stream: IO[bytes]
            stream = buffered = io.BufferedReader(file, HEADER_READ_BYTES)
            size = file.size()
            base: int | None = 0
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(buffered))
                info = archive.getinfo(f"{self.member}.npy")
                stream = stack.enter_context(archive.open(info))
                size = info.file_size
                base = _content_offset(buffered, info) if info.compress_type == zipfile.ZIP_STORED else None
            shape, is_fortran, dtype = _read_header(stream)
            if dtype.hasobject:
                raise InputError(f"{self} holds Python objects, which need pickle. Save it as an array of numbers.")
            if size < stream.tell() + math.prod(shape) * dtype.itemsize:
                raise EOFError(f"too few bytes for shape {shape}")
            return Header(shape, is_fortran, dtype, None if base is None else base + stream.tell())

    @property
    def shape(self) -> tuple[int, ...]:
        return self.header.shape

    @property
    def dtype(self) -> np.dtype:
        return self.header.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_compressed(self) -> bool:
        """If so, it can be read only from its start."""
        return self.header.offset is None

    @contextmanager
    def _open(self, start: int, stop: int) -> Iterator[IO[bytes]]:
        """A stream that stands at value `start`. A member that is read whole is compared with its checksum."""
        offset = self.header.offset
        size = self.dtype.itemsize
        with parsing(self), self.file.open() as file:
            if offset is None or (self.member and stop - start == self.size):
                buffer_size = read_size(self.file, HEADER_READ_BYTES + stop * size, local=HEADER_READ_BYTES)
                with zipfile.ZipFile(io.BufferedReader(file, buffer_size)) as archive:
                    stream = archive.open(f"{self.member}.npy")
                    _read_header(stream)
                    stream.seek(start * size, io.SEEK_CUR)
                    yield stream
            else:
                yield range_stream(self.file, file, offset + start * size, (stop - start) * size)

    def slices(self, bounds: Sequence[int]) -> Iterator[np.ndarray]:
        """The values between each bound and the next, in storage order."""
        with self._open(bounds[0], bounds[-1]) as stream:
            for start, stop in pairwise(bounds):
                yield np.frombuffer(stream.read((stop - start) * self.dtype.itemsize), self.dtype, stop - start)

    def slice(self, start: int, stop: int) -> np.ndarray:
        (values,) = self.slices([start, stop])
        return values

    def load(self) -> np.ndarray:
        return self.slice(0, self.size).reshape(self.shape, order="F" if self.header.is_fortran else "C")

    def _fortran_rows(self, start: int, stop: int) -> np.ndarray:
        """The file holds one column after another, so a run of rows is a read from each."""
        height, width = self.shape
        size = self.dtype.itemsize
        if self.header.offset is None or stop - start == height:
            return self.load()[start:stop]
        offsets = self.header.offset + (np.arange(width) * height + start) * size
        with parsing(self), self.file.open() as file:
            columns = [file.read_at((stop - start) * size, offset) for offset in offsets.tolist()]
            return np.frombuffer(b"".join(columns), self.dtype).reshape(width, stop - start).T

    def rows(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        """A matrix's rows `start` to `stop`, `step` at a time."""
        _, width = self.shape
        if not self.header.is_fortran:
            for values in self.slices([row * width for row in cuts(start, stop, step)]):
                yield values.reshape(-1, width)
            return
        is_read_at_once = self.is_compressed or not self.file.is_local
        for low, high in pairwise([start, stop] if is_read_at_once else cuts(start, stop, step)):
            rows = self._fortran_rows(low, high)
            for first in range(0, len(rows), step):
                yield rows[first : first + step]
