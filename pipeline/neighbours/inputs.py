"""What the networks that read edges are given: a node's rows of the neighbour sets, scaled and grouped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..nodes.transforms import Transforms
from .columns import FeatureColumns, LabelColumns
from .label_codes import narrowed

# The groups. A dot keeps their names apart from those of a store's own sets.
NEAR = "edges.near"  # the components at hop 1
FAR = "edges.far"  # and at hop 2
KNOWN = "edges.known"  # the neighbours' labels, the degree, and the node's own numbers
SMOOTH = "edges.smooth"  # the deep sum, for where labels are few
LINKED = "edges.linked"  # 1 if the node has an edge

STEPS = 8  # a number is also given as ramps between so many quantiles, which lets a network cut it as a tree would
MOST_NUMBERS = 48  # more columns than these are an embedding, which has no use for cuts
UNLABELLED = 1e-3  # keeps the shares of classes finite where no neighbour has a label
FURTHEST = 12  # a scaled value is cut off here
WHITENING = 0.5  # the power of its spread by which a component is divided
SMOOTH_SIZE = 0.5


class Rows(NamedTuple):
    """Some nodes' `numbers`, and their rows of the two neighbour sets."""

    numbers: np.ndarray
    features: np.ndarray
    labels: np.ndarray


def number_columns(transforms: Transforms) -> np.ndarray:
    """The features that are measurements, and not words or categories."""
    is_number = [
        ~scaler.in_unit_row & (scaler.block.kind not in ("categorical", "missing")) for scaler in transforms.scalers
    ]
    columns = np.flatnonzero(np.concatenate(is_number))
    return columns if len(columns) <= MOST_NUMBERS else columns[:0]


def _fit_ramps(values: np.ndarray) -> np.ndarray:
    """Three rows: each ramp's column, where it leaves 0, and where it reaches 1."""
    ramps = [np.empty((3, 0))]
    for column, quantiles in enumerate(np.quantile(values, np.linspace(0, 1, STEPS + 1), axis=0).T):
        knots = np.unique(quantiles.astype(np.float32))
        knots = knots[np.diff(knots, prepend=-np.inf) > 1e-4 * np.ptp(knots)]
        if len(knots) > 2:
            ramps.append(np.stack([np.full(len(knots) - 1, column), knots[:-1], knots[1:]]))
    return np.hstack(ramps, dtype=np.float32)


def _outgoing(both_ways: np.ndarray, incoming: np.ndarray, incoming_share: np.ndarray) -> np.ndarray:
    """The mean over outgoing edges is what is left of the mean over all."""
    rest = both_ways[:, : incoming.shape[1]] - incoming_share * incoming
    return np.divide(rest, 1 - incoming_share, out=np.zeros_like(rest), where=incoming_share < 0.999)


def _clipped(values: np.ndarray, lowest: float, highest: float) -> np.ndarray:
    """In place. For one row, `clip` takes twice as long."""
    return np.minimum(np.maximum(values, lowest, out=values), highest, out=values)


def _spread(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The root mean square of centred values, or 1 where they hardly vary."""
    spread = np.sqrt(np.square(values).mean(axis=axis))
    return np.where(spread > 1e-5, spread, 1)


class Part(NamedTuple):
    """Adjacent columns of a group. `evenness` is 0 if they share one scale, and 1 if each has its own."""

    values: np.ndarray
    evenness: float = 0
    size: float | None = 1  # their root mean square once scaled. With None they are only centred.


@dataclass(frozen=True)
class Inputs:
    """`arrays` are what `fit` finds, and are saved with the model."""

    features: FeatureColumns
    labels: LabelColumns
    numbers: np.ndarray  # their columns in x
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def fit(self, sample: Rows, priors: np.ndarray) -> "Inputs":
        """`sample` is of training nodes, and `priors` is the mean of their labels' codes."""
        self.arrays["priors"] = priors.astype(np.float32)
        self.arrays["ramps"] = _fit_ramps(self._measurements(sample))
        for group in (NEAR, FAR, KNOWN, SMOOTH):
            means, scales = [], []
            for values, evenness, size in self._parts(group, sample):
                means.append(values.mean(axis=0))
                centred = values - means[-1]
                scale = _spread(centred, axis=0) ** -evenness
                scales.append(scale if size is None else scale * size / _spread(centred * scale))
            self.arrays[f"{group}.mean"] = np.concatenate(means, dtype=np.float32)
            self.arrays[f"{group}.scale"] = np.concatenate(scales, dtype=np.float32)
        return self

    @property
    def widths(self) -> dict[str, int]:
        return {LINKED: 1} | {group: len(self.arrays[f"{group}.mean"]) for group in (NEAR, FAR, KNOWN, SMOOTH)}

    def of(self, rows: Rows, groups: Sequence[str]) -> Mapping[str, np.ndarray]:
        return {group: self._group(group, rows) for group in groups}

    def _group(self, group: str, rows: Rows) -> np.ndarray:
        if group == LINKED:
            return (rows.features[:, :1] > 0).astype(np.float32)
        values = np.concatenate([part.values for part in self._parts(group, rows)], axis=1, dtype=np.float32)
        values -= self.arrays[f"{group}.mean"]
        values *= self.arrays[f"{group}.scale"]
        return _clipped(values, -FURTHEST, FURTHEST)

    def _components(self, rows: Rows, hop: int) -> np.ndarray:
        span = self.features.hops[hop]
        return rows.features[:, span.start + self.features.degree_width : span.stop]

    def _incoming_share(self, rows: Rows) -> np.ndarray:
        return rows.features[:, self.features.degree_width - 1, None]

    def _measurements(self, rows: Rows) -> np.ndarray:
        """The node's own numbers, the columns of the degree at hops 0 to 2, and each relation's count and share."""
        width = self.features.degree_width
        parts = [rows.numbers, *[rows.features[:, hop.start : hop.start + width] for hop in self.features.hops]]
        if self.features.typed:
            counts = rows.features[:, [span.start for span in self.features.typed]]
            parts += [counts, np.expm1(counts) / np.expm1(rows.features[:, :1]).clip(min=1)]
        return np.concatenate(parts, axis=1)

    @cached_property
    def _usual_code(self) -> np.ndarray:
        return np.append(self.arrays["priors"], np.float32(1))[None]

    @cached_property
    def _ramps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each one's column, start and length."""
        columns, starts, stops = self.arrays["ramps"]
        return columns.astype(int), starts, stops - starts

    def _label_parts(self, rows: Rows) -> list[Part]:
        """For each mean of codes: how its labelled part differs from all training nodes, and how large that part is."""
        means = [rows.labels[:, hop] for hop in self.labels.hops]
        if self.labels.directed:
            incoming = rows.labels[:, self.labels.incoming]
            means += [incoming, _outgoing(means[0], incoming, self._incoming_share(rows))]
        parts = []
        for mean in [*means, *(rows.labels[:, span] for span in self.labels.typed)]:
            labelled = np.maximum(mean[:, -1:], 0)
            priors = narrowed(self._usual_code, mean.shape[1])[:, :-1]
            parts.append(Part((mean[:, :-1] - labelled * priors) / (labelled + UNLABELLED)))
            parts.append(Part(2 * np.sqrt(labelled), size=None))
        return parts

    def _smooth(self, rows: Rows) -> np.ndarray:
        total = rows.features[:, self.features.deep]
        return total / np.linalg.norm(total, axis=1, keepdims=True).clip(min=1e-12)

    def _parts(self, group: str, rows: Rows) -> list[Part]:
        if group == SMOOTH:
            return [Part(self._smooth(rows), size=SMOOTH_SIZE)]
        if group == FAR:
            return [Part(self._components(rows, 2), WHITENING)]
        if group == NEAR:
            means = [self._components(rows, 1)]
            if self.features.directed:
                incoming = rows.features[:, self.features.incoming][:, self.features.degree_width :]
                means += [incoming, _outgoing(means[0], incoming, self._incoming_share(rows))]
            means += [rows.features[:, span][:, 1:] for span in self.features.typed]
            return [Part(mean, WHITENING) for mean in means]
        measurements = self._measurements(rows)
        columns, starts, lengths = self._ramps
        ramps = _clipped((measurements.take(columns, axis=1) - starts) / lengths, 0, 1)
        return [*self._label_parts(rows), Part(measurements, evenness=1), Part(2 * ramps, size=None)]
