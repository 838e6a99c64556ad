"""What each method minimises on one batch."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..nodes.transforms import Transforms
from . import losses
from .device import Device
from .network import Masks, Network, Weights, new_layers, new_network
from .settings import GRAPH_FREE, Settings, Task

TEACHER = "teacher."
# These make one alpha mean about the same for each estimator.
INFORMATION_SCALE = {"infonce": 500.0, "mine": 100.0}


@dataclass
class Batch:
    """The first `uniform` rows are the epoch's own. The rest are extra labelled rows, for the label loss alone."""

    inputs: list[Any]
    targets: Tensor  # classes, or zeros and ones
    labelled: Tensor
    teachable: Tensor  # of the uniform rows: neither validation nor test nodes
    step: Tensor
    uniform: int


def _first(values: Any, count: int) -> Any:
    return values if values.shape[0] == count else values[:count]


class Objective:
    def __init__(self, settings: Settings, task: Task, device: Device, labelled_share: float, ramp_steps: int) -> None:
        self.settings, self.task, self.device = settings, task, device
        self.labelled_share, self.ramp_steps = labelled_share, ramp_steps
        self.masks = Masks(settings.seed)
        counts, rows = torch.tensor(task.counts, dtype=torch.float32, device=device.place), len(task.train)
        self.priors = counts / rows
        balanced = ((rows - counts) / counts).clamp_min(1) if task.multilabel else rows / (len(counts) * counts)
        self.class_weights = balanced if settings.class_weights == "balanced" else None
        self._classes = torch.arange(len(counts), device=device.place)
        renormalises = settings.renormalise and settings.method in GRAPH_FREE
        transforms = Transforms.from_json(task.store.manifest.transforms)
        self._unit_columns: list[slice | Tensor] = []
        for place in transforms.normalised if renormalises else []:
            span, scaler = transforms.spans[place], transforms.scalers[place]
            listed = span.start + torch.from_numpy(scaler.in_unit_row).nonzero()[:, 0]
            self._unit_columns.append(listed.to(device.place) if scaler.block.apart else span)

    def new_weights(self) -> Weights:
        settings, classes = self.settings, len(self.task.classes)
        widths = [self.task.store.sets[name] for name in settings.model_sets]
        weights = new_network(widths, settings.hidden, settings.embedding, classes)
        if settings.method == "distill" and settings.two_views and settings.teacher == "separate":
            weights |= new_network(widths, settings.hidden, settings.embedding, classes, TEACHER)
        if settings.method == "zaug":
            weights |= new_layers({"own_head": (settings.embedding, classes)})
        if settings.two_views and settings.information == "mine":
            weights["critic.weight"] = torch.eye(settings.embedding)
        return weights

    @staticmethod
    def is_saved(name: str) -> bool:
        return name.startswith(("input", "embed.", "head."))

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.task.multilabel else logits.softmax(1)

    def _label_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        multilabel, smoothing = self.task.multilabel, self.settings.label_smoothing
        targets = (batch.targets if multilabel else batch.targets[:, None] == self._classes).float()
        if smoothing:
            targets = targets * (1 - smoothing) + smoothing * (self.priors if multilabel else 1 / len(self._classes))
        return losses.masked_mean(losses.row_losses(logits, targets, multilabel, self.class_weights), batch.labelled)

    def _information(self, z: Tensor, z_aug: Tensor, weights: Weights) -> Tensor:
        settings = self.settings
        if settings.information == "decorrelation":
            return losses.decorrelation(z, z_aug, settings.alpha, settings.beta)
        bound = losses.info_nce(z, z_aug) if settings.information == "infonce" else losses.mine(z, z_aug, weights)
        return settings.alpha * INFORMATION_SCALE[settings.information] * bound

    def _renormalise(self, diffused: Tensor) -> None:
        """Diffusion shortens a row, by more the more neighbours it averages, and both views meet the same biases."""
        for columns in self._unit_columns:
            part = diffused[:, columns]
            torch.nn.functional.normalize(part, out=part)
            if isinstance(columns, Tensor):  # indexing by a tensor made a copy
                diffused[:, columns] = part

    @torch.no_grad()
    def _soft_labels(self, teacher: Network, sums: Tensor) -> Tensor:
        """The teacher's answers from its first layer's `sums`, without dropout, sharpened."""
        logits = Network(teacher.weights, self.device.dtype, prefix=teacher.prefix).logits(sums.relu())
        return self.probabilities(logits if self.task.multilabel else logits / self.settings.temperature)

    def loss(self, weights: Weights, batch: Batch) -> Tensor:
        settings, count = self.settings, batch.uniform
        other = network = Network(weights, self.device.dtype, self.masks, settings.dropout)
        if not settings.two_views:
            return self._label_loss(network.logits(network.hidden(batch.inputs, settings.input_dropout)), batch)
        self._renormalise(batch.inputs[1])
        hidden = network.hidden(batch.inputs[:1], settings.input_dropout)
        if settings.method == "distill":
            if settings.teacher == "separate":
                other = Network(weights, self.device.dtype, self.masks, settings.dropout, TEACHER)
            sums = other.first_layer(batch.inputs[1:])
            soft_labels = self._soft_labels(other, sums[:count])
            hidden_aug, logits = other.activate(sums), network.logits(hidden)
            taught = losses.row_losses(logits[:count], soft_labels, self.task.multilabel)
            ramp = (batch.step / self.ramp_steps).clamp_max(1)
            loss = self.labelled_share * self._label_loss(logits, batch)
            loss = loss + settings.teacher_weight * self._label_loss(other.logits(hidden_aug), batch)
            loss = loss + settings.soft_weight * ramp * losses.masked_mean(taught, batch.teachable)
        elif settings.method == "zaug":
            hidden_aug = network.hidden(batch.inputs[1:])
            loss = self._label_loss(network.logits(hidden, "own_head"), batch)
            loss = loss + self._label_loss(network.logits(hidden_aug, frozen=True), batch)
        else:
            hidden_aug = network.hidden([_first(batch.inputs[1], count)])
            loss = self._label_loss(network.logits(hidden), batch)
        if count < 2 or not (settings.alpha or settings.beta):
            return loss
        return loss + self._information(
            network.embed(_first(hidden, count)), other.embed(_first(hidden_aug, count)), weights
        )
