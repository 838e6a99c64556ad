"""Diffusing a matrix that is held in memory over a store's whole graph, as GPCANet does between its layers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...storage.errors import InputError
from ...storage.labels import TRAIN
from ...storage.store import FeatureStore
from ..diffusion.engine import Engine, LabelTerm, diffuse
from ..diffusion.weights import gpca_gains
from ..graph.edges import store_edges
from ..graph.operator import Operator
from ..graph.preparing import OperatorPlan, build_operator
from ..runtime import machine
from .in_numpy import Diffusion

PANEL_WIDTH = 64  # the widest that the kernel takes


def require_symmetric_graph(store: FeatureStore) -> None:
    """Only then is a diffusion its own transpose, which the proofs and the gradients rely on."""
    config = store.manifest.config
    is_symmetric = config["operator"] == "symmetric" and not config["directed"]
    if store.setting != "transductive" or not is_symmetric or store.labels.multilabel:
        raise InputError(
            "GPCANet needs a transductive, undirected, single-label store with the symmetric operator; "
            f"{store.root} is not."
        )


def all_features(store: FeatureStore) -> np.ndarray:
    return store.read("x", store.rows()).astype(np.float32, copy=False)


def operator_of(store: FeatureStore, reorder: bool = False) -> Operator:
    plan = OperatorPlan(self_loops=store.manifest.config["self_loops"], reorder=reorder)
    return build_operator(store_edges(store), plan, len(store))


def diffusion_over(operator: Operator, gains: Sequence[float], labels: LabelTerm | None = None) -> Diffusion:
    engine = Engine(operator, PANEL_WIDTH, machine.cores(), labels)
    return lambda values: diffuse(engine, values, gains)


@dataclass(frozen=True)
class GpcaSmoothing:
    """GPCA's M: `alpha` weighs the graph and `beta` the training labels, over `steps` rounds."""

    alpha: float
    beta: float
    steps: int

    def over(self, operator: Operator, store: FeatureStore, rows: np.ndarray) -> Diffusion:
        """`rows` are the store rows of the operator's nodes."""
        members = np.flatnonzero((store.split_codes[rows] == TRAIN) & store.labels.known[rows])
        labels = None
        if self.beta and len(members):
            labels = LabelTerm(self.beta, members, store.labels.dense(rows[members]))
        return diffusion_over(operator, gpca_gains(self.alpha, self.steps), labels)
