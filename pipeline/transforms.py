"""The fitted transforms, which travel from the store to the model: how columns become numbers, and their scaling."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np

from ..storage.manifest import Json

SPARSE_DENSITY = 0.5
SPARSE_WIDTH = 100


@dataclass(frozen=True, kw_only=True)
class Block:
    """Adjacent features that share an origin and a scaling.

    `kind` is matrix (known by position), numbers, vector, indices, categorical, tfidf or embedding.
    """

    kind: str
    width: int
    columns: list[str] = field(default_factory=list)
    own_file: bool = False
    vocabulary: list[str] = field(default_factory=list)
    idf: list[float] = field(default_factory=list)
    text_model: str | None = None
    fill_missing: float | None = None
    scale: str = "none"
    mean: list[float] = field(default_factory=list)
    deviation: list[float] = field(default_factory=list)

    def meaning(self) -> "Block":
        """What must agree for one block's unscaled values to stand in for another's."""
        return replace(self, scale="none", mean=[], deviation=[], own_file=False, fill_missing=None)


def spans(blocks: Sequence[Block]) -> Iterator[slice]:
    start = 0
    for block in blocks:
        yield slice(start, start + block.width)
        start += block.width


def row_norms(values: np.ndarray) -> np.ndarray:
    """Each row's length, or 1 for a zero row."""
    norms = np.sqrt(np.einsum("ij,ij->i", values, values))
    unsafe = np.flatnonzero((norms < 1e-15) | (norms > 1e15))  # their squares leave float32's range
    if len(unsafe):
        norms[unsafe] = np.linalg.norm(values[unsafe].astype(np.float64), axis=1)
        norms[norms == 0] = 1
    return norms


class Transforms:
    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = list(blocks)
        self.width = sum(block.width for block in blocks)
        self.normalised = [span for block, span in zip(blocks, spans(blocks)) if block.scale == "l2"]
        self.standardises = any(block.scale == "standard" for block in blocks)

    @classmethod
    def from_json(cls, blocks: Sequence[Json]) -> "Transforms":
        return cls([Block(**block) for block in blocks])

    def to_json(self) -> list[Json]:
        return [asdict(block) for block in self.blocks]

    @cached_property
    def mean(self) -> np.ndarray:
        return np.concatenate([block.mean or np.zeros(block.width) for block in self.blocks]).astype(np.float32)

    @cached_property
    def deviation(self) -> np.ndarray:
        return np.concatenate([block.deviation or np.ones(block.width) for block in self.blocks]).astype(np.float32)

    def scale(self, values: np.ndarray, first: int = 0, norms: np.ndarray | None = None) -> np.ndarray:
        """Scale float32 `values` in place. Columns from `first` on need `norms`: one column for each l2 block."""
        stop = first + values.shape[1]
        if self.standardises:
            values -= self.mean[first:stop]
            values /= self.deviation[first:stop]
        for index, span in enumerate(self.normalised):
            part = values[:, max(span.start - first, 0) : max(span.stop - first, 0)]
            part /= (row_norms(part) if norms is None else norms[:, index])[:, None]
        return values

    def unscale(self, values: np.ndarray, norms: np.ndarray) -> np.ndarray:
        raw = values * self.deviation + self.mean
        for index, span in enumerate(self.normalised):
            raw[:, span] *= norms[:, index, None]
        return raw


def choose_scale(block: Block, asked: str, density: float, negative: bool) -> str:
    """`auto` gives unit rows to wide, sparse, non-negative features such as word counts, and else standardises."""
    if block.kind == "categorical":
        return "none"
    if asked != "auto":
        return asked
    counts = block.width >= SPARSE_WIDTH and density < SPARSE_DENSITY and not negative
    return "l2" if counts or block.kind in ("indices", "tfidf") else "standard"
