"""What a module in `layouts/` declares, so that `preprocess` can recognise a dataset and read it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ...storage.location import Location
from ..options import Preprocessing
from ..runtime.runner import Runner
from .source import Source


def _marker_alone(marker: Location) -> list[Location]:
    return [marker]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """One way of laying out a graph in files. The "marker" is the file by which it was recognised.

    Every layout's module is imported before any is chosen, so import a slow library inside the function that uses it.
    """

    # Glob patterns for the end of the marker's path, such as "*.graphml" or "raw/data.npz". The first match counts.
    markers: tuple[str, ...]
    # From the marker to the graph.
    read: Callable[[Location, Preprocessing, Runner], Source]
    # From the marker to every file that `read` opens. They must exist, and their bytes make the store's fingerprint.
    files: Callable[[Location], list[Location]] = _marker_alone
    # Where a folder has the markers of several layouts, the highest priority wins.
    priority: int = 0
    # The `setting` of the source that `read` gives. The fingerprint needs it before anything is read.
    default_setting: Literal["transductive", "inductive"] = "transductive"
