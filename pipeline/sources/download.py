"""Datasets by name: found in a cache, or downloaded, checked and only then kept."""

import hashlib
import os
import zipfile
from pathlib import Path

from ...storage.errors import InputError
from ...storage.location import Location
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


TIMEOUT_SECONDS = 60  # of silence from the server, not for the whole file
CHUNK_BYTES = 1 << 20  # pooch's default of 1 KB is too slow for files of many GB
LOCK_NAME = ".lock"  # it also marks a folder as filled by a download, and not by hand


def _cache() -> Path:
    return Path(os.environ.get("INFOMLP_DATA") or Path.home() / ".cache" / "infomlp")


def _file_name(url: str) -> str:
    address = url.partition("?")[0]
    return address.rpartition("/")[2]


def _check_content(draft: Path, is_zip: bool) -> None:
    """A server that is over its quota may answer with a web page, or stop early, and still report success."""
    with draft.open("rb") as file:
        if file.read(512).lstrip().startswith(b"<"):
            raise ValueError("the server sent a web page")
    if is_zip and not zipfile.is_zipfile(draft):
        raise ValueError("it is not a whole zip file")


def _download(url: str, target: Path, sha256: str | None) -> None:
    """The file gets its name only once it has passed every check."""
    import pooch

    log.info(f"Downloading {url}")
    # One fixed name, so that the next attempt overwrites what a killed job left.
    draft = target.with_name(f".{target.name}.part")
    try:
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=CHUNK_BYTES)(url, str(draft), None)
        _check_content(draft, is_zip=target.suffix in (".zip", ".npz"))
        if sha256 and pooch.file_hash(str(draft)) != sha256:
            raise ValueError("its checksum differs from the published file's")
        draft.replace(target)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot download {url}: {error}. Try again, or fetch it yourself and give its path."
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def _fetch(folder: Path, checksums: dict[str, str | None]) -> Location:
    """Download each address that `folder` lacks. Returns the file, or the folder if there are several."""
    from filelock import FileLock

    targets = {url: folder / _file_name(url) for url in checksums}
    if not all(target.is_file() for target in targets.values()):
        with FileLock(folder / LOCK_NAME):
            for url, target in targets.items():
                if not target.is_file():  # another job may have fetched it while this one waited
                    _download(url, target, checksums[url])
    files = list(targets.values())
    return Location.of(files[0] if len(files) == 1 else folder)


def by_address(url: str) -> Location:
    folder = _cache() / hashlib.sha256(url.encode()).hexdigest()[:16]
    return _fetch(folder, {url: None})


def _is_filled_by_hand(folder: Path) -> bool:
    has_unpacked_files = any(file.suffix != ".zip" for file in folder.glob("[!.]*"))
    return has_unpacked_files and not (folder / LOCK_NAME).exists()


def by_name(name: str) -> Location:
    """`INFOMLP_MIRROR` names a server that has the same files, and `INFOMLP_DATA` the folder to keep them in."""
    folder = _cache() / name
    if _is_filled_by_hand(folder):
        return Location.of(folder)
    for cached in sorted((Path.home() / ".dgl").glob(f"{name}*")):
        if cached.name.partition("_")[0] == name and any(cached.glob("*.npz")):
            return Location.of(cached)
    mirror = os.environ.get("INFOMLP_MIRROR", "").rstrip("/")
    checksums = {}
    for url in URLS[name]:
        address = f"{mirror}/{_file_name(url)}" if mirror else url
        checksums[address] = SHA256.get(url)
    return _fetch(folder, checksums)
