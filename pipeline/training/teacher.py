"""The teacher of `distill`: a narrow network that reads a node's features and its diffused ones, and is not saved."""

import torch
from torch import Tensor

from ..models.architecture import Architecture
from . import losses, presets
from .feed import Batch
from .network import Network, Weights, centred, new_layers, new_network
from .objective import Objective

PREFIX = "teacher."
ARCHITECTURE = Architecture(has_embedding=False)
INPUT_SIZE = 2.0  # the typical length of a centred row, as either input is scaled
DROPOUT = 0.5
INPUT_DROPOUT = 0.7  # on the raw features, which it would otherwise learn by heart
NOISE = 0.06  # on each diffused feature, as a share of a row's length
DECAY = 5e-5
ALIGNMENT = 0.5  # how far its answers' class shares are moved to the labels', so that no class takes over


def new_teacher(objective: Objective) -> Weights:
    """It has as many hidden units as the student's embedding, and an embedding for the graph terms alone."""
    units = objective.settings.embedding
    widths = [objective.task.store.sets[name] for name in objective.settings.training_sets]
    weights = new_network(ARCHITECTURE, widths, units, 0, objective.task.outputs, PREFIX)
    return weights | new_layers({"embed": (len(weights[f"{PREFIX}head.weight"]), units)}, PREFIX)


class Teacher:
    """One step's view of it. `answers` are its logits without noise, for the epoch's own rows."""

    def __init__(self, objective: Objective, weights: Weights, batch: Batch) -> None:
        self.objective = objective
        self.batch = batch
        self.trained = weights
        for place, (mean, length) in enumerate(objective.moments):
            weights = centred(weights, f"{PREFIX}input{place}", mean, INPUT_SIZE / length)
        self.network = Network(ARCHITECTURE, weights, objective.device.dtype, objective.masks, DROPOUT, PREFIX)
        calm = self.network.without_dropout()

        raw, diffused = batch.inputs
        diffused_sums = calm.linear("input1", diffused)
        with torch.no_grad():
            sums = [calm.linear("input0", batch.own_rows(raw)), batch.own_rows(diffused_sums)]
            self.answers = self._aligned(calm.logits(calm.hidden_from(calm.side_by_side(sums))))

        rate = INPUT_DROPOUT * presets.dropout_share(raw.shape[1])
        noisy_sums = [self.network.first_sums([raw], rate), self._with_noise(diffused_sums)]
        self.hidden = self.network.hidden_from(self.network.side_by_side(noisy_sums))

    def _with_noise(self, sums: Tensor) -> Tensor:
        """Each unit gets what noise on every feature would add to it, which takes far fewer random numbers."""
        spreads = NOISE * INPUT_SIZE * self.trained[f"{PREFIX}input1.weight"].norm(dim=0)
        return sums + spreads.to(sums.dtype) * torch.randn_like(sums)

    def _aligned(self, logits: Tensor) -> Tensor:
        objective = self.objective
        if not objective.task.is_one_class_each or objective.settings.class_weights == "balanced":
            return logits
        shares = logits.softmax(1).mean(0)
        return logits + ALIGNMENT * ((objective.priors + 1e-4) / (shares + 1e-4)).log()

    def loss(self) -> Tensor:
        """With few labels, `teacher_weight` is low, and it leans on small weights and on its own sure answers."""
        objective = self.objective
        batch = self.batch
        logits = self.network.logits(self.hidden)
        sizes = sum(self.trained[f"{PREFIX}input{place}.weight"].square().sum() for place in range(2))
        loss = objective.settings.teacher_weight * objective.label_loss(logits, batch)
        loss = loss + DECAY / 2 * INPUT_SIZE**2 * sizes
        if objective.task.is_one_class_each:
            loss = loss + batch.ramp * losses.inconsistency(batch.own_rows(logits), self.answers)
        return loss
