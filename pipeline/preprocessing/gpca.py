"""Graph-regularised PCA: the set M X W, where M diffuses and W holds the top eigenvectors of X^T M X."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...storage import shards
from ...storage.errors import InputError, ResourceError
from ...storage.labels import TRAIN, Labels
from ...storage.location import Location
from ...storage.manifest import Table
from ...storage.records import BasisDetails
from ...storage.sparse_rows import SparseRows, dense
from ...storage.store import FeatureStore
from ..diffusion.engine import LabelTerm
from ..neighbours.components import Components
from ..neighbours.names import basis_name
from ..nodes.basis import Basis
from ..options import show_size
from ..runtime.resume import WrittenShard, shard_result
from ..runtime.runner import Needs
from .feature_sets import write_set
from .passes import Diffuser
from .recipes import Recipe
from .tasks import Diffusion, Panels

CHUNK_VALUES = 1 << 22  # 16 MB of float32
MIN_CHUNK_ROWS = 1024  # with fewer, adding each chunk's d x d product costs more than making it
PRODUCT_BYTES = 28  # for each entry of the d x d product: itself in float64, and the copies that solving it takes


def basis_table(diffuser: Diffuser, store: FeatureStore, recipe: Recipe) -> tuple[Table[BasisDetails], list[Panels]]:
    """Centre and diffuse the features, and fit the components on the visible rows. The panels are of every row."""
    runner = diffuser.ledger.runner
    features = store.manifest.diffused_width
    needed = diffuser.plan.resident + PRODUCT_BYTES * features**2
    if needed > runner.memory:
        raise ResourceError(f"GPCA on {features:,} features needs {show_size(needed)} of memory. Raise --memory.")
    labels = label_term(store.labels, store.split_codes, recipe.details["beta"])
    visible = diffuser.rows.visible
    (means,) = runner.map("Centring", [partial(column_means, store.view(None), visible)])
    panels = diffused(diffuser, recipe, means, labels)
    file = shards.shard_name(basis_name(recipe.name), 0, recipe.stamp)
    count = recipe.details["components"]
    call = partial(_write_basis, diffuser.ledger.work, file, store.view(None), panels[0], means, visible, count)
    diffuser.ledger.run("Finding the components", [file], [call], Needs(cores=runner.cores, memory=needed, slots=1))
    details = BasisDetails(fitted_on=store.manifest.fingerprint)
    return Table(kind="basis", shards=diffuser.ledger.shards([file]), details=details), panels


def diffused(diffuser: Diffuser, recipe: Recipe, means: np.ndarray, labels: LabelTerm | None) -> list[Panels]:
    diffusion = Diffusion(gains=recipe.gains, outputs=[recipe.output], shift=means, labels=labels)
    return diffuser.panels(diffusion)[recipe.output]


def has_sound_basis(store: FeatureStore, name: str) -> bool:
    """A store of format 1 kept none."""
    table = store.manifest.tables.get(basis_name(name))
    return table is not None and table.kind == "basis" and shards.is_intact(store.root, *table.shards)


def make_set(store: FeatureStore, diffuser: Diffuser, recipe: Recipe, keeps_basis: bool) -> dict[str, Table]:
    """The set, and the table of its basis. A repair keeps that: the graph may have changed since it was fitted."""
    name = basis_name(recipe.name)
    if keeps_basis:
        table = store.manifest.tables[name]
        components = Components.read(store.root, *table.shards)
        labels = label_term(store.labels, store.split_codes, recipe.details["beta"])
        panels = diffused(diffuser, recipe, components.mean, labels)
    else:
        table, panels = basis_table(diffuser, store, recipe)
        components = Components.read(*diffuser.ledger.located(*table.shards))
    return {recipe.name: write_set(diffuser, recipe, panels, components.basis), name: table}


def label_term(labels: Labels, split: np.ndarray, beta: float) -> LabelTerm | None:
    if beta == 0:
        return None
    rows = np.flatnonzero(labels.known & (split == TRAIN)).astype(np.int32)
    if labels.multilabel or labels.is_numeric or len(rows) == 0:
        raise InputError("GPCA with --beta needs training nodes with one class each.")
    return LabelTerm(beta, rows, labels.dense(rows))


def top_components(product: np.ndarray, count: int) -> np.ndarray:
    """The top eigenvectors of a matrix's symmetric part, as columns, each with its largest entry positive."""
    from scipy.linalg import eigh

    size = len(product)
    product += product.T
    _, ascending = eigh(product, subset_by_index=(size - count, size - 1), overwrite_a=True, check_finite=False)
    vectors = ascending[:, ::-1]
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(count)]
    return (vectors * np.sign(largest)).astype(np.float32)


def _chunks(store: FeatureStore, rows: int) -> Iterator[tuple[int, np.ndarray]]:
    """The first `rows` rows of what the store diffuses, in chunks of whole row groups, each with its first row."""
    basis = Basis.of_store(store)
    group_rows = store.manifest.group_rows
    groups = max(CHUNK_VALUES // (group_rows * store.manifest.diffused_width), math.ceil(MIN_CHUNK_ROWS / group_rows))
    step = groups * group_rows
    for start in range(0, rows, step):
        x = store.read_compact("x", np.arange(start, min(start + step, rows)))
        yield start, basis.project(SparseRows.of(x)) if basis else dense(x)


def column_means(store: FeatureStore, visible: int) -> np.ndarray:
    total = sum(x.sum(axis=0, dtype=np.float64) for _, x in _chunks(store, visible))
    return np.asarray(total / visible, np.float32)


def fit_components(store: FeatureStore, diffused: Panels, means: np.ndarray, visible: int, count: int) -> np.ndarray:
    """Stream the visible rows of X and M X into the d x d product."""
    product = np.zeros((len(means), len(means)))
    for start, x in _chunks(store, visible):
        product += (x - means).T @ diffused.read(start, start + len(x))
    return top_components(product, count)


def _write_basis(
    work: Location, file: str, store: FeatureStore, diffused: Panels, means: np.ndarray, visible: int, count: int
) -> WrittenShard:
    return shard_result(Components(means, fit_components(store, diffused, means, visible, count)).write(work, file))
