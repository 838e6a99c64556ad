"""The weights g_0..g_K of each kind of feature set."""

from dataclasses import dataclass

from ..options import HopWeights


@dataclass(frozen=True)
class Output:
    """A feature set that a pass saves on its way: at `depth`, that hop, or the running total times `factor`."""

    name: str
    depth: int
    factor: float = 1.0
    is_hop: bool = False
    columns: range | None = None  # those to save, if not all

    def covers(self, first: int, width: int) -> bool:
        """Whether any of its columns is in the panel that starts at `first`."""
        return self.columns is None or (first < self.columns.stop and self.columns.start < first + width)


def aug_gains(weights: HopWeights, depth: int) -> list[float]:
    """Gains whose running total, times `aug_output`'s factor, is X_aug(K) for every K up to `depth`."""
    if weights.pagerank is not None:
        return [(1 - weights.pagerank) ** k for k in range(depth + 1)]
    if weights.hop_weights:
        return [0.0, *weights.hop_weights[:depth]]
    return [0.0] + [1.0] * depth


def aug_output(weights: HopWeights, depth: int) -> Output:
    """Given weights are used as they are. The others are scaled to add up to 1."""
    factor = 1.0 if weights.hop_weights or depth == 0 else 1 / sum(aug_gains(weights, depth))
    return Output(f"aug_{depth}", depth, factor)


def hop_output(depth: int) -> Output:
    return Output(f"hop_{depth}", depth, is_hop=True)


def gpca_gains(alpha: float, steps: int) -> list[float]:
    """`steps` rounds of H <- a S H + (1 - a) X from H = X, with a = alpha / (1 + alpha), written as a sum of hops."""
    a = alpha / (1 + alpha)
    return [*((1 - a) * a**k for k in range(steps)), a**steps]
