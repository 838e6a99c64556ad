"""Training options from a file that `tune` wrote, under those that are given."""

import json
from typing import Any

from ...storage.errors import InputError
from ...storage.location import Location, PathLike
from ...storage.manifest import Json
from ..options import Training, refuse_unknown
from ..sources.arrays import parsing


def training_options(config: PathLike | None, given: dict[str, Any]) -> Training:
    """Take the training options out of `given`. Each overrides the config file's, which overrides the default."""
    saved: Json = {}
    if config is not None:
        with parsing(config):
            saved = dict(json.loads(Location.of(config).read()))
        try:
            Training.take(left := dict(saved))
            refuse_unknown(left, Training)
        except InputError as error:
            raise InputError(f"{config}: {error}") from None
    for name, value in saved.items():
        if given.get(name) in (None, (), []):
            given[name] = value
    return Training.take(given)
