"""The fitted transforms, which travel from the store to the model: how columns become numbers, and their scaling."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from ...storage.manifest import Json
from ...storage.sparse_rows import SparseRows

DATE_PARTS = ("days", "year_sin", "year_cos", "week_sin", "week_cos", "day_sin", "day_cos")
# A column whose offset is this many times its spread is centred in float64. Below it, float32 is good to 1e-5.
LARGE_OFFSET = 64
# Standardised values are cut off here, or at the training nodes' largest if that is more.
USUAL_LIMIT = 10


@dataclass(frozen=True, kw_only=True)
class Block:
    """Adjacent features that share an origin and a scaling.

    `kind` is matrix (known by position), numbers, vector, date, missing, indices, categorical, tfidf or embedding.
    """

    kind: str
    width: int
    version: int = 2  # the format that it was fitted in, which decides how text is cut and numbers are rounded
    columns: list[str] = field(default_factory=list)
    own_file: bool = False
    vocabulary: list[str] = field(default_factory=list)
    other: bool = False  # whether a last column stands for every category that is not in the vocabulary
    idf: list[float] = field(default_factory=list)
    text_model: str | None = None
    fill_missing: float | None = None
    unknown_share: float | None = None  # of words or categories, expected in new nodes that are like the fitted ones

    # The scaling, in the order that it is applied. A list that is not empty has an entry for each feature.
    scale: str = "none"
    median: list[float] = field(default_factory=list)
    logs: list[list[float]] = field(default_factory=list)  # but here: (feature, origin, unit) for each heavy tail
    mean: list[float] = field(default_factory=list)
    deviation: list[float] = field(default_factory=list)
    limit: list[float] = field(default_factory=list)
    apart: list[int] = field(default_factory=list)  # of an l2 block, the features that are standardised instead

    def meaning(self) -> "Block":
        """What must agree for one block's unscaled values to stand in for another's."""
        plain = Block(kind=self.kind, width=self.width, columns=self.columns, vocabulary=self.vocabulary)
        return replace(plain, other=self.other, idf=self.idf, text_model=self.text_model)

    def name_of(self, feature: int) -> str:
        if self.kind in ("numbers", "missing"):
            return f"column {self.columns[feature]}"
        return f"column {self.columns[0]}" if self.columns else f"column {feature} (from 0)"


def spans(blocks: Sequence[Block]) -> Iterator[slice]:
    """The columns of each block, in a whole row."""
    start = 0
    for block in blocks:
        yield slice(start, start + block.width)
        start += block.width


def _row_norms(values: np.ndarray) -> np.ndarray:
    """Each row's length, or 1 for a zero row."""
    norms = np.sqrt(np.einsum("ij,ij->i", values, values))
    unsafe = np.flatnonzero((norms < 1e-15) | (norms > 1e15))  # their squares leave float32's range
    if len(unsafe):
        norms[unsafe] = np.linalg.norm(values[unsafe].astype(np.float64), axis=1)
        norms[norms == 0] = 1
    return norms


class Scaler:
    """Applies one block's scaling. A method that takes `first` works on a run of its columns from there on."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.logs = [(int(feature), origin, unit) for feature, origin, unit in block.logs]
        self.in_unit_row = np.full(block.width, block.scale == "l2")
        self.in_unit_row[block.apart] = False
        self.keeps_zero = self.in_unit_row | (not block.mean)
        # What is subtracted from a column, and what it is then divided by.
        offsets = list(zip(block.mean, block.deviation))
        offsets += [(origin, unit) for _, origin, unit in self.logs]
        self.offset_ratio = max((abs(offset) / spread for offset, spread in offsets), default=0.0)
        self.is_precise = block.version > 1 and self.offset_ratio > LARGE_OFFSET
        self.dtype: type[np.floating] = np.float64 if self.is_precise else np.float32
        self.median: np.ndarray = np.array(block.median, self.dtype)
        self.mean: np.ndarray = np.array(block.mean, self.dtype)
        self.deviation: np.ndarray = np.array(block.deviation, self.dtype)
        self.limit: np.ndarray = np.array(block.limit, self.dtype)
        self.least_limit = min(block.limit, default=USUAL_LIMIT)

    def standardise(self, values: np.ndarray, first: int = 0) -> np.ndarray:
        """Fill the gaps, shorten the heavy tails, centre and divide. `values` may be overwritten."""
        values = values.astype(self.dtype, copy=False)
        own = slice(first, first + values.shape[1])
        if len(self.median):
            np.copyto(values, self.median[own], where=np.isnan(values))
        for feature, origin, unit in self.logs:
            if own.start <= feature < own.stop:
                column = values[:, feature - first]
                column[:] = np.arcsinh((column.astype(np.float64) - origin) / unit)
        if len(self.mean):
            values -= self.mean[own]
            values /= self.deviation[own]
        return values

    def may_pass_limits(self, standardised: np.ndarray) -> bool:
        """One quick look, since nearly all rows are well inside them."""
        if not len(self.mean):
            return False
        return max(standardised.max(initial=0), -standardised.min(initial=0)) > self.least_limit

    def bound(self, values: np.ndarray, first: int = 0) -> None:
        """Keep a value that is far outside the training range from outweighing the rest of its row."""
        if len(self.limit):
            limit = self.limit[first : first + values.shape[1]]
            np.clip(values, -limit, limit, out=values)

    def norms(self, values: np.ndarray) -> np.ndarray:
        """From whole rows of an l2 block."""
        return _row_norms(values[:, self.in_unit_row] if self.block.apart else values)

    def divide(self, values: np.ndarray, norms: np.ndarray, first: int = 0) -> None:
        """Give the rows unit length, in place."""
        chosen = self.in_unit_row[first : first + values.shape[1]]
        if chosen.all():  # a mask makes the division slower
            np.divide(values, norms[:, None], out=values)
        else:
            np.divide(values, norms[:, None], out=values, where=chosen)

    def sparse_norms(self, values: SparseRows) -> np.ndarray:
        """Like `norms`, from unscaled rows."""
        squares = np.square(values.values, dtype=np.float64) * self.in_unit_row[values.columns]
        norms = np.sqrt(np.bincount(values.rows, squares, len(values))).astype(np.float32)
        return np.where(norms > 0, norms, 1)

    def of_moved(self) -> "Scaler":
        """For just the columns in which a zero does not stay zero."""
        block = self.block
        moved = np.flatnonzero(~self.keeps_zero).tolist()
        lists = {name: getattr(block, name) for name in ("median", "mean", "deviation", "limit")}
        own: Json = {name: [values[feature] for feature in moved if values] for name, values in lists.items()}
        logs = [[moved.index(feature), origin, unit] for feature, origin, unit in self.logs]
        return Scaler(replace(block, width=len(moved), scale="standard", apart=[], logs=logs, **own))

    def undo(self, values: np.ndarray, norms: np.ndarray | None) -> np.ndarray:
        """The unscaled values, except those that were missing or were cut off."""
        raw = values.astype(np.float64 if self.logs else self.dtype)
        if norms is not None:
            raw[:, self.in_unit_row] *= norms[:, None]
        if len(self.mean):
            raw = raw * self.deviation + self.mean
        for feature, origin, unit in self.logs:
            raw[:, feature] = np.sinh(raw[:, feature]) * unit + origin
        return raw


def side_by_side(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


class Transforms:
    """All the blocks of a graph's features, in the order of their columns, each with its scaler."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = list(blocks)
        self.width = sum(block.width for block in blocks)
        self.spans = list(spans(blocks))
        self.scalers = [Scaler(block) for block in blocks]
        self.is_positional = any(block.kind == "matrix" for block in blocks)  # some features have no names
        self.normalised = [place for place, block in enumerate(blocks) if block.scale == "l2"]

    @classmethod
    def from_json(cls, blocks: Sequence[Json]) -> "Transforms":
        return cls([Block(**{"version": 1, **block}) for block in blocks])  # format 1 saved no version

    def to_json(self) -> list[Json]:
        return [asdict(block) for block in self.blocks]

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[:, span] for span in self.spans]

    def unscale(self, values: np.ndarray, norms: np.ndarray) -> list[np.ndarray]:
        """Each block's unscaled values, from stored rows. `norms` has a column for each l2 block."""
        norms_of = dict(zip(self.normalised, norms.T))
        parts = self.split(values)
        return [scaler.undo(parts[place], norms_of.get(place)) for place, scaler in enumerate(self.scalers)]

    def sweep_weights(self) -> np.ndarray | None:
        """What each feature counts for in the choice of K, where they differ.

        Thousands of words share a unit row, so one standardised column would outweigh them all. Beside such a block
        the others are weighed down by the cube root of its width: between counting as the whole block and as one
        word. A power of two leaves the diffused values exact.
        """
        in_unit_row = np.concatenate([scaler.in_unit_row for scaler in self.scalers])
        if in_unit_row.all() or not in_unit_row.any():
            return None
        weight = 0.5 ** np.ceil(np.log2(in_unit_row.sum()) / 3)
        return np.where(in_unit_row, 1, weight).astype(np.float32)
