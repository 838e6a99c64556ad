"""Language models that embed text. One is recorded as NAME@REVISION, so that new nodes meet the very same weights."""

import os
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from ....storage.checksums import file_checksum, fingerprint
from ....storage.errors import InputError, ResourceError
from ....storage.location import Location
from ...runtime import machine
from ...runtime.gpu_checks import uses_gpu

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

BATCH_TEXTS = 128
DEFAULT_OWNER = "sentence-transformers"  # of a model that is named without one
FIRST_FILES = ("modules.json", "config.json")  # loading any model fetches one of these

# Threads take turns with one copy of a model: its tokeniser cannot be shared, and torch uses every core anyway.
_turn = Lock()
_loaded: dict[tuple[str, str], "SentenceTransformer"] = {}


def _name_and_revision(model: str) -> tuple[str, str | None]:
    name, _, revision = model.rpartition("@")
    return (name, revision) if name and not os.path.isdir(model) else (model, None)


def _folder_revision(folder: str) -> str:
    """A checksum of its files, but for hidden ones and the model's card."""
    paths = {path.relative_to(folder): path for path in Path(folder).rglob("*") if path.is_file()}
    used = sorted(own for own in paths if own.suffix != ".md" and not any(part[0] == "." for part in own.parts))
    return fingerprint([file_checksum(Location.of(paths[own])) for own in used])


def _hub_revision(name: str, revision: str | None) -> str | None:
    """The commit of a model that has just been loaded. The hub's cache has a folder for each."""
    from huggingface_hub import try_to_load_from_cache

    for repository in (name,) if "/" in name else (f"{DEFAULT_OWNER}/{name}", name):
        for file in FIRST_FILES:
            path = try_to_load_from_cache(repository, file, os.environ.get("SENTENCE_TRANSFORMERS_HOME"), revision)
            if isinstance(path, str):
                return Path(path).parent.name
    return revision


def _load(model: str, device: str) -> "SentenceTransformer":
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise ResourceError(
            '--text-model needs sentence-transformers. Install the extra: pip install ".[text]".'
        ) from None
    name, revision = _name_and_revision(model)
    if revision and os.path.isdir(name) and revision != _folder_revision(name):
        raise InputError(
            f"The text model in {name} has changed since the features were made with it. "
            "Put the earlier one back, or preprocess and train again."
        )
    place = "cuda" if uses_gpu(device, "--text-device") else "cpu"
    machine.limit_threads()
    try:
        return SentenceTransformer(name, revision=revision, device=place)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the text model {model}: {str(error).splitlines()[0]}") from error


def embed(texts: list[str], model: str, device: str) -> np.ndarray:
    with _turn:
        if (model, device) not in _loaded:
            _loaded[model, device] = _load(model, device)
        return _loaded[model, device].encode(texts, batch_size=BATCH_TEXTS, show_progress_bar=False)


def pinned(model: str, device: str) -> tuple[str, int]:
    """The name that stands for just these weights, and the width of their embeddings."""
    loaded = _load(model, device)
    name, given = _name_and_revision(model)
    revision = _folder_revision(name) if os.path.isdir(name) else _hub_revision(name, given)
    exact = f"{name}@{revision}" if revision else name
    _loaded[exact, device] = loaded
    return exact, embed([""], exact, device).shape[1]
