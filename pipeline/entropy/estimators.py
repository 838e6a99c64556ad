"""From the distances of M edges and M non-edges to each pair's share of the entropy, in nats.

A pair's loss is -ln(p / (p + q)) for an edge and -ln(q / (p + q)) for a non-edge. H is their mean.
"""

import numpy as np

BINS = 40  # fine enough to follow the overlap of the two distributions, and few enough to fill
PSEUDO_COUNT = 0.5  # in each bin, so that an empty one costs a finite loss
GRID = 4096  # cells, which are then far narrower than the kernel
KERNEL_REACH = 8  # bandwidths, beyond which a Gaussian is below float64's rounding
TINY = 1e-300  # keeps a density of zero out of the logarithm


def squared_distances(dots: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between rows scaled to unit length, from their dot product and squared norms. A zero row stays zero."""
    lengths = np.sqrt(first) * np.sqrt(second)
    cosines = np.divide(dots, lengths, out=np.zeros_like(dots), where=lengths > 0)
    unit_squares = np.where(first > 0, 1.0, 0.0) + np.where(second > 0, 1.0, 0.0)
    # Rounding hides float64 noise, so that equal distances tie however the columns were grouped.
    return np.maximum(unit_squares - 2 * cosines, 0).round(13)


def _losses(p: np.ndarray, q: np.ndarray, edge_cells: np.ndarray, other_cells: np.ndarray) -> np.ndarray:
    return np.stack([-np.log(p / (p + q))[edge_cells], -np.log(q / (p + q))[other_cells]])


def bins(distances: np.ndarray) -> np.ndarray:
    """Equal-count bins, fitted on half the pairs and scored on the other half, both ways round."""
    losses = np.empty_like(distances)
    half = distances.shape[1] // 2
    early, late = slice(half), slice(half, None)
    for fitted, scored in ((early, late), (late, early)):
        ordered = np.sort(distances[:, fitted], axis=1)
        pooled = np.sort(ordered, axis=None)
        cuts = pooled[np.arange(1, BINS) * len(pooled) // BINS]
        p, q = (np.diff(np.searchsorted(row, cuts), prepend=0, append=len(row)) + PSEUDO_COUNT for row in ordered)
        losses[:, scored] = _losses(p, q, *np.searchsorted(cuts, distances[:, scored], side="right"))
    return losses


def kde(distances: np.ndarray) -> np.ndarray:
    """The paper's Gaussian kernel, on a fine grid."""
    low = distances.min()
    span = np.ptp(distances)
    if span == 0:
        return np.full(distances.shape, np.log(2))
    cells = np.rint((distances - low) / span * (GRID - 1)).astype(np.int64)
    bandwidth = 0.9 * distances.std() * distances.shape[1] ** -0.2 / span * (GRID - 1)  # Silverman's rule, in cells
    reach = int(np.ceil(KERNEL_REACH * bandwidth))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / bandwidth) ** 2)
    p, q = (np.convolve(np.bincount(row, minlength=GRID), kernel)[reach : reach + GRID] + TINY for row in cells)
    return _losses(p, q, *cells)


def learned_distances(left: np.ndarray, right: np.ndarray, seed: int) -> np.ndarray:
    """Eq. 28: an MLP on two rows side by side. Each half of the pairs is scored by a model of the other half."""
    import warnings

    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier
    from sklearn.preprocessing import normalize

    rng = np.random.default_rng(seed)
    swap = rng.random((len(left), 1)) < 0.5  # which end comes first must say nothing
    rows = np.hstack([normalize(np.where(swap, left, right)), normalize(np.where(swap, right, left))])
    count = len(rows) // 2
    apart = np.arange(2 * count) >= count
    late = np.arange(2 * count) % count >= count // 2
    distances = np.empty(2 * count)
    for scored in (late, ~late):
        model = MLPClassifier((32,), learning_rate_init=0.01, max_iter=60, early_stopping=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            distances[scored] = model.fit(rows[~scored], apart[~scored]).predict_proba(rows[scored])[:, 1]
    return distances.reshape(2, count)


ESTIMATORS = {"bins": bins, "kde": kde}
