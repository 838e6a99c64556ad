"""Bringing a dataset that was given by name or address to where a job's tasks can read it."""

from ...storage.checksums import fingerprint
from ...storage.errors import InputError, ResourceError
from ...storage.location import Location
from ..options import Resources, show_size
from ..runtime.placement import ray_address
from ..runtime.progress import log
from ..runtime.runner import Runner
from ..sources import download, registry


def is_within_reach(dataset: Location, runner: Runner, resources: Resources) -> bool:
    """Whether every task can read a downloaded dataset where it lies."""
    if not dataset.is_local or ray_address(resources) in (None, "local"):
        return True
    chosen = download.chosen_cache()
    if chosen is None or not dataset.uri.startswith(f"{chosen}/"):
        return False  # even if today's nodes see the driver's home, one that joins later may not
    try:
        runner.check_visible(_files(dataset))
    except InputError:
        return False
    return True


def _files(dataset: Location) -> list[Location]:
    return [dataset] if dataset.is_file() else registry.recognise(dataset).files


def shared_copy(dataset: Location, scratch: Location) -> Location:
    """Copy a dataset into a store's scratch folder, which every node sees. What an earlier run copied is kept."""
    files = _files(dataset)
    copies = scratch / "copied"
    folder = copies / fingerprint([(file.uri, file.state()) for file in files])
    targets = {file: folder / file.relative_to(dataset.parent) for file in files}
    for leftover in set(copies.files()) - set(targets.values()):
        leftover.delete()
    left = {file: target for file, target in targets.items() if target.size() != file.size()}
    size = sum(file.size() for file in left)
    if size > folder.free_bytes():
        raise ResourceError(
            f"Copying {dataset} for the workers needs {show_size(size)} of disk at {scratch.parent.parent}, which has "
            f"{show_size(folder.free_bytes())} free. The download is kept."
        )
    if left:
        log.info(f"Copying {dataset} for the workers. To save that, set INFOMLP_DATA to a place that they all see.")
        download.copy_files("Copying the dataset", left)
    return folder / dataset.name
