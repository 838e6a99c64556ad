"""Opening a model file."""

from typing import cast

from ...storage import model_file
from ...storage.location import Location, PathLike
from .description import ModelDescription
from .hybrid import Hybrid
from .model import Model


def model_of(description: ModelDescription, arrays: model_file.Arrays) -> Model:
    return (Hybrid if "edges" in description else Model)(description, arrays)


def load_model(path: PathLike | Location | Model) -> Model:
    """Open a model file. It needs neither torch nor Ray."""
    if isinstance(path, Model):
        return path
    description, arrays = model_file.load(Location.of(path), "model")
    return model_of(cast(ModelDescription, description), arrays)
