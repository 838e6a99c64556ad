"""Scoring a saved model fairly on a store that may have changed since it was trained."""

import numpy as np

from ...storage.errors import InputError
from ...storage.labels import TRAIN, VALID, Labels, split_codes
from ...storage.store import FeatureStore
from .model import Model
from .with_edges import WithEdges


def check_labels(model: Model, labels: Labels, origin: object) -> None:
    """Refuse labels that are not of the kind that the model predicts."""
    if labels.is_numeric != bool(model.target):
        theirs, ours = ("classes", "a number") if model.target else ("numbers", "a class")
        raise InputError(
            f"The labels of {origin} are {theirs}, and the model predicts {ours}. See `preprocess --task`."
        )
    if labels.is_numeric:
        return
    if labels.multilabel != model.decider.multilabel:
        raise InputError(
            f"{origin} and the model disagree on whether a node has one label or several. See --label-separator."
        )
    if not {str(name) for name in labels.classes} & {str(name) for name in model.classes}:
        raise InputError(f"{origin} has none of the model's classes ({', '.join(map(str, model.classes[:5]))}, ...).")


def _given_away(model: Model, store: FeatureStore, rows: np.ndarray) -> np.ndarray:
    """GPCA with a beta puts a training node's own label in its input, even if the node is new to the model."""
    options = model.description["options"]
    if model.architecture.diffuses and options["beta"]:
        return store.view(options["label_set"]).split_codes[rows] == TRAIN
    if any(details.get("beta") for details in model.description["diffusion"].get("sets", [])):
        return split_codes(store.manifest.split_rows)[rows] == TRAIN
    return np.zeros(len(rows), bool)


def seen_rows(model: Model, store: FeatureStore, rows: np.ndarray, with_validation: bool = True) -> np.ndarray | None:
    """Which of `rows` have a label that the model has seen. None if that cannot be told, of a model of format 1."""
    if model.membership:
        return model.membership.contains(store.ids.take(rows), with_validation) | _given_away(model, store, rows)
    if model.description["store"] == store.manifest.origin and not model.description["options"]["label_set"]:
        return np.isin(split_codes(store.manifest.split_rows)[rows], [TRAIN, VALID] if with_validation else [TRAIN])
    return None


def for_scoring(model: Model, store: FeatureStore) -> Model:
    """What answers for the store's nodes. Even if it was refitted, it reads no neighbour's test label."""
    answering = model.on_store(store)
    if isinstance(answering, WithEdges):
        answering.everything = False
    return answering
