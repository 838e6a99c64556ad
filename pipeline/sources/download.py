"""Datasets by name: found in a cache, or downloaded, checked and only then kept."""

import hashlib
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...storage.errors import InputError
from ...storage.location import Location
from ..options import show_size
from ..runtime import progress
from ..runtime.progress import log
from .layouts import planetoid

_DGL = "https://data.dgl.ai/dataset/"
_OGB = "https://snap.stanford.edu/ogb/data/nodeproppred/"
_PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data/ind."
_BENCHMARK = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz/"
URLS = {
    **{name: [f"{_DGL}{name}.zip"] for name in ("reddit", "yelp", "flickr")},
    **{f"ogbn-{name}": [f"{_OGB}{name}.zip"] for name in ("arxiv", "products")},
    "ogbn-papers100m": [f"{_OGB}papers100M-bin.zip"],
    **{name: [f"{_PLANETOID}{name}.{part}" for part in planetoid.PARTS] for name in ("cora", "citeseer", "pubmed")},
    **{name: [f"{_BENCHMARK}amazon_electronics_{name}.npz"] for name in ("photo", "computers")},
    "cs": [f"{_BENCHMARK}ms_academic_cs.npz"],
    "physics": [f"{_BENCHMARK}ms_academic_phy.npz"],
}
# The publishers give no checksums. These are the ones that other projects pin.
SHA256 = {
    f"{_DGL}reddit.zip": "9a16353c28f8ddd07148fc5ac9b57b818d7911ea0fbe9052d66d49fc32b372bf",
    f"{_OGB}arxiv.zip": "49f85c801589ecdcc52cfaca99693aaea7b8af16a9ac3f41dd85a5f3193fe276",
    f"{_OGB}products.zip": "5ea0a112edaec2141c0a2a612dd4aed58df97ff3e1ab1a0ca8238f43cbbb50a8",
}
LOCK_NAME = ".lock"  # it also marks a folder as filled by a download, and not by hand


def _home_cache() -> Location:
    return Location.of(Path.home() / ".cache" / "infomlp")


def chosen_cache() -> Location | None:
    """The folder that the user named for datasets, if any."""
    chosen = os.environ.get("INFOMLP_DATA")
    return Location.of(chosen) if chosen else None


def _cache() -> Location:
    return chosen_cache() or _home_cache()


def _file_name(url: str) -> str:
    address = url.partition("?")[0]
    return address.rpartition("/")[2]


def _check_content(draft: Path, is_zip: bool, sha256: str | None) -> None:
    """A server that is over its quota may answer with a web page, or stop early, and still report success."""
    with draft.open("rb") as file:
        if file.read(512).lstrip().startswith(b"<"):
            raise ValueError("the server sent a web page")
        if is_zip and not zipfile.is_zipfile(file):
            raise ValueError("it is not a whole zip file")
        file.seek(0)
        if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            raise ValueError("its checksum differs from the published file's")


def copy_files(title: str, targets: dict[Location, Location]) -> None:
    """Copy each key to its value, and show the progress."""
    with progress.stage(title, sum(file.size() for file in targets)) as stage:
        for file, target in targets.items():
            file.copy(target, stage.advance)


def _download(url: str, target: Location, drafts: Location, sha256: str | None) -> None:
    """The file gets its name only once it has passed every check. A draft that may still be good is kept."""
    from .transfer import FAILURES, Transfer

    log.info(f"Downloading {url} to {target.parent}")
    transfer = Transfer(url, Path(drafts.path), target.name)
    try:
        transfer.run()
        _check_content(transfer.draft, target.name.endswith((".zip", ".npz")), sha256)
    except (*FAILURES, ValueError) as error:
        if not isinstance(error, FAILURES) or not transfer.received:
            transfer.discard()
        kept = transfer.received
        remedy = f"Run the same command to resume at {show_size(kept)}" if kept else "Try again"
        raise InputError(
            f"Cannot download {url}: {error}. {remedy}, or fetch it yourself and give its path."
        ) from error
    draft = Location.of(transfer.draft)
    if target.is_local:
        draft.sync()
        draft.move(target)
    else:
        copy_files(f"Uploading {target.name}", {draft: target})
    transfer.discard()


@contextmanager
def _taking_turns(drafts: Location) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock((drafts / LOCK_NAME).path)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        log.info(f"Waiting for another job, which is downloading to {drafts}.")
        held = lock.acquire()
    with held:
        yield


def _fetch(folder: Location, checksums: dict[str, str | None]) -> Location:
    """Download each address that `folder` lacks. Returns the file, or the folder if there are several."""
    targets = {url: folder / _file_name(url) for url in checksums}
    if not all(target.is_file() for target in targets.values()):
        drafts = folder
        if not folder.is_local:  # an object on S3 cannot be appended to
            drafts = _home_cache() / ".drafts" / folder.name
            (folder / LOCK_NAME).write(b"")
        with _taking_turns(drafts):
            for url, target in targets.items():
                if not target.is_file():  # another job may have fetched it while this one waited
                    _download(url, target, drafts, checksums[url])
    files = list(targets.values())
    return files[0] if len(files) == 1 else folder


def by_address(url: str) -> Location:
    if not _file_name(url):
        raise InputError(f"{url} names no file. Give the address of a zip.")
    return _fetch(_cache() / hashlib.sha256(url.encode()).hexdigest()[:16], {url: None})


def _is_filled_by_hand(folder: Location) -> bool:
    names = [file.relative_to(folder) for file in folder.files()]
    return LOCK_NAME not in names and any(not name.startswith(".") and not name.endswith(".zip") for name in names)


def _dgl_copy(name: str) -> Location | None:
    """DGL unpacks a dataset into a folder such as reddit_69f818f5."""
    root = Path(os.environ.get("DGL_DOWNLOAD_DIR") or Path.home() / ".dgl").expanduser()
    for folder in sorted(root.glob(f"{name}*")):
        if folder.name.partition("_")[0] == name and any(folder.glob("*.npz")):
            return Location.of(folder)
    return None


def by_name(name: str) -> Location:
    """`INFOMLP_MIRROR` names a server that has the same files, and `INFOMLP_DATA` the folder to keep them in."""
    folder = _cache() / name
    if _is_filled_by_hand(folder):
        return folder
    if copy := _dgl_copy(name):
        return copy
    mirror = os.environ.get("INFOMLP_MIRROR", "").rstrip("/")
    checksums = {}
    for url in URLS[name]:
        address = f"{mirror}/{_file_name(url)}" if mirror else url
        checksums[address] = SHA256.get(url)
    return _fetch(folder, checksums)
