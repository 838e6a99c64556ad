"""Distillation: a graph-free student learns from a teacher that reads the diffused features, on the same batches."""

import torch
from torch import Tensor

from ...options import Training
from .. import losses, presets
from ..feed import Batch, Feed
from ..method import TwoViews
from ..network import Network, Weights
from ..objective import Objective
from ..presets import Defaults, Range
from ..task import Task
from . import infomlp

TEACHER = "teacher."
RAMP_STEPS = 100  # the teacher's first answers are noise, so their weight rises from 0 over this many steps

FEW: Defaults = {
    **presets.FEW,
    "learning_rate": 6e-3,
    "weight_decay": 7e-4,
    "dropout": 0.7,
    "input_dropout": 0.6,
    "label_smoothing": 0.3,
    "averaging": 0.98,
    "alpha": 1.5e-3,
    "beta": 4e-5,
    "teacher_weight": 0.15,
    "soft_weight": 0.8,
    "temperature": 0.55,
}
MANY: Defaults = {
    **presets.MANY,
    "learning_rate": 7e-3,
    "input_dropout": 0.3,
    "embedding": 128,
    "alpha": 2e-3,
    "beta": 2e-5,
    "teacher_weight": 0.3,
    "soft_weight": 0.4,
}
# In a transductive store the scored nodes take part in the graph terms, so closer agreement and less dropout pay.
TRANSDUCTIVE_FEW: Defaults = {
    **FEW,
    "learning_rate": 2e-3,
    "weight_decay": 3e-4,
    "dropout": 0.6,
    "input_dropout": 0.4,
    "averaging": 0.95,
    "alpha": 2.5e-3,
    "beta": 3e-5,
    "teacher_weight": 0.5,
    "soft_weight": 0.7,
    "temperature": 0.27,
}
TRANSDUCTIVE_MANY: Defaults = {
    **MANY,
    "hidden": 256,
    "learning_rate": 4.5e-3,
    "dropout": 0.0,
    "input_dropout": 0.07,
    "label_smoothing": 0.1,
    "alpha": 0.032,
    "beta": 4.5e-4,
    "renormalise": True,
    "teacher_weight": 1.2,
}


class Distill(TwoViews):
    own_options = infomlp.METHOD.own_options | {"teacher", "teacher_weight", "soft_weight", "temperature"}
    search_space = infomlp.METHOD.search_space | {
        "teacher": ["separate", "shared"],
        "teacher_weight": Range(0.03, 2.0, log=True),
        "soft_weight": Range(0.05, 3.0, log=True),
        "temperature": Range(0.2, 1.2, log=True),
    }
    may_ignore_graph = True

    def defaults(self, task: Task) -> Defaults:
        has_many_labels = len(task.train) >= presets.MANY_LABELS
        fits_closely = task.store.setting == "transductive" and task.store.manifest.features >= presets.NARROW
        if has_many_labels:
            chosen = TRANSDUCTIVE_MANY if fits_closely else MANY
        else:
            chosen = TRANSDUCTIVE_FEW if fits_closely else FEW
        # A network that learns mostly from its own answers drifts, and with few labels collapses onto some classes.
        can_teach_itself = has_many_labels and len(task.train) >= task.unlabelled
        return {**chosen, "teacher": "shared" if can_teach_itself else "separate"}

    def uses_unlabelled(self, options: Training) -> bool:
        return super().uses_unlabelled(options) or bool(options.soft_weight)

    def new_weights(self, objective: Objective, feed: Feed) -> Weights:
        weights = objective.new_network()
        if objective.settings.uses_unlabelled and objective.settings.teacher == "separate":
            weights |= objective.new_network(TEACHER)
        return weights | objective.new_critic()

    @staticmethod
    @torch.no_grad()
    def _answers(objective: Objective, teacher: Network, first_sums: Tensor) -> Tensor:
        """The teacher's probabilities without dropout, sharpened."""
        calm = teacher.without_dropout()
        logits = calm.logits(calm.hidden_from(first_sums.clone()))
        if objective.task.is_one_class_each:
            logits = logits / objective.settings.temperature
        return objective.probabilities(logits)

    def two_view_loss(self, objective: Objective, weights: Weights, batch: Batch) -> Tensor:
        settings = objective.settings
        raw, diffused = batch.inputs
        objective.renormalise(diffused)
        student = objective.network(weights, batch)
        teacher = objective.network(weights, batch, TEACHER) if settings.teacher == "separate" else student

        hidden = student.hidden([raw], settings.input_dropout)
        first_sums = teacher.first_sums([diffused])
        answers = self._answers(objective, teacher, batch.own_rows(first_sums))
        hidden_aug = teacher.hidden_from(first_sums)
        logits = student.logits(hidden)

        taught = objective.row_losses(batch.own_rows(logits), answers)
        ramp = (batch.step / RAMP_STEPS).clamp_max(1)
        loss = objective.labelled_share * objective.label_loss(logits, batch)
        loss = loss + settings.teacher_weight * objective.label_loss(teacher.logits(hidden_aug), batch)
        loss = loss + settings.soft_weight * ramp * losses.masked_mean(taught, batch.teachable)
        return objective.add_graph_terms(loss, student, hidden, teacher, hidden_aug, batch)


METHOD = Distill()
