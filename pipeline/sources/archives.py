"""A dataset in a zip. Tasks check the members that it needs, and unpack them if they cannot be read where they are."""

import zipfile
from collections.abc import Iterator
from functools import partial

import xxhash

from ...storage.checksums import READ_BYTES, fingerprint
from ...storage.errors import InputError, ResourceError
from ...storage.location import Location
from ..options import show_size
from ..runtime import progress
from ..runtime.resume import Ledger
from ..runtime.runner import LIGHT, Runner
from . import registry
from .parsing import parsing

SMALL_BYTES = 16 << 20  # a compressed member up to this size is quick to inflate for each reader
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
ENCRYPTED = 1  # a bit of a member's flags


def _blocks(archive: Location, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """A member's content. It ends in an error if it differs from the checksum in the zip."""
    with parsing(archive), archive.open() as stream, zipfile.ZipFile(stream) as opened, opened.open(member) as content:
        while block := content.read(READ_BYTES):
            progress.tick(len(block) / member.file_size)
            yield block


def _check(archive: Location, member: zipfile.ZipInfo) -> dict[str, int]:
    return {"bytes": sum(map(len, _blocks(archive, member)))}


def _unpack(archive: Location, member: zipfile.ZipInfo, folder: Location, name: str) -> dict[str, dict[str, str]]:
    digest = xxhash.xxh3_64()
    with (folder / name).create() as target:
        for block in _blocks(archive, member):
            target.write(block)
            digest.update(block)
    return {"files": {name: digest.hexdigest()}}


class Archive:
    """A zip that holds a dataset. Making one reads little more than the zip's list of files."""

    def __init__(self, file: Location) -> None:
        self.file = file
        with parsing(file):
            self.dataset = registry.recognise(file.contents)
        self._members = {self._name(member): member.zip_entry() for member in self.dataset.files}
        for member in self._members.values():
            if member.flag_bits & ENCRYPTED or member.compress_type not in METHODS:
                raise InputError(
                    f"{self.file}: {member.filename} has a password or a rare kind of compression. "
                    "Unpack the zip yourself, and give the folder."
                )

    def _name(self, member: Location) -> str:
        """Where it is unpacked: in a folder named as the zip, which is what a flat zip's dataset is called."""
        contents = self.file.contents
        return f"{contents.name}/{Location.of(member.uri).relative_to(contents)}"

    @property
    def _is_read_in_place(self) -> bool:
        compressed = [member for member in self._members.values() if member.compress_type != zipfile.ZIP_STORED]
        return all(member.file_size <= SMALL_BYTES for member in compressed)

    @property
    def unpacked_bytes(self) -> int:
        return 0 if self._is_read_in_place else sum(member.file_size for member in self._members.values())

    def prepare(self, runner: Runner, scratch: Location) -> Location:
        """Make the members ready to read, or keep what an earlier run made. Returns the layout's marker."""
        folder = scratch / "unpacked"
        files = folder / "files"
        keys = [fingerprint(name, member.file_size, member.CRC) for name, member in self._members.items()]
        if self._is_read_in_place:
            files.delete()
            keys = [fingerprint(key, self.file.state()) for key in keys]
            checks = [partial(_check, self.file, member) for member in self._members.values()]
            Ledger(runner, folder, folder).run("Checking the zip", keys, checks, LIGHT)
            return self.dataset.marker

        names = [f"files/{name}" for name in self._members]
        for leftover in set(files.files()) - {folder / name for name in names}:  # of a killed task, or of another zip
            leftover.delete()
        missing = self.unpacked_bytes - sum(file.size() for file in files.files())
        if missing > folder.free_bytes():
            raise ResourceError(
                f"Unpacking {self.file} needs {show_size(missing)} of disk at {scratch.parent.parent}, "
                f"which has {show_size(folder.free_bytes())} free."
            )
        calls = [
            partial(_unpack, self.file, member, folder, name) for name, member in zip(names, self._members.values())
        ]
        Ledger(runner, folder, folder).run("Unpacking the zip", keys, calls, LIGHT)
        return files / self._name(self.dataset.marker)
