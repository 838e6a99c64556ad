"""Choosing and fitting each block's scaling, from the training nodes alone.

Every rule for a continuous column looks at its shape and never at its units, so the same column in other units, or
with another zero, is stored as the same numbers.
"""

import warnings
from dataclasses import replace

import numpy as np

from .moments import Moments
from .tails import log_scale
from .transforms import LARGE_OFFSET, USUAL_LIMIT, Block, Scaler

NEVER_SCALED = ("categorical", "missing")
ALWAYS_COUNTS = ("indices", "tfidf")
MAY_HAVE_GAPS = ("numbers", "vector", "date")

# Word counts: many columns, mostly zero, and all of about one size.
SPARSE_WIDTH = 100
SPARSE_DENSITY = 0.5
DENSE_COLUMN = 0.9  # no word is in this share of the rows, and a measurement is
WORD_SIZES = 30  # how far a word's values may be from the usual, as a factor. Real word counts reach 18.
NEARLY_ALL = 0.9  # the share of columns of zeros and ones from which a block is taken for dummies
DUMMY_SIZE = 3  # among dummies, a few counts of 2 may pass, and no more

LIMIT_MARGIN = 1.001  # so that rounding puts no training value beyond its limit
NO_LIMIT = float(np.finfo(np.float32).max)  # JSON has no infinity
SCALE_WORDS = {"none": "not scaled", "l2": "rows scaled to unit length", "standard": "standardised"}


def _of_one_kind(words: np.ndarray, is_whole: np.ndarray, is_binary: np.ndarray, moments: Moments) -> np.ndarray:
    """Which columns are like most of those that `words` marks: in their size, and in being dummies or counts."""
    is_used = moments.nonzero > 0
    judged = words & is_used
    if not judged.any():
        return words
    sum_of_squares = moments.squares + moments.count * moments.mean**2
    size = np.sqrt(sum_of_squares / np.maximum(moments.nonzero, 1))  # of the values that are not zero
    usual = np.quantile(size[judged], 0.25)  # a low quantile, since amounts among the words are the larger
    is_usual_size = (size <= usual * WORD_SIZES) & (size >= usual / WORD_SIZES)
    alike = words & (is_usual_size | ~is_used)
    if is_binary[judged].mean() > NEARLY_ALL:
        return alike & is_whole & (size <= DUMMY_SIZE)
    if is_whole[judged].mean() > 0.5:
        return alike & is_whole
    return alike


def _word_columns(moments: Moments) -> np.ndarray | None:
    """Which columns are like word counts or dummies, if there are enough of them to give their rows unit length."""
    is_whole = moments.fractional == 0
    is_binary = is_whole & (moments.highest <= 1)
    has_zeros = moments.nonzero < DENSE_COLUMN * moments.count
    words = (moments.lowest >= 0) & (is_binary | has_zeros)
    words = _of_one_kind(words, is_whole, is_binary, moments)
    is_sparse = moments.nonzero[words].sum() < SPARSE_DENSITY * moments.count[words].sum()
    return words if words.sum() >= SPARSE_WIDTH and is_sparse else None


def _far_reaching(moments: Moments) -> np.ndarray:
    """The columns with a value further out than a normal sample of that size would have."""
    reach = np.maximum(moments.highest - moments.mean, moments.mean - moments.lowest)
    normal_reach = np.sqrt(2 * np.log(np.maximum(moments.count, 1))) + 1
    return reach > normal_reach * moments.deviation


def _standardised(block: Block, moments: Moments, sample: np.ndarray, chosen: np.ndarray, robust: bool) -> Block:
    """Fit the mean and deviation of the `chosen` columns. If `robust`, add logarithms and limits."""
    mean = moments.mean.copy()
    deviation = moments.deviation
    ends = np.array([moments.lowest, moments.highest])
    logs = []
    may_have_tails = np.flatnonzero(chosen & _far_reaching(moments)).tolist() if robust else []
    for feature in may_have_tails:
        values = sample[~np.isnan(sample[:, feature]), feature].astype(np.float64)
        found = log_scale(values, mean[feature], deviation[feature]) if len(values) else None
        if found is None:
            continue
        origin, unit = found
        logged = np.arcsinh((values - origin) / unit)
        mean[feature] = logged.mean()
        deviation[feature] = logged.std()
        ends[:, feature] = np.arcsinh((ends[:, feature] - origin) / unit)
        logs.append([feature, origin, unit])

    varies = deviation.astype(np.float32) > 0
    deviation = np.where(chosen & varies, deviation, 1)
    reach = np.abs(ends - mean).max(axis=0) / deviation
    # Training says nothing of a constant column's units, so elsewhere it may count for no more than a dummy does.
    limit = np.where(varies, np.maximum(np.ceil(LIMIT_MARGIN * reach), USUAL_LIMIT), 1)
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
    if not block.mean:
        return False
    scaler = Scaler(block)
    is_blurred = np.abs(moments.mean) > LARGE_OFFSET * moments.deviation
    return scaler.is_precise or bool((is_blurred & ~scaler.in_unit_row).any())


def _listed(block: Block, features: list[int], most: int = 4) -> str:
    names = [block.columns[feature] if block.kind == "numbers" else f"feature {feature}" for feature in features[:most]]
    rest = f" and {len(features) - most:,} more" if len(features) > most else ""
    return ", ".join(names) + rest


def _origin(block: Block, most: int = 6) -> str:
    if not block.columns:
        return ""
    rest = ", ..." if len(block.columns) > most else ""
    return f" from {', '.join(block.columns[:most])}{rest}"


def describe_scaling(block: Block) -> str:
    """One sentence for the user."""
    steps = [SCALE_WORDS[block.scale]]
    if block.apart:
        steps.append(f"standardised instead: {_listed(block, block.apart)}")
    if block.logs:
        logged = [int(feature) for feature, _, _ in block.logs]
        steps.append(f"on a log scale for a heavy tail: {_listed(block, logged)}")
    if block.other:
        steps.append("rare categories share the last")
    if block.kind == "missing":
        steps = ["1 where the value is missing, which itself takes the training median"]
    features = "1 feature" if block.width == 1 else f"{block.width:,} features"
    return f"{features} ({block.kind}){_origin(block)}: {'; '.join(steps)}."
