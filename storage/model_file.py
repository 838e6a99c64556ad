"""Models and checkpoints: one safetensors file with a JSON description and a checksum over both."""

import json

import numpy as np
import safetensors.numpy

from .checksums import checksum, fingerprint
from .errors import StoreError
from .location import Location
from .manifest import Json

VERSION = 2
DESCRIPTION = "description.json"
CHECKSUM = "checksum"
HEADER_BYTES = 1 << 20  # searched for our description: far more than the names of a model's arrays take
Arrays = dict[str, np.ndarray]


def _text(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


def _checksum(arrays: Arrays) -> str:
    return fingerprint({name: (a.dtype.str, a.shape, checksum(a.ravel())) for name, a in arrays.items()})


def save(file: Location, kind: str, description: Json, arrays: Arrays) -> None:
    # The description is a tensor of bytes: the header has a size limit, and a vocabulary can be long.
    content = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content[DESCRIPTION] = _text(json.dumps({"format": f"infomlp-{kind}", "version": VERSION, **description}))
    file.write(safetensors.numpy.save({**content, CHECKSUM: _text(_checksum(content))}), durable=True)


def is_ours(file: Location) -> bool:
    """Whether a file is a model or a checkpoint, even a damaged one: its header names our description."""
    with file.open() as stream:
        return f'"{DESCRIPTION}":{{"dtype"'.encode() in stream.read(HEADER_BYTES)


def load(file: Location, kind: str) -> tuple[Json, Arrays]:
    if not file.is_file():
        raise StoreError(f"{file} is not a {kind} file. Give the path that `infomlp train --out` wrote.")
    if not is_ours(file):
        raise StoreError(f"{file} is not an infomlp {kind}. Give the path that `infomlp train --out` wrote.")
    try:
        arrays = safetensors.numpy.load(file.read())
        recorded = arrays.pop(CHECKSUM).tobytes().decode()
        actual = _checksum(arrays)
        description = json.loads(arrays.pop(DESCRIPTION).tobytes())
        found_format = description.pop("format")
        intact = recorded == actual and found_format == f"infomlp-{kind}"
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError):
        intact = False
    if not intact:
        raise StoreError(f"{file} is damaged or is not an infomlp {kind}. Restore it, or train with --overwrite.")
    version = description.pop("version")
    if version > VERSION:
        raise StoreError(f"{file} has format version {version}; this release reads {VERSION}. Upgrade infomlp.")
    return description, arrays
