"""The networks of `hybrid` that read a node's neighbours. Their defaults were chosen on validation."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..models.architecture import Architecture
from ..neighbours.inputs import FAR, KNOWN, NEAR, SMOOTH
from ..options import Training
from . import losses
from .device import Device
from .feed import Batch, Feed
from .method import Method
from .network import Weights
from .objective import Objective
from .presets import Defaults, short_schedule
from .settings import Settings
from .task import Task
from .thinning import ThinnedFeed

WIDE: Defaults = {
    "hidden": 512,
    "learning_rate": 3e-3,
    "weight_decay": 0.05,
    "dropout": 0.5,
    "input_dropout": 0.4,
    "label_smoothing": 0.05,
    "averaging": 0.98,
}

SMOOTH_DEFAULTS: Defaults = {
    "hidden": 64,
    "learning_rate": 1e-2,
    "weight_decay": 2e-3,
    "dropout": 0.5,
    "label_smoothing": 0.1,
    "averaging": 0.95,
}
SELF_TAUGHT: Defaults = {
    "hidden": 32,
    "learning_rate": 2.5e-2,
    "weight_decay": 3e-4,
    "label_smoothing": 0.25,
    "soft_weight": 1.0,
}
NOISE = 0.7  # added to each value, whose own size is about `SMOOTH_SIZE`


@dataclass(frozen=True)
class Wide(Method):
    """Reads everything, each group through units of its own. It needs many labels, and makes no guess about edges."""

    layers: int
    decouples_decay = True
    own_options = frozenset({"edge_learning_rate", "edge_dropout", "edge_input_dropout"})

    def defaults(self, task: Task) -> Defaults:
        # A number follows its inputs closely, so dropping some of them adds to its error.
        exact: Defaults = {"input_dropout": 0.0} if task.target else {}
        return WIDE | exact | short_schedule(len(task.train))

    def model_sets(self, options: Training) -> tuple[str, ...]:
        return ("x", NEAR, FAR, KNOWN)

    def architecture(self, options: Training) -> Architecture:
        normalisation = "layer" if self.layers > 1 else "none"
        return Architecture(layers=self.layers, normalisation=normalisation, residual=True, has_embedding=False)

    def feed(self, settings: Settings, task: Task, device: Device, memory: int, rank: int, world: int) -> Feed:
        return ThinnedFeed(settings, task, device, memory, rank, world)

    def loss(self, objective: Objective, weights: Weights, batch: Batch) -> Tensor:
        network = objective.network(weights, batch)
        rates = [0 if name == KNOWN else objective.settings.input_dropout for name in objective.settings.model_sets]
        hidden = network.hidden_from(network.first_sums(batch.inputs, rates))
        return objective.label_loss(network.logits(hidden), batch)


@dataclass(frozen=True)
class Smooth(Method):
    """Reads the deep sum alone. It also learns to give every node, under noise, the same answer.

    A component's noise grows as its size to the power `whitening`. At 0 it drowns the small components, and above
    that the network can use them too. Which is better depends on the graph.
    """

    whitening: float

    def defaults(self, task: Task) -> Defaults:
        return SMOOTH_DEFAULTS | (SELF_TAUGHT if task.is_one_class_each else {})

    def model_sets(self, options: Training) -> tuple[str, ...]:
        return (SMOOTH,)

    def uses_unlabelled(self, options: Training) -> bool:
        return bool(options.soft_weight)

    def architecture(self, options: Training) -> Architecture:
        return Architecture(has_embedding=False)

    def noisy(self, smooth: Tensor) -> Tensor:
        variances = (smooth.float().square().mean(0) + losses.EPSILON) ** self.whitening
        spreads = NOISE * (variances / variances.mean()).sqrt()
        return smooth + spreads.to(smooth.dtype) * torch.randn_like(smooth)

    def loss(self, objective: Objective, weights: Weights, batch: Batch) -> Tensor:
        settings = objective.settings
        (smooth,) = batch.inputs
        network = objective.network(weights, batch)
        logits = network.logits(network.hidden([self.noisy(smooth)]))
        loss = objective.label_loss(logits, batch)
        if not settings.soft_weight:
            return loss
        with torch.no_grad():
            calm = network.without_dropout()
            calm_logits = calm.logits(calm.hidden([batch.own_rows(smooth)]))
        return loss + settings.soft_weight * batch.ramp * losses.inconsistency(batch.own_rows(logits), calm_logits)
