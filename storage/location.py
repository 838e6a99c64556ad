"""A file or folder on a local disk, in S3-compatible storage, or inside a zip in either."""

from __future__ import annotations

import os
import re
import shutil
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
from pyarrow import fs

from . import s3
from .errors import InputError
from .zipped import ZipHandler

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
IN_ZIP = re.compile(r"(.*?\.zip)!(/|$)", re.IGNORECASE)  # as in graph.zip!/raw/edge.csv.gz
COPY_BYTES = 4 << 20
PathLike = str | os.PathLike[str]


@lru_cache(maxsize=4)
def _opened_zip(root: str, archive: Location, state: object) -> fs.PyFileSystem:
    """`state` is there so that a zip that has changed is listed again."""
    return fs.PyFileSystem(ZipHandler(root, archive.open))


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True, order=True)
class Location:
    """An absolute path or an `s3://` address. It holds no connection, so it travels to workers."""

    uri: str

    @classmethod
    def of(cls, path: PathLike | Location) -> Location:
        if isinstance(path, Location):
            return path
        text = os.fspath(path)
        if text.startswith("s3://"):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise InputError(f"{text}: only local paths and s3:// addresses are supported.")
        return cls(os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.uri}/{name}")

    @property
    def is_local(self) -> bool:
        """Whether the system's own calls can open `path`."""
        return not self.uri.startswith("s3://") and not IN_ZIP.match(self.uri)

    @property
    def path(self) -> str:
        return self.uri.removeprefix("s3://")

    @property
    def name(self) -> str:
        name = os.path.basename(self.uri)
        return name[: -len(".zip!")] if IN_ZIP.fullmatch(name) else name

    @property
    def parent(self) -> Location:
        return Location(os.path.dirname(self.uri))

    @property
    def contents(self) -> Location:
        """The inside of this zip, as a folder that can only be read. It is named as the zip, less the suffix."""
        return Location(f"{self.uri}!")

    @property
    def filesystem(self) -> fs.FileSystem:
        if inside := IN_ZIP.match(self.uri):
            archive = Location(inside[1])
            return _opened_zip(archive.contents.path, archive, archive.state())
        return fs.LocalFileSystem() if self.is_local else s3.filesystem()

    def zip_entry(self) -> zipfile.ZipInfo:
        """What a zip says of this member."""
        return self.filesystem.handler.member(self.path)

    def relative_to(self, folder: Location) -> str:
        return self.uri.removeprefix(folder.uri + "/")

    def is_file(self) -> bool:
        return self.filesystem.get_file_info(self.path).type == fs.FileType.File

    def is_dir(self) -> bool:
        return self.filesystem.get_file_info(self.path).type == fs.FileType.Directory

    def size(self) -> int:
        return self.filesystem.get_file_info(self.path).size

    def modified(self) -> float:
        return self.filesystem.get_file_info(self.path).mtime_ns / 1e9

    def state(self) -> tuple[int | None, ...]:
        """Numbers that change when this file is written to, replaced or removed."""
        info = self.filesystem.get_file_info(self.path)
        inode = os.stat(self.path).st_ino if self.is_local and info.is_file else None
        return info.size, info.mtime_ns, inode

    def resolved(self) -> Location:
        """With symbolic links followed."""
        return Location(os.path.realpath(self.path)) if self.is_local else self

    def sizes(self, recursive: bool = True) -> dict[Location, int]:
        """The files in this folder, with the bytes of each; none if the folder is missing."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=recursive))
        scheme = self.uri.removesuffix(self.path)
        return {Location(scheme + info.path): info.size for info in found if info.type == fs.FileType.File}

    def files(self, recursive: bool = True) -> list[Location]:
        """The files in this folder, sorted; none if the folder is missing."""
        return sorted(self.sizes(recursive))

    def total_size(self) -> int:
        return sum(self.sizes().values())

    def free_bytes(self) -> float:
        if not self.is_local:
            return float("inf")
        return shutil.disk_usage(self.path).free if os.path.exists(self.path) else self.parent.free_bytes()

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def decompressed(self) -> pa.NativeFile:
        """The content of a plain file, or of one that is compressed as its name says."""
        codec = CODECS.get(os.path.splitext(self.name)[1].lower())
        return self.filesystem.open_input_stream(self.path, compression=codec)

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    @contextmanager
    def create(self, durable: bool = False) -> Iterator[pa.NativeFile]:
        """Write a file that appears whole or not at all. A durable one also survives a power cut."""
        if IN_ZIP.match(self.uri):
            raise InputError(f"{self} is inside a zip, where nothing can be written. Give another path.")
        if not self.is_local:
            with s3.upload(self.path) as stream:
                yield stream
            return
        os.makedirs(self.parent.path, exist_ok=True)
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex[:8]}.tmp"
        try:
            with self.filesystem.open_output_stream(draft.path, compression=None) as stream:
                yield stream
            if durable:
                draft.sync()
            draft.move(self)
        except BaseException:
            draft.delete()
            raise

    def write(self, data: bytes | pa.Buffer, durable: bool = False) -> None:
        with self.create(durable) as stream:
            stream.write(data)

    def copy(self, target: Location, on_bytes: Callable[[int], None] = lambda count: None) -> None:
        """Copy this file, between any two kinds of storage. `on_bytes` is told of each piece."""
        with self.open() as source, target.create() as stream:
            while block := source.read_buffer(COPY_BYTES):
                stream.write(block)
                on_bytes(len(block))

    def sync(self) -> None:
        if self.is_local:
            _sync(self.path)

    def move(self, target: Location) -> None:
        if self.is_local:
            os.makedirs(target.parent.path, exist_ok=True)
        self.filesystem.move(self.path, target.path)

    def delete_if_empty(self) -> None:
        if self.is_local:
            with suppress(OSError):
                os.rmdir(self.path)

    def delete(self) -> None:
        """Remove this file or folder, if it is there."""
        with suppress(FileNotFoundError):
            if self.is_dir():
                self.filesystem.delete_dir(self.path)
            elif self.is_file():
                self.filesystem.delete_file(self.path)
