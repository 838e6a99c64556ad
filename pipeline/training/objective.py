"""The parts from which a method builds its loss: networks, the label loss and the graph terms."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..models.scoring import sample_of
from ..nodes.basis import Basis
from ..nodes.transforms import Transforms
from ..sources.source import chunk_rows
from . import losses
from .device import Device
from .dropout import Masks
from .feed import Batch
from .network import Network, Weights, new_network
from .settings import Settings
from .task import Task

# These make one alpha mean about the same for each estimator.
INFORMATION_SCALE = {"infonce": 500.0, "mine": 100.0}
MEASURED_ROWS = 2048
LEAST_LENGTH = 1e-6


class Moments(NamedTuple):
    mean: Tensor
    length: float  # the root mean square of the rows' distances from it


class Objective:
    def __init__(self, settings: Settings, task: Task, device: Device) -> None:
        self.settings = settings
        self.task = task
        self.device = device
        # Of an epoch's rows that are neither validation nor test nodes.
        self.labelled_share = len(task.train) / task.teachable_nodes if settings.uses_unlabelled else 1
        self.masks = Masks(settings.seed)
        counts = torch.tensor(task.counts, dtype=torch.float32, device=device.place)
        self.priors = counts / len(task.train)
        self._classes = torch.arange(len(counts), device=device.place)
        self._class_weights = self._balanced(counts) if settings.class_weights == "balanced" else None
        self._basis = Basis.of_store(task.store)
        self._unit_columns = self._find_unit_columns() if settings.renormalise else []

    def _balanced(self, counts: Tensor) -> Tensor:
        rows = len(self.task.train)
        if self.task.multilabel:
            return ((rows - counts) / counts).clamp_min(1)
        return rows / (len(counts) * counts)

    def _find_unit_columns(self) -> list[slice | Tensor]:
        """For each block whose rows have unit length, the columns that share it."""
        transforms = Transforms.from_json(self.task.store.manifest.transforms)
        if self._basis:
            return self._narrow_unit_columns(transforms, self._basis)
        found: list[slice | Tensor] = []
        for place in transforms.normalised:
            span = transforms.spans[place]
            scaler = transforms.scalers[place]
            listed = span.start + torch.from_numpy(scaler.in_unit_row).nonzero()[:, 0]
            found.append(listed.to(self.device.place) if scaler.block.apart else span)
        return found

    def _narrow_unit_columns(self, transforms: Transforms, basis: Basis) -> list[slice | Tensor]:
        """The sparse blocks share their components, so those are one group."""
        block_of = np.concatenate(
            [np.where(scaler.in_unit_row, place, -1) for place, scaler in enumerate(transforms.scalers)]
        )
        narrow = basis.largest(block_of)
        groups = [np.flatnonzero(narrow == place) for place in np.unique(narrow[narrow >= 0])]
        return [self._columns(group) for group in groups]

    def _columns(self, places: np.ndarray) -> slice | Tensor:
        """A run of columns is a view, where any other choice is copied there and back."""
        if places[-1] - places[0] + 1 == len(places):
            return slice(int(places[0]), int(places[-1]) + 1)
        return torch.from_numpy(places).to(self.device.place)

    @cached_property
    def _basis_tensors(self) -> list[Tensor]:
        assert self._basis
        features = np.concatenate([self._basis.copied, self._basis.mixed], dtype=np.int64)
        return [torch.tensor(array, device=self.device.place) for array in (features, self._basis.vectors)]

    def through_basis(self, weights: Weights) -> Weights:
        """With a first layer that reads a diffused set. In a narrow store that is B^T W, which gives X_aug B B^T W."""
        if not self._basis:
            return weights
        features, vectors = self._basis_tensors
        copied, mixed = (
            weights["input0.weight"].index_select(0, features).split([len(self._basis.copied), len(vectors)])
        )
        return weights | {"input0.weight": torch.cat([copied, vectors.T @ mixed])}

    def diffused_network(self, network: Network, batch: Batch) -> Network:
        """`network`, for a diffused set."""
        return self.network(self.through_basis(network.weights), batch) if self._basis else network

    @cached_property
    def moments(self) -> list[Moments]:
        """Of each training set as a loss reads it, from the same sample of visible rows on every worker."""
        store = self.task.store
        rows = sample_of(store.rows("visible"), min(MEASURED_ROWS, chunk_rows(store.manifest.features)))
        found = []
        for name in self.settings.training_sets:
            values = self.device.put(store.read(name, rows).astype(np.float32))
            if name != "x":
                self.renormalise(values)
            length = float(values.var(0, correction=0).sum().sqrt())
            found.append(Moments(values.mean(0), length if length > LEAST_LENGTH else 1))
        return found

    def new_network(self, sets: Sequence[str] = ()) -> Weights:
        """It reads `sets`, or else those of the saved model."""
        settings = self.settings
        widths = [self.task.store.sets[name] for name in sets or settings.model_sets]
        return new_network(settings.architecture, widths, settings.hidden, settings.embedding, self.task.outputs)

    def new_critic(self) -> Weights:
        """What the graph terms need beside the network, if anything."""
        if self.settings.uses_unlabelled and self.settings.information == "mine":
            return {"critic.weight": torch.eye(self.settings.embedding)}
        return {}

    def network(self, weights: Weights, batch: Batch) -> Network:
        """The network of `new_network`, with dropout."""
        settings = self.settings
        dtype = self.device.dtype
        network = Network(
            settings.architecture, weights, dtype, self.masks, settings.dropout, diffusion=batch.diffusion
        )
        network.needs_embedding = bool(settings.alpha or settings.beta) and batch.uniform == len(batch.labelled)
        return network

    def probabilities(self, logits: Tensor) -> Tensor:
        """For a number, the logit is the answer."""
        if self.task.target:
            return logits
        return logits.sigmoid() if self.task.multilabel else logits.softmax(1)

    def row_losses(self, logits: Tensor, answers: Tensor, class_weights: Tensor | None = None) -> Tensor:
        """Each row's loss against `answers`, which are like those of `probabilities`."""
        if self.task.target:
            return losses.number_losses(logits, answers, self.settings.metric)
        return losses.row_losses(logits, answers, self.task.multilabel, class_weights)

    def label_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The mean loss of the batch's labelled rows, with the smoothing and the class weights."""
        if self.task.target:
            return losses.masked_mean(self.row_losses(logits, batch.targets[:, None]), batch.labelled)
        multilabel = self.task.multilabel
        targets = (batch.targets if multilabel else batch.targets[:, None] == self._classes).float()
        if smoothing := self.settings.label_smoothing:
            spread = self.priors if multilabel else 1 / len(self._classes)
            targets = targets * (1 - smoothing) + smoothing * spread
        return losses.masked_mean(self.row_losses(logits, targets, self._class_weights), batch.labelled)

    def renormalise(self, diffused: Tensor) -> None:
        """With `--renormalise`, give diffused rows unit length again, in place.

        Diffusion shortens a row, by more the more neighbours it averages, and both views meet the same biases.
        """
        for columns in self._unit_columns:
            part = diffused[:, columns]
            torch.nn.functional.normalize(part, out=part)
            if isinstance(columns, Tensor):  # indexing by a tensor made a copy
                diffused[:, columns] = part

    def add_graph_terms(
        self, loss: Tensor, network: Network, hidden: Tensor, network_aug: Network, hidden_aug: Tensor, batch: Batch
    ) -> Tensor:
        """`loss`, plus the terms that draw the embeddings of the two views together."""
        settings = self.settings
        if batch.uniform < 2 or not (settings.alpha or settings.beta):
            return loss
        z = network.embed(batch.own_rows(hidden))
        z_aug = network_aug.embed(batch.own_rows(hidden_aug))
        if settings.information == "decorrelation":
            return loss + losses.decorrelation(z, z_aug, settings.alpha, settings.beta)
        if settings.information == "infonce":
            bound = losses.info_nce(z, z_aug)
        else:
            bound = losses.mine(z, z_aug, network.weights["critic.weight"])
        return loss + settings.alpha * INFORMATION_SCALE[settings.information] * bound
