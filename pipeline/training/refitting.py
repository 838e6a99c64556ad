"""`--refit`: training once more on every label, for as long as validation found best."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from ...storage.labels import NO_SPLIT, TRAIN
from ..models.loading import model_of
from ..models.membership import Membership
from ..models.model import Model
from ..runtime.progress import log
from . import joining
from .calibrating import Calibration
from .loop import Trained
from .settings import Settings
from .task import Task


def _with_every_label(task: Task) -> Task:
    """The classes and the scale stay, since the thresholds and the calibration are theirs."""
    store = task.store.view(task.store.label_set)
    store.split_codes = np.where(store.labels.known, TRAIN, NO_SPLIT).astype(np.int8)
    whole = copy(task)
    whole.store = store
    whole.train = store.labelled_rows("train")
    whole.valid = whole.train[:0]
    whole.held = {}
    if not task.target:
        counts = dict(zip(store.classes, store.labels.counts(whole.train)))
        whole.counts = np.array([counts.pop(name) for name in task.classes])
        if unknown := [str(name) for name, count in counts.items() if count]:
            log.warning(f"No training node has the class {unknown[0]!r}, so --refit does not learn it either.")
    return whole


def refitted(
    model: Model,
    own: Trained,
    companions: Sequence[Trained],
    calibration: Calibration | None,
    task: Task,
    train: Callable[[Settings, Task], Trained],
) -> Model:
    """Only the weights are new. No node is left to fit the rest on, so that stays as validation made it."""

    def again(trained: Trained, task: Task) -> Trained:
        return train(replace(trained.settings, epochs=trained.kept_epochs), task)

    log.info("Training again on every label.")
    whole = _with_every_label(task)
    arrays = again(own, whole).weights
    if companions:
        with_edges = joining.EdgeTask(whole, everything=True)
        arrays |= joining.edge_arrays([again(one, with_edges) for one in companions], with_edges)
    model.description["result"]["refitted_on"] = len(whole.train)
    final = model_of(model.description, arrays)
    final.membership = Membership.of(task.store.ids.take(whole.train), task.store.ids.take(whole.valid))
    if calibration:
        final.rescale_logits(calibration.scale, calibration.shifts)
    return final
