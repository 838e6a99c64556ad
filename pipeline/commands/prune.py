"""`prune`: remove a store's earlier versions from the disk."""

from ...storage.errors import InputError
from ...storage.location import PathLike
from ...storage.shards import RETIRED_FOLDER
from ...storage.store import FeatureStore
from ...storage.transaction import WORK_FOLDER, writing
from ..options import show_size
from ..results import PruningResult
from ..runtime.progress import log
from .info import history


def prune(store: PathLike, *, keep: int = 1, always: bool = False, force: bool = False) -> PruningResult:
    """Delete all but the newest `keep` versions, and the unfinished work of jobs. `always` makes `keep` the rule.

    In the result, `held_bytes` and `work_bytes` are what stayed because it may be in use. `force` deletes that too.
    """
    if not isinstance(keep, int) or keep < 1:
        raise InputError(f"--keep must be a whole number from 1, not {keep!r}: the current version always stays.")
    root = FeatureStore(store, hold=False).root
    folders = (root / RETIRED_FOLDER, root / WORK_FOLDER)
    with writing(root) as transaction:
        before = sum(folder.total_size() for folder in folders)
        removed = transaction.prune(keep, force, always)
        freed = before - sum(folder.total_size() for folder in folders)
        left = history(transaction.store())
    if left["held_bytes"]:
        log.warning(
            f"{show_size(left['held_bytes'])} of removed versions are still on the disk, since a program such as a "
            "server has them open. Run `infomlp prune` again once it has moved on, or add --force."
        )
    if left["work_bytes"]:
        reason = "are no job's" if root.is_local or force else "may belong to a running job. If none runs, add --force"
        log.warning(f"{show_size(left['work_bytes'])} in {root / WORK_FOLDER} were left, since they {reason}.")
    return {"store": str(root), "removed": removed, "freed_bytes": max(freed, 0), **left}
