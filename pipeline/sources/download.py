"""Datasets by name: found in a cache, or downloaded, checked and only then kept."""

import hashlib
import os
import shutil
import zipfile
from http.client import HTTPException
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


def _cache() -> Path:
    return Path(os.environ.get("INFOMLP_DATA") or Path.home() / ".cache" / "infomlp")


def _download(url: str, target: Path, sha256: str | None) -> None:
    from urllib.request import urlopen

    log.info(f"Downloading {url}")
    draft = target.with_name(f".{target.name}.part")
    try:
        with urlopen(url, timeout=60) as response, open(draft, "w+b") as file:
            shutil.copyfileobj(response, file, 1 << 20)
            if response.length:
                raise ValueError("the download was cut short")
            file.seek(0)
            if file.read(512).lstrip().startswith(b"<"):
                raise ValueError("the server sent a web page")
            if target.suffix in (".zip", ".npz") and not zipfile.is_zipfile(file):
                raise ValueError("it is not a whole zip file")
            file.seek(0)
            if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                raise ValueError("its checksum differs from the published file's")
        draft.replace(target)
    except (OSError, ValueError, HTTPException) as error:
        raise InputError(
            f"Cannot download {url}: {error}. Try again, or fetch it yourself and give its path."
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def _fetch(folder: Path, urls: dict[str, str | None]) -> Location:
    from filelock import FileLock

    targets = {url: folder / url.partition("?")[0].rsplit("/", 1)[1] for url in urls}
    if not all(target.is_file() for target in targets.values()):
        with FileLock(folder / ".lock"):
            for url, target in targets.items():
                if not target.is_file():
                    _download(url, target, urls[url])
    return Location.of(folder if len(targets) > 1 else next(iter(targets.values())))


def by_address(url: str) -> Location:
    return _fetch(_cache() / hashlib.sha256(url.encode()).hexdigest()[:16], {url: None})


def by_name(name: str) -> Location:
    """`INFOMLP_MIRROR` names a server that has the same files, and `INFOMLP_DATA` the folder to keep them in."""
    folder = _cache() / name
    if any(file.suffix != ".zip" for file in folder.glob("[!.]*")) and not (folder / ".lock").exists():
        return Location.of(folder)  # put there by hand
    for cached in sorted((Path.home() / ".dgl").glob(f"{name}*")):
        if cached.name.partition("_")[0] == name and any(cached.glob("*.npz")):
            return Location.of(cached)
    mirror = os.environ.get("INFOMLP_MIRROR", "").rstrip("/")
    return _fetch(
        folder, {f"{mirror}/{url.rsplit('/', 1)[1]}" if mirror else url: SHA256.get(url) for url in URLS[name]}
    )
