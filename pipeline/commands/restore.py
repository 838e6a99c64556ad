"""`restore`: make an earlier version of a store the current one again."""

from ...storage import versions
from ...storage.location import Location, PathLike
from ...storage.manifest import Manifest
from ...storage.store import FeatureStore
from ...storage.transaction import writing
from ..results import StoreInfo
from ..runtime.progress import log
from .info import history


def restore(store: PathLike, version: int) -> StoreInfo:
    """Commit the content of a version that `info` lists as a new version. Returns what `info` then does."""
    root = Location.of(store)
    if not versions.kept_numbers(root):  # with those, even a store whose manifest is damaged can be restored
        Manifest.read(root)
    with writing(root) as transaction:
        if not transaction.restore(version):
            log.info(f"{root} is as version {version} was already.")
    opened = FeatureStore(root)
    return {**opened.summary(), **history(opened)}
