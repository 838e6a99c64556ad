"""Layer-by-layer starting weights from graph-regularised PCA."""

from collections.abc import Sequence

import numpy as np

from ..models.in_numpy import Diffusion
from ..preprocessing.gpca import top_components


def _layer_weight(centred: np.ndarray, diffused: np.ndarray, width: int) -> np.ndarray:
    """[U, -U], of shape (inputs, width), where U are the top eigenvectors. ReLU then loses nothing."""
    half = -(-width // 2)
    top = top_components((centred.T @ diffused).astype(np.float64), min(half, centred.shape[1]))
    repeated = top[:, np.arange(half) % top.shape[1]]  # for a layer that is wider than twice its input
    return np.hstack([repeated, -repeated])[:, :width]


def pretrain(values: np.ndarray, diffusion: Diffusion, widths: Sequence[int], centres: bool) -> list[np.ndarray]:
    """A weight for each width. `centres` says whether the network's layers centre their input, as GPCANet's do."""
    weights = []
    for width in widths:
        centred = values - values.mean(axis=0)
        diffused = diffusion(centred)
        weights.append(_layer_weight(centred, diffused, width))
        layer_input = diffused if centres else diffusion(values)
        values = np.maximum(layer_input @ weights[-1], 0)
    return weights
