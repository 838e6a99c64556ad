"""GPCANet and GPCANet-init (Zhao and Akoglu), as Python calls. `train --method gpcanet` also saves the model."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from ..storage.errors import InputError
from ..storage.location import PathLike
from ..storage.store import FeatureStore
from .models.model import Model
from .models.scoring import hidden_rows
from .models.whole_graph import all_features, diffusion_over, operator_of, require_symmetric_graph
from .options import Training, TrainingResources
from .training.pretraining import pretrain
from .training.resolving import resolve
from .training.session import fit
from .training.task import Task

ONE_HOP = [0, 1]


class GpcaNetResult(TypedDict):
    valid: float | None
    test: float | None
    network: Model
    predictions: np.ndarray  # a class for each store row


def _open(store: PathLike | FeatureStore) -> FeatureStore:
    opened = store if isinstance(store, FeatureStore) else FeatureStore(store)
    require_symmetric_graph(opened)
    return opened


def gpcanet_init(store: PathLike | FeatureStore, widths: Sequence[int]) -> list[np.ndarray]:
    """Weights for every layer of a GCN but the last, each of shape (inputs, outputs), for the store's scaled x.

    DGL's `GraphConv.weight` takes one as it is, and PyG's `GCNConv.lin.weight` takes its transpose.
    """
    opened = _open(store)
    return pretrain(all_features(opened), diffusion_over(operator_of(opened), ONE_HOP), widths, centres=False)


def train_gpcanet(
    store: PathLike | FeatureStore,
    *,
    layers: int = 1,
    hidden: int | None = None,
    alpha: float | None = None,
    beta: float | None = None,
    steps: int = 10,
    dropout: float | None = None,
    learning_rate: float | None = None,
    weight_decay: float | None = None,
    epochs: int | None = None,
    patience: int | None = None,
    batch_nodes: int | None = None,
    seed: int = 0,
) -> GpcaNetResult:
    """Pre-train layer by layer, then fine-tune; by clusters if the graph has over `batch_nodes` nodes.

    An option left at None takes the default of `--method gpcanet`. The scores are accuracies.
    """
    opened = _open(store)
    task = Task(opened)
    if not len(task.valid):
        raise InputError(f"{opened.root} has no labelled validation node to stop on.")
    options = Training(
        method="gpcanet",
        label_set=None if opened.label_set == "nodes" else opened.label_set,
        metric="accuracy",
        layers=layers,
        hidden=hidden,
        alpha=alpha,
        beta=beta,
        diffusion_steps=steps,
        dropout=dropout,
        learning_rate=learning_rate,
        weight_decay=weight_decay,
        epochs=epochs,
        patience=patience,
        batch_size=batch_nodes,
        seed=seed,
    )
    model = fit(resolve(options, task), task, TrainingResources())
    hidden_layers = (values for _, values in hidden_rows(model, opened, opened.rows()))
    decided = np.concatenate([model.decider.decide(model.probabilities(values)) for values in hidden_layers])
    result = model.description["result"]
    predictions = np.array(model.classes)[decided]
    return {"valid": result["valid"], "test": result["test"], "network": model, "predictions": predictions}
