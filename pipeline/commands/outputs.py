"""Checks on where a job's result goes, made before the work starts."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...storage.errors import InputError
from ...storage.location import Location, PathLike
from ...storage.locks import exclusive
from ...storage.transaction import store_of


def lasting(path: PathLike | Location) -> Location:
    """An output's location, unless it is in a store's own folders or would vanish with a Ray job."""
    location = Location.of(path)
    if location.is_local and "/runtime_resources/working_dir_files/" in location.resolved().path:
        raise InputError(
            f"--out {path} is inside the Ray job's working folder and would vanish with it. "
            "Give an absolute path on shared storage, or an s3:// address."
        )
    if store := store_of(location.resolved()):
        raise InputError(f"--out {path} would be a part of the store {store}. Give a path outside it.")
    return location


def _refuse_existing(file: Location, overwrite: bool) -> None:
    if file.is_file() and not overwrite:
        raise InputError(f"{file} exists. Give another --out, or --overwrite to replace it.")


def new_file(path: PathLike | Location, overwrite: bool, *suffixes: str, inputs: Sequence[object] = ()) -> Location:
    """`inputs` are what the job reads. Those that are paths are never replaced, even with `overwrite`."""
    location = lasting(path)
    if suffixes and not location.name.lower().endswith(suffixes):
        raise InputError(f"--out {path} must end in {' or '.join(suffixes)}.")
    if location.is_dir():
        raise InputError(f"--out {path} is a folder. Give the name of a file.")
    paths = [Location.of(given) for given in inputs if isinstance(given, str | os.PathLike | Location)]
    if location.resolved() in {given.resolved() for given in paths}:
        raise InputError(f"--out {path} is an input of this command. Give another file.")
    _refuse_existing(location, overwrite)
    return location


@contextmanager
def claimed(file: Location, overwrite: bool) -> Iterator[None]:
    """Keep other jobs from writing `file` meanwhile. This also fails early if it cannot be written."""
    lock = file.parent / f".{file.name}.writing"
    with exclusive(lock, file):
        try:
            _refuse_existing(file, overwrite)
            yield
        finally:
            lock.delete()
