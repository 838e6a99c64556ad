"""Choosing and fitting each block's scaling, from the training nodes alone.

Every rule for a continuous column looks at its shape and never at its units, so the same column in other units, or
with another zero, is stored as the same numbers.
"""

import warnings
from dataclasses import replace

import numpy as np

from .moments import Moments
from .transforms import LARGE_OFFSET, USUAL_LIMIT, Block, Scaler

NEVER_SCALED = ("categorical", "missing")
ALWAYS_COUNTS = ("indices", "tfidf")
MAY_HAVE_GAPS = ("numbers", "vector", "date")

# Word counts: many columns, mostly zero, and all of about one size.
SPARSE_WIDTH = 100
SPARSE_DENSITY = 0.5
DENSE_COLUMN = 0.9  # no word is in this share of the rows, and a measurement is
WORD_SIZES = 30  # how far a word's values may be from the usual, as a factor. Real word counts reach 18.
NEARLY_ALL = 0.9

# Root-mean-square distance from the median, over the median distance: 1.5 for a normal column, 2.1 for an exponential.
HEAVY_TAIL = 3
NO_LIMIT = float(np.finfo(np.float32).max)


def _word_columns(moments: Moments) -> np.ndarray | None:
    """Which columns are like word counts or dummies, if there are enough of them to give their rows unit length."""
    used = moments.nonzero > 0
    whole = moments.fractional == 0
    binary = whole & (moments.highest <= 1)
    words = (moments.lowest >= 0) & (binary | (moments.nonzero < DENSE_COLUMN * moments.count))
    if (words & used).any():
        size = np.sqrt((moments.squares + moments.count * moments.mean**2) / np.maximum(moments.nonzero, 1))
        usual = np.quantile(size[words & used], 0.25)
        if binary[words & used].mean() > NEARLY_ALL:  # among dummies, a few counts of 2 may pass, and no more
            words &= whole & (size <= 3)
        elif whole[words & used].mean() > 0.5:
            words &= whole
        words &= ~used | ((size <= usual * WORD_SIZES) & (size >= usual / WORD_SIZES))
    is_sparse = moments.nonzero[words].sum() < SPARSE_DENSITY * moments.count[words].sum()
    return words if words.sum() >= SPARSE_WIDTH and is_sparse else None


def _far_reaching(moments: Moments) -> np.ndarray:
    """The columns with a value further out than a normal sample of that size would have."""
    reach = np.maximum(moments.highest - moments.mean, moments.mean - moments.lowest)
    normal_reach = np.sqrt(2 * np.log(np.maximum(moments.count, 1))) + 1
    return reach > normal_reach * moments.deviation


def _log_scale(sample: np.ndarray, mean: float, deviation: float) -> tuple[float, float] | None:
    """For a heavy-tailed column, the origin and unit of asinh((x - origin) / unit): a logarithm that takes any sign."""
    median = np.quantile(sample, 0.5, method="lower")
    distances = np.abs(sample[sample != median] - median)
    if not len(distances):
        return None
    spread = np.median(distances)
    root_mean_square = np.hypot(deviation, mean - median) * np.sqrt(len(sample) / len(distances))
    if root_mean_square <= HEAVY_TAIL * spread:
        return None
    lowest = sample.min()
    if median - lowest > HEAVY_TAIL * spread:  # the tail is on the left, or on both sides
        return float(median), float(spread)
    return float(lowest), float(np.quantile(sample[sample > lowest] - lowest, 0.1))


def _standardised(block: Block, moments: Moments, sample: np.ndarray, chosen: np.ndarray, robust: bool) -> Block:
    """Fit the mean and deviation of the `chosen` columns. If `robust`, add logarithms and limits."""
    mean, deviation = moments.mean.copy(), moments.deviation
    ends = np.array([moments.lowest, moments.highest])
    logs = []
    for feature in np.flatnonzero(chosen & _far_reaching(moments) & robust):
        values = sample[~np.isnan(sample[:, feature]), feature].astype(np.float64)
        if len(values) and (found := _log_scale(values, mean[feature], deviation[feature])):
            origin, unit = found
            logged = np.arcsinh((values - origin) / unit)
            mean[feature], deviation[feature] = logged.mean(), logged.std()
            ends[:, feature] = np.arcsinh((ends[:, feature] - origin) / unit)
            logs.append([int(feature), origin, unit])

    varies = deviation.astype(np.float32) > 0
    deviation = np.where(chosen & varies, deviation, 1)
    reach = np.abs(ends - mean).max(axis=0) / deviation
    # Training says nothing of a constant column's units, so elsewhere it may count for no more than a dummy does.
    limit = np.where(varies, np.maximum(np.ceil(1.001 * reach), USUAL_LIMIT), 1)
    return replace(
        block,
        logs=logs,
        mean=np.where(chosen, mean, 0).tolist(),
        deviation=deviation.tolist(),
        limit=np.where(chosen, limit, NO_LIMIT).tolist() if robust else [],
    )


def _medians(sample: np.ndarray, moments: Moments) -> list[float]:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a column that the sample lacks
        medians = np.nanmedian(sample, axis=0) if np.isnan(sample).any() else np.median(sample, axis=0)
    return np.where(np.isnan(medians), moments.mean, medians).tolist()


def fit_scaling(block: Block, moments: Moments, sample: np.ndarray, asked: str) -> Block:
    """`moments` are of all the training rows, and `sample` is a fair draw of them."""
    if block.kind in MAY_HAVE_GAPS:
        block = replace(block, median=_medians(sample, moments))
    if block.kind in NEVER_SCALED or asked == "none":
        return block
    if asked == "l2" or (asked == "auto" and block.kind in ALWAYS_COUNTS):
        return replace(block, scale="l2")
    words = _word_columns(moments) if asked == "auto" else None
    if words is None:
        every = np.ones(block.width, bool)
        return _standardised(replace(block, scale="standard"), moments, sample, every, robust=asked == "auto")
    block = replace(block, scale="l2", apart=np.flatnonzero(~words).tolist())
    return _standardised(block, moments, sample, ~words, robust=True) if block.apart else block


def needs_float64(block: Block, moments: Moments) -> bool:
    """Whether rounding to float32 before centring would blur a column, or may have made it look constant."""
    scaler = Scaler(block)
    blurred = np.abs(moments.mean) > LARGE_OFFSET * moments.deviation
    return bool(block.mean) and (scaler.is_precise or bool((blurred & ~scaler.in_unit_row).any()))


def _listed(block: Block, features: list[int]) -> str:
    names = [block.columns[f] if block.kind == "numbers" else f"feature {f}" for f in features[:4]]
    return ", ".join(names) + (f" and {len(features) - 4:,} more" if len(features) > 4 else "")


def describe_scaling(block: Block) -> str:
    origin = f" from {', '.join(block.columns[:6])}" if block.columns else ""
    origin += ", ..." if len(block.columns) > 6 else ""
    steps = [{"none": "not scaled", "l2": "rows scaled to unit length", "standard": "standardised"}[block.scale]]
    if block.apart:
        steps.append(f"standardised instead: {_listed(block, block.apart)}")
    if block.logs:
        steps.append(f"on a log scale for a heavy tail: {_listed(block, [int(entry[0]) for entry in block.logs])}")
    if block.other:
        steps.append("rare categories share the last")
    if block.kind == "missing":
        steps = ["1 where the value is missing, which itself takes the training median"]
    return f"{block.width:,} features ({block.kind}){origin}: {'; '.join(steps)}."
