"""`info`: what a store holds, and whether it is sound."""

from ..storage.location import PathLike
from ..storage.manifest import Json
from ..storage.store import FeatureStore


def info(store: PathLike, *, verify: bool = False) -> Json:
    """A store's summary. With `verify`, every shard is read, and `damaged` names those that fail their checksum."""
    opened = FeatureStore(store)
    return {**opened.summary(), **({"damaged": opened.verify()} if verify else {})}
