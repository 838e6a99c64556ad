"""`info`: what a store or a model holds, and whether it is sound."""

from ...storage.location import Location, PathLike
from ...storage.manifest import Json
from ...storage.store import FeatureStore


def info(store: PathLike, *, verify: bool = False) -> Json:
    """A store's summary. With `verify`, every shard is read, and `damaged` names those that fail their checksum.

    For a model, whose checksum is always checked, it is what `train` returned.
    """
    if (file := Location.of(store)).is_file():
        from ..models.model import load_model

        return {"model": str(file), **load_model(file).description["result"]}
    opened = FeatureStore(store)
    return {**opened.summary(), **({"damaged": opened.verify()} if verify else {})}
