"""The nodes after a change: those that are given, in their order, and then the stored ones that stay."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...storage.errors import InputError
from ...storage.store import FeatureStore
from ..nodes.ids import IdIndex
from ..runtime.progress import log
from ..sources.classes import INTEGER
from ..sources.columns.ids import FLOAT_FORM, find_nodes
from ..sources.columns.labels import WHOLE_FLOAT

NOWHERE = -1


class MergedIndex(IdIndex):
    """Also maps these nodes to the old store's rows and back. A node that the other lacks is `NOWHERE`."""

    def __init__(self, ids: pa.Array, old_rows: np.ndarray, old_count: int, is_whole: bool) -> None:
        super().__init__(ids)
        self.old_rows = old_rows
        self.positions = np.full(old_count, NOWHERE, np.int32)
        self.positions[old_rows[old_rows >= 0]] = np.flatnonzero(old_rows >= 0)
        self.has_whole_file = is_whole
        self.place = "--nodes" if is_whole else "--nodes or the store, less --remove-nodes"

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.old_rows.nbytes + self.positions.nbytes

    @property
    def is_new(self) -> np.ndarray:
        return self.old_rows == NOWHERE


def _all_match(text: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(text, pattern), min_count=0).as_py()


def find_stored(index: IdIndex, ids: pa.Array) -> np.ndarray:
    """15.0 is the node 15 only in a column of numbers. Among names, 1e3 is not 1000."""
    is_numbers = _all_match(ids.cast(pa.string()), FLOAT_FORM)
    return find_nodes(index, ids) if is_numbers else index.find(ids)


def _in_one_type(stored: pa.Array, new: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Whole numbers stay so, unless a new id is none. Then all become text, as they would in one file."""
    text = new.cast(pa.string())
    if not pa.types.is_integer(stored.type):
        return stored, text.cast(stored.type)
    plain = pc.replace_substring_regex(text, WHOLE_FLOAT, r"\1")
    if _all_match(plain, r"^(0|-?[1-9]\d*)$"):
        for kind in (stored.type, pa.int64()):
            try:
                return stored.cast(kind), plain.cast(kind)
            except pa.ArrowInvalid:
                continue
    example = next((name for name in text.to_pylist() if not INTEGER.fullmatch(name)), text[0].as_py())
    log.warning(f"The store's ids are whole numbers, and {example!r} is not one of their kind. All ids become text.")
    return stored.cast(pa.string()), text


def _refuse_repeat(ids: pa.Array, given: pa.Array, repeat: Sequence[int], origin: object) -> None:
    first, again = (given[place].as_py() for place in repeat)
    raise InputError(f"{origin}: {first!r} and {again!r} both name the node {ids[repeat[0]].as_py()!r}. Keep one.")


def merge_nodes(
    store: FeatureStore, stored: IdIndex, given: pa.Array, origin: object, removed: np.ndarray | None
) -> tuple[pa.Array, MergedIndex]:
    """`removed` are rows of the store. With None, `given` is the whole graph, and so no other node stays."""
    given_rows = find_stored(stored, given)
    stays = np.full(len(store), removed is not None)
    if removed is not None:
        stays[removed] = False
        is_both = np.isin(given_rows, removed)
        if is_both.any():
            raise InputError(
                f"{origin}: the node {given[int(is_both.argmax())].as_py()!r} is in --remove-nodes too. "
                "Keep it in one of the two."
            )
    is_new = given_rows == NOWHERE
    stays[given_rows[~is_new]] = False
    old_rows = np.concatenate([given_rows, np.flatnonzero(stays)], dtype=np.int32)

    places = old_rows.astype(np.int64)  # among the stored ids, followed by the new ones
    places[np.flatnonzero(is_new)] = len(store) + np.arange(np.count_nonzero(is_new))
    ids = pa.concat_arrays(_in_one_type(store.ids, given.filter(is_new))).take(places)
    index = MergedIndex(ids, old_rows, len(store), is_whole=removed is None)
    if index.repeat and max(index.repeat) < len(given):
        _refuse_repeat(ids, given, index.repeat, origin)
    if index.repeat:
        raise InputError(f"{origin}: spell the id {given[min(index.repeat)].as_py()!r} as the store does.")
    return ids, index
