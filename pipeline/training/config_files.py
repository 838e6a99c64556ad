"""Training options from a file that `tune` wrote, under those that are given."""

import json
from collections.abc import Mapping

from ...storage.errors import InputError
from ...storage.location import Location, PathLike
from ..options import Training, refuse_unknown
from ..sources.arrays import parsing


def _read(config: PathLike) -> dict[str, object]:
    with parsing(config):
        saved = dict(json.loads(Location.of(config).read()))
    try:
        refuse_unknown(saved, Training)
        Training.take(saved)
    except InputError as error:
        raise InputError(f"{config}: {error}") from None
    return saved


def training_options(config: PathLike | None, given: Mapping[str, object]) -> Training:
    """Each of `given` overrides the config file's, which overrides the default."""
    saved = {} if config is None else _read(config)
    flags = {name: value for name, value in given.items() if value not in (None, (), [])}
    return Training.take(saved | flags)
