"""A file or folder on a local disk or in S3-compatible storage."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
from pyarrow import fs

from .errors import InputError

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
PathLike = str | os.PathLike[str]


@cache
def _s3(process: int, endpoint: str | None, region: str | None) -> fs.FileSystem:
    """One client for each process: connections do not survive a fork."""
    # Background writes would queue uploads in memory without bound.
    return fs.S3FileSystem(endpoint_override=endpoint, region=region, request_timeout=120, background_writes=False)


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
        return not self.uri.startswith("s3://")

    @property
    def path(self) -> str:
        return self.uri.removeprefix("s3://")

    @property
    def name(self) -> str:
        return os.path.basename(self.uri)

    @property
    def parent(self) -> Location:
        return Location(os.path.dirname(self.uri))

    @property
    def filesystem(self) -> fs.FileSystem:
        if self.is_local:
            return fs.LocalFileSystem()
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        return _s3(os.getpid(), os.environ.get("AWS_ENDPOINT_URL"), region)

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

    def files(self, recursive: bool = True) -> list[Location]:
        """The files in this folder, sorted; none if the folder is missing."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=recursive))
        scheme = "" if self.is_local else "s3://"
        return sorted(Location(scheme + info.path) for info in found if info.type == fs.FileType.File)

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
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex[:8]}.tmp"
        if self.is_local:
            os.makedirs(self.parent.path, exist_ok=True)
        elif not (durable and self.is_file()):
            draft = self  # an upload appears only when it ends, and a move there is a copy of at most 5 GB
        try:
            with self.filesystem.open_output_stream(draft.path, compression=None) as stream:
                yield stream
            if durable:
                draft.sync()
            if draft is not self:
                draft.move(self)
        except BaseException:
            draft.delete()
            raise

    def write(self, data: bytes | pa.Buffer, durable: bool = False) -> None:
        with self.create(durable) as stream:
            stream.write(data)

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
