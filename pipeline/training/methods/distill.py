"""Distillation: a graph-free student learns from a teacher that reads the diffused features, on the same batches."""

from torch import Tensor

from ...options import Training
from .. import losses, presets
from ..feed import Batch, Feed
from ..method import TwoViews
from ..network import Weights, centred
from ..objective import Objective
from ..presets import Defaults, GraphTerms, Range, between, position
from ..task import Task
from ..teacher import Teacher, new_teacher
from . import infomlp

FIXED: Defaults = {"learning_rate": 5e-3, "averaging": 0.97, "renormalise": True}
# The student has an answer for every visible node, so their number decides how much it is regularised.
NODE_RANGE = (1000, 30_000)
FEW_NODES: Defaults = {"input_dropout": 0.8, "dropout": 0.7, "weight_decay": 7e-4}
MANY_NODES: Defaults = {"input_dropout": 0.35, "dropout": 0.1, "weight_decay": 3e-7}
FEW_LABELS: Defaults = {"teacher_weight": 1.0, "label_smoothing": 0.15}
MANY_LABELS: Defaults = {"teacher_weight": 8.0, "label_smoothing": 0.03}
NONE_LABELLED: Defaults = {"soft_weight": 1.0, "temperature": 0.55}
ALL_LABELLED: Defaults = {"soft_weight": 0.15, "temperature": 1.0}
# Scored nodes that training sees get no soft label. The graph terms reach them, and need them left nearly whole.
TRANSDUCTIVE: Defaults = {"input_dropout": 0.35, "dropout": 0.15, "weight_decay": 3e-6}
GRAPH_TERMS = GraphTerms(agreement=1.2, decorrelation=3.6)
EMBEDDING = 64


class Distill(TwoViews):
    own_options = infomlp.METHOD.own_options | {"teacher_weight", "soft_weight", "temperature"}
    search_space = presets.MLP_SPACE | {
        "teacher_weight": Range(0.3, 30.0, log=True),
        "soft_weight": Range(0.1, 3.0, log=True),
        "temperature": Range(0.2, 1.2, log=True),
    }
    may_ignore_graph = True

    def defaults(self, task: Task) -> Defaults:
        visible = task.visible_nodes
        return {
            **FIXED,
            **presets.short_schedule(visible),
            **between(FEW_NODES, MANY_NODES, position(visible, NODE_RANGE)),
            **presets.by_labels(FEW_LABELS, MANY_LABELS, len(task.train)),
            **between(NONE_LABELLED, ALL_LABELLED, len(task.train) / task.teachable_nodes),
            "hidden": presets.hidden_units(visible),
            **(TRANSDUCTIVE if task.sees_scored_nodes else {}),
            "embedding": presets.embedding_units(EMBEDDING, task.outputs),
        }

    def graph_terms(self, task: Task) -> GraphTerms | None:
        return GRAPH_TERMS if task.sees_scored_nodes else None

    def uses_unlabelled(self, options: Training) -> bool:
        return super().uses_unlabelled(options) or bool(options.soft_weight)

    def new_weights(self, objective: Objective, feed: Feed) -> Weights:
        teacher = new_teacher(objective) if objective.settings.uses_unlabelled else {}
        return super().new_weights(objective, feed) | teacher

    def as_saved(self, objective: Objective, weights: Weights) -> Weights:
        if not objective.settings.uses_unlabelled:
            return weights
        return centred(weights, "input0", objective.moments[0].mean)

    def two_view_loss(self, objective: Objective, weights: Weights, batch: Batch) -> Tensor:
        settings = objective.settings
        raw, diffused = batch.inputs
        objective.renormalise(diffused)
        teacher = Teacher(objective, weights, batch)
        student = objective.network(self.as_saved(objective, weights), batch)
        hidden = student.hidden([raw], settings.input_dropout)
        logits = student.logits(hidden)

        temperature = settings.temperature if objective.task.is_one_class_each else 1
        taught = objective.row_losses(batch.own_rows(logits), objective.probabilities(teacher.answers / temperature))
        loss = teacher.loss() + objective.labelled_share * objective.label_loss(logits, batch)
        loss = loss + settings.soft_weight * batch.ramp * losses.masked_mean(taught, batch.teachable)
        return objective.add_graph_terms(loss, student, hidden, teacher.network, teacher.hidden.detach(), batch)


METHOD = Distill()
