"""`info`: what a store or a model holds, and whether it is sound."""

from ...storage import retiring, versions
from ...storage.location import Location, PathLike
from ...storage.store import FeatureStore
from ...storage.transaction import WORK_FOLDER
from ..results import StoreHistory, StoreInfo, TrainingResult


def history(store: FeatureStore) -> StoreHistory:
    root = store.root
    return {
        "versions": versions.summaries(root, store.manifest),
        "keep": versions.rule(store.manifest.commit),
        "held_bytes": versions.held_bytes(root, store.manifest),
        "work_bytes": (root / WORK_FOLDER).total_size(),
        "unfinished_commit": retiring.is_unfinished(root),
    }


def info(store: PathLike, *, verify: bool = False) -> StoreInfo | TrainingResult:
    """A store's summary and its versions. With `verify`, `damaged` names the shards that fail their checksum.

    For a model, whose checksum is always checked, it is what `train` returned.
    """
    if (file := Location.of(store)).is_file():
        from ..models.loading import load_model

        return {"model": str(file), **load_model(file).description["result"]}
    opened = FeatureStore(store)
    result: StoreInfo = {**opened.summary(), **history(opened)}
    if verify:
        result["damaged"] = opened.verify()
    return result
