"""Graph-regularised PCA: the components W, which are the top eigenvectors of X^T M X."""

from collections.abc import Sequence

import numpy as np

from ...storage.store import FeatureStore
from .tasks import Panels

CHUNK_VALUES = 1 << 22


def top_components(product: np.ndarray, count: int) -> np.ndarray:
    """The top eigenvectors of a matrix's symmetric part, as columns, each with its largest entry positive."""
    from scipy.linalg import eigh

    size = len(product)
    product += product.T
    vectors = eigh(product, subset_by_index=(size - count, size - 1), overwrite_a=True, check_finite=False)[1][:, ::-1]
    return (vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])).astype(np.float32)


def _chunks(store: FeatureStore, rows: int) -> Sequence[np.ndarray]:
    step = store.manifest.group_rows * max(1, CHUNK_VALUES // (store.manifest.group_rows * store.manifest.features))
    step = max(step, store.manifest.group_rows * -(-1024 // store.manifest.group_rows))
    return [np.arange(start, min(start + step, rows)) for start in range(0, rows, step)]


def column_means(store: FeatureStore, visible: int) -> np.ndarray:
    total = sum(store.read("x", rows).sum(axis=0, dtype=np.float64) for rows in _chunks(store, visible))
    return np.asarray(total / visible, np.float32)


def fit_components(store: FeatureStore, diffused: Panels, means: np.ndarray, visible: int, count: int) -> np.ndarray:
    """Stream the visible rows of X and M X into the d x d product."""
    product = np.zeros((len(means), len(means)))
    for rows in _chunks(store, visible):
        product += (store.read("x", rows) - means).T @ diffused.read(rows[0], rows[-1] + 1)
    return top_components(product, count)
