"""Checks on where a job's result goes, made before the work starts."""

import os

from ..storage.errors import InputError
from ..storage.location import Location, PathLike


def lasting(path: PathLike | Location) -> Location:
    """An output's location, unless it is in the temporary copy that `ray job submit --working-dir` runs in."""
    location = Location.of(path)
    if location.is_local and "/runtime_resources/working_dir_files/" in os.path.realpath(location.path):
        raise InputError(
            f"--out {path} is inside the Ray job's working folder and would vanish with it. "
            "Give an absolute path on shared storage, or an s3:// address."
        )
    return location


def new_file(path: PathLike | Location, overwrite: bool, *suffixes: str) -> Location:
    location = lasting(path)
    if suffixes and not location.name.lower().endswith(suffixes):
        raise InputError(f"--out {path} must end in {' or '.join(suffixes)}.")
    if location.is_dir():
        raise InputError(f"--out {path} is a folder. Give the name of a file.")
    if location.is_file() and not overwrite:
        raise InputError(f"{location} exists. Give another --out, or --overwrite to replace it.")
    return location
