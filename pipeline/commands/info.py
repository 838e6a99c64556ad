"""`info`: what a store or a model holds, and whether it is sound."""

from ...storage.location import Location, PathLike
from ...storage.store import FeatureStore
from ..results import StoreInfo, TrainingResult


def info(store: PathLike, *, verify: bool = False) -> StoreInfo | TrainingResult:
    """A store's summary. With `verify`, every shard is read, and `damaged` names those that fail their checksum.

    For a model, whose checksum is always checked, it is what `train` returned.
    """
    if (file := Location.of(store)).is_file():
        from ..models.loading import load_model

        return {"model": str(file), **load_model(file).description["result"]}
    opened = FeatureStore(store)
    result: StoreInfo = {**opened.summary()}
    if verify:
        result["damaged"] = opened.verify()
    return result
