"""A zip's members as read-only files that can be read at any place, with nothing unpacked."""

import io
import posixpath
import struct
import zipfile
import zlib
from collections.abc import Callable
from typing import NoReturn

import pyarrow as pa
from pyarrow import fs

LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field, which follow it
BLOCK_BYTES = 256 << 10  # inflated at a time
BUFFER_BYTES = 4 << 20
# A deflated stream can only be read forwards, so the decompressor's state is kept at this many places on the way.
MAX_CHECKPOINTS = 256
MIN_SPACING = 4 << 20
# For each position in a member's content: how many compressed bytes come before it, and the decompressor there.
Checkpoints = dict[int, tuple[int, "zlib._Decompress"]]


class _Stored(io.RawIOBase):
    """A member that is not compressed, and so is a range of the archive."""

    def __init__(self, archive: pa.NativeFile, member: zipfile.ZipInfo) -> None:
        self._archive = archive
        self._member = member
        self._position = 0
        header = archive.read_at(LOCAL_HEADER.size, member.header_offset)
        if len(header) < LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
            raise zipfile.BadZipFile("the zip's list of files is wrong")
        self._offset = member.header_offset + LOCAL_HEADER.size + sum(LOCAL_HEADER.unpack(header))

    def _content(self, start: int, stop: int) -> bytes:
        return self._archive.read_at(stop - start, self._offset + start)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._member.file_size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._member.file_size
        stop = end if size < 0 else min(self._position + size, end)
        data = self._content(self._position, stop) if stop > self._position else b""
        self._position += len(data)
        return data

    def close(self) -> None:
        self._archive.close()
        super().close()


class _Deflated(_Stored):
    """A compressed member. Each part of it is inflated once on the way to the end, and from a checkpoint after that."""

    def __init__(self, archive: pa.NativeFile, member: zipfile.ZipInfo, checkpoints: Checkpoints) -> None:
        super().__init__(archive, member)
        self._compressed = io.BufferedReader(archive, BUFFER_BYTES)
        self._checkpoints = checkpoints
        self._spacing = max(MIN_SPACING, member.file_size // MAX_CHECKPOINTS)
        checkpoints.setdefault(0, (0, zlib.decompressobj(-zlib.MAX_WBITS)))
        self._restore(0)

    def _restore(self, checkpoint: int) -> None:
        self._inflated = checkpoint
        self._consumed, decompressor = self._checkpoints[checkpoint]
        self._decompressor = decompressor.copy()

    def _inflate(self, stop: int) -> bytes:
        """The next bytes of the content, up to `stop` at most."""
        self._compressed.seek(self._offset + self._consumed)
        block = self._compressed.read(min(BLOCK_BYTES, self._member.compress_size - self._consumed))
        next_checkpoint = (self._inflated // self._spacing + 1) * self._spacing
        wanted = min(stop, next_checkpoint, self._inflated + BUFFER_BYTES) - self._inflated
        data = self._decompressor.decompress(block, wanted)
        if not data and (not block or self._decompressor.eof):
            raise EOFError("it is shorter than the zip says")
        self._consumed += len(block) - len(self._decompressor.unconsumed_tail)
        self._inflated += len(data)
        if self._inflated == next_checkpoint:
            self._checkpoints[next_checkpoint] = (self._consumed, self._decompressor.copy())
        return data

    def _content(self, start: int, stop: int) -> bytes:
        nearest = min(start // self._spacing, len(self._checkpoints) - 1) * self._spacing
        if not nearest <= self._inflated <= start:
            self._restore(nearest)
        while self._inflated < start:
            self._inflate(start)
        pieces = []
        while self._inflated < stop:
            pieces.append(self._inflate(stop))
        return b"".join(pieces)


class ZipHandler(fs.FileSystemHandler):
    """Shows a zip to pyarrow as the folder `root`."""

    def __init__(self, root: str, open_archive: Callable[[], pa.NativeFile]) -> None:
        self._open_archive = open_archive
        with open_archive() as stream, zipfile.ZipFile(stream) as archive:
            listed = [info for info in archive.infolist() if not info.is_dir() and ".." not in info.filename.split("/")]
        self._members = {self.normalize_path(f"{root}/{info.filename}"): info for info in listed}
        self._checkpoints: dict[str, Checkpoints] = {}

    def member(self, path: str) -> zipfile.ZipInfo:
        try:
            return self._members[self.normalize_path(path)]
        except KeyError:
            raise FileNotFoundError(path) from None

    def get_type_name(self) -> str:
        return "zip"

    def normalize_path(self, path: str) -> str:
        return posixpath.normpath(path)

    def _within(self, folder: str) -> list[str]:
        prefix = self.normalize_path(folder) + "/"
        return [path for path in self._members if path.startswith(prefix)]

    def _info(self, path: str) -> fs.FileInfo:
        if self.normalize_path(path) in self._members:
            return fs.FileInfo(path, fs.FileType.File, size=self.member(path).file_size)
        return fs.FileInfo(path, fs.FileType.Directory if self._within(path) else fs.FileType.NotFound)

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return [self._info(path) for path in paths]

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        folder = self.normalize_path(selector.base_dir)
        paths = [path for path in self._within(folder) if selector.recursive or posixpath.dirname(path) == folder]
        return self.get_file_info(paths)

    def open_input_file(self, path: str) -> pa.NativeFile:
        member = self.member(path)
        archive = self._open_archive()
        if member.compress_type == zipfile.ZIP_STORED:
            return pa.PythonFile(_Stored(archive, member), "r")
        if member.compress_type == zipfile.ZIP_DEFLATED:
            return pa.PythonFile(_Deflated(archive, member, self._checkpoints.setdefault(member.filename, {})), "r")
        return pa.PythonFile(zipfile.ZipFile(archive).open(member), "r")  # it starts again for each step back

    open_input_stream = open_input_file

    def _refuse(self, path: str, *arguments: object, **options: object) -> NoReturn:
        raise OSError(f"{path} is inside a zip, where nothing can be written.")

    create_dir = delete_dir = delete_dir_contents = delete_root_dir_contents = delete_file = _refuse
    move = copy_file = open_output_stream = open_append_stream = _refuse
