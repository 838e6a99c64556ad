"""How far new and changed nodes are from those that a store's scaling and vocabularies were fitted on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypedDict

import numpy as np
import pyarrow as pa

from ...storage.labels import TRAIN
from ...storage.store import FeatureStore
from ..nodes.drift import FEWEST_ROWS
from ..nodes.transforms import Block, Transforms
from ..results import Novelty, ShiftedColumn, UnknownValues
from ..runtime.scratch import ArrayFile, read_array
from ..sources.source import chunk_rows
from .given_features import WITH_VOCABULARY, GivenPart, Piece

WHAT = {"tfidf": "words", "categorical": "categories", "indices": "indices"}
KEPT_NAMES = 50  # of each task's commonest unknown ones
EXAMPLES = 5
# A column has shifted if its mean has moved by this many deviations, and by more than chance allows among thousands.
SHIFT = 0.5
STANDARD_ERRORS = 5
SAMPLE_ROWS = 2048  # of the training nodes, for the columns whose scaling kept no mean
# The rows of a tally's sums.
COUNT, TOTAL, SQUARES, GAPS, AT_LIMIT = range(5)


class SavedTally(TypedDict):
    sums: int  # where they start in a scratch file
    words: list[tuple[int, int, int, dict[str, int]]]  # a block's place, its unknown, its total and its commonest


class Tally:
    """Sums over some nodes, which add up over tasks."""

    def __init__(self, transforms: Transforms) -> None:
        self.transforms = transforms
        self.sums = np.zeros((5, transforms.width))
        # By a block's place:
        self.unknown: Counter[int] = Counter()
        self.total: Counter[int] = Counter()
        self.commonest: dict[int, Counter[str]] = {}

    def _add_words(self, place: int, unknown: int, total: int, names: dict[str, int]) -> None:
        self.unknown[place] += unknown
        self.total[place] += total
        self.commonest.setdefault(place, Counter()).update(names)

    def add(self, part: GivenPart, piece: Piece, scaled: Sequence[np.ndarray], chosen: np.ndarray) -> None:
        """Take in the `chosen` rows of a piece, of which `scaled` has each block."""
        for own, (names, total) in piece.unknown(chosen).items():
            self._add_words(part.places[own], names.total(), total, dict(names.most_common(KEPT_NAMES)))
        for own, (place, raw) in enumerate(zip(part.places, piece.values)):
            scaler = self.transforms.scalers[place]
            if raw is None or not part.measured[own] or scaler.block.kind in WITH_VOCABULARY:
                continue
            values = scaled[own][chosen]
            limit = scaler.limit * (1 - 1e-3) if len(scaler.limit) else np.inf  # float16 rounds it
            squares = np.einsum("ij,ij->j", values, values, dtype=float)
            sums = [values.sum(axis=0, dtype=float), squares, np.isnan(raw)[chosen].sum(axis=0)]
            found = [np.full(len(sums[0]), len(values)), *sums, (np.abs(values) >= limit).sum(axis=0)]
            self.sums[:, self.transforms.spans[place]] += np.array(found) * part.given[own]

    def save(self, file: ArrayFile) -> SavedTally:
        words = [
            (place, self.unknown[place], self.total[place], dict(names.most_common(KEPT_NAMES)))
            for place, names in self.commonest.items()
        ]
        return SavedTally(sums=file.append(self.sums), words=words)

    def add_saved(self, file: pa.NativeFile, saved: SavedTally) -> None:
        self.sums += read_array(file, saved["sums"], self.sums.shape, np.float64)
        for words in saved["words"]:
            self._add_words(*words)


def _name_of(block: Block, feature: int) -> str:
    if block.kind == "missing":
        return f"{block.columns[feature]} (missing)"
    if block.kind == "numbers":
        return block.columns[feature]
    return f"{block.columns[0] if block.columns else 'features'}[{feature}]"


def _unknown_values(tally: Tally) -> Iterator[UnknownValues]:
    for place, names in sorted(tally.commonest.items()):
        block = tally.transforms.blocks[place]
        if names:
            yield UnknownValues(
                column=block.columns[0],
                what=WHAT[block.kind],
                share=tally.unknown[place] / tally.total[place],
                usual_share=block.unknown_share,
                commonest=sorted(names, key=lambda name: (-names[name], name))[:EXAMPLES],
            )


def _sample_rows(store: FeatureStore) -> int:
    return min(store.manifest.split_rows[TRAIN] or len(store), SAMPLE_ROWS, chunk_rows(store.manifest.features))


def _fitted_moments(store: FeatureStore, transforms: Transforms) -> tuple[np.ndarray, np.ndarray]:
    """Each scaled feature's mean and variance: 0 and 1 if it was standardised, and else from a sample."""
    is_standard = np.concatenate([~scaler.in_unit_row & bool(len(scaler.mean)) for scaler in transforms.scalers])
    if is_standard.all():
        return np.zeros(transforms.width), np.ones(transforms.width)
    sample = store.read("x", np.arange(_sample_rows(store)))
    mean, variance = sample.mean(axis=0, dtype=np.float64), sample.var(axis=0, dtype=np.float64)
    return np.where(is_standard, 0, mean), np.where(is_standard, 1, variance)


def _shifted_columns(store: FeatureStore, tally: Tally) -> list[ShiftedColumn]:
    transforms = tally.transforms
    count = tally.sums[COUNT]
    if count.max() < FEWEST_ROWS:
        return []
    fitted_mean, fitted_variance = _fitted_moments(store, transforms)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = tally.sums[TOTAL] / count
        variance = (tally.sums[SQUARES] / count - mean**2).clip(0)
        # A rare feature may be 0 throughout the sample, so the new nodes' own spread counts too.
        shift = (mean - fitted_mean) / np.sqrt(np.where(fitted_variance > 0, fitted_variance, variance))
        error = np.sqrt(np.maximum(variance, fitted_variance) * (1 / count + 1 / _sample_rows(store)))
    has_moved = np.isfinite(shift) & (np.abs(shift) > SHIFT) & (count >= FEWEST_ROWS)
    has_moved &= np.abs(mean - fitted_mean) > STANDARD_ERRORS * error
    found = [
        ShiftedColumn(column=_name_of(block, feature), shift=float(shift[span][feature]))
        for block, span in zip(transforms.blocks, transforms.spans)
        if block.kind != "date"  # new nodes are of a new period
        for feature in np.flatnonzero(has_moved[span]).tolist()
    ]
    return sorted(found, key=lambda column: -abs(column["shift"]))


def _notes(tally: Tally) -> Iterator[str]:
    """One for each block, about its worst column."""
    transforms = tally.transforms
    had_gaps = {column for block in transforms.blocks if block.kind == "missing" for column in block.columns}
    for block, span in zip(transforms.blocks, transforms.spans):
        gaps, at_limit = tally.sums[GAPS, span], tally.sums[AT_LIMIT, span]
        is_flagged = [column in had_gaps for column in block.columns]
        gaps = np.where(is_flagged, 0, gaps) if is_flagged else gaps
        if gaps.any():
            name = block.name_of(int(gaps.argmax()))
            yield f"{name}: {gaps.max():,.0f} values are missing, as none was in training. They take its median."
        if at_limit.any():
            name = block.name_of(int(at_limit.argmax()))
            yield f"{name}: {at_limit.max():,.0f} values are far outside the training range, and were cut off."


def novelty_of(store: FeatureStore, tally: Tally, nodes: int) -> Novelty:
    """`store` is the version before the change."""
    return Novelty(
        nodes=nodes, unknown=[*_unknown_values(tally)], shifted=_shifted_columns(store, tally), notes=[*_notes(tally)]
    )
