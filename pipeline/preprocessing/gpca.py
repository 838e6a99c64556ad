"""Graph-regularised PCA: the set M X W, where M diffuses and W holds the top eigenvectors of X^T M X."""

import math
from functools import partial

import numpy as np

from ...storage.errors import InputError, ResourceError
from ...storage.manifest import Table
from ...storage.records import SetDetails
from ...storage.store import FeatureStore
from ..diffusion.engine import LabelTerm
from ..options import show_size
from ..runtime.runner import Needs
from .feature_sets import write_set
from .passes import Diffuser
from .recipes import Recipe
from .tasks import Diffusion, Panels

CHUNK_VALUES = 1 << 22  # 16 MB of float32
MIN_CHUNK_ROWS = 1024  # with fewer, adding each chunk's d x d product costs more than making it
PRODUCT_BYTES = 28  # for each entry of the d x d product: itself in float64, and the copies that solving it takes


def make_set(store: FeatureStore, diffuser: Diffuser, recipe: Recipe) -> Table[SetDetails]:
    """Centre and diffuse the features, fit the components on the visible rows, and project every row on them."""
    runner = diffuser.ledger.runner
    features = store.manifest.features
    needed = diffuser.plan.resident + PRODUCT_BYTES * features**2
    if needed > runner.memory:
        raise ResourceError(f"GPCA on {features:,} features needs {show_size(needed)} of memory. Raise --memory.")
    labels = _label_term(store, recipe.details["beta"])
    visible = diffuser.rows.visible
    (means,) = runner.map("Centring", [partial(column_means, store.view(None), visible)])
    diffusion = Diffusion(gains=recipe.gains, outputs=[recipe.output], shift=means, labels=labels)
    panels = diffuser.panels(diffusion)[recipe.output]
    call = partial(fit_components, store.view(None), panels[0], means, visible, recipe.details["components"])
    (basis,) = runner.map("Finding the components", [call], Needs(cores=runner.cores, memory=needed, slots=1))
    return write_set(diffuser, recipe, panels, basis)


def _label_term(store: FeatureStore, beta: float) -> LabelTerm | None:
    if beta == 0:
        return None
    rows = store.labelled_rows("train")
    if store.labels.multilabel or store.labels.is_numeric or len(rows) == 0:
        raise InputError("--beta needs training nodes with one class each.")
    return LabelTerm(beta, rows, store.labels.dense(rows))


def top_components(product: np.ndarray, count: int) -> np.ndarray:
    """The top eigenvectors of a matrix's symmetric part, as columns, each with its largest entry positive."""
    from scipy.linalg import eigh

    size = len(product)
    product += product.T
    _, ascending = eigh(product, subset_by_index=(size - count, size - 1), overwrite_a=True, check_finite=False)
    vectors = ascending[:, ::-1]
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(count)]
    return (vectors * np.sign(largest)).astype(np.float32)


def _chunks(store: FeatureStore, rows: int) -> list[np.ndarray]:
    """The first `rows` rows, in chunks of whole row groups."""
    group_rows = store.manifest.group_rows
    groups = max(CHUNK_VALUES // (group_rows * store.manifest.features), math.ceil(MIN_CHUNK_ROWS / group_rows))
    step = groups * group_rows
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
