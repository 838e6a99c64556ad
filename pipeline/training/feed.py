"""A store's rows as the trainer's batches. Only training nodes' labels ever enter one."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ...storage.batches import BatchStream, RowBatch
from ...storage.labels import NO_SPLIT, TRAIN
from ..models.in_numpy import Diffusion
from ..models.metrics import ClassMap
from ..runtime import machine
from .device import Device
from .holding import GpuStaging, Holder
from .network import Rows
from .settings import Settings
from .task import Task

SCARCE = 0.25  # below this share of labelled rows, more of them join each batch
EXTRA_ROWS = 256  # the fewest that join, so that the label loss is not noise
# A validation batch has at most this many rows, and this many scores: there may be thousands of classes.
EVALUATION_ROWS = 4096
EVALUATION_SCORES = 1 << 21
# On this many cores or fewer, a reader beside the step stalls torch's threads for longer than reading in turn takes.
FEW_CORES = 3
RAMP_STEPS = 100


@dataclass
class Batch:
    """The first `uniform` rows are the epoch's own. The rest are extra labelled rows, for the label loss alone."""

    inputs: list[Rows]  # one for each of the training sets
    targets: Tensor  # classes, zeros and ones, or scaled numbers
    labelled: Tensor
    teachable: Tensor  # of the epoch's own rows: those that are neither validation nor test nodes
    step: Tensor
    uniform: int
    diffusion: Diffusion | None = None  # among these rows, for a network that diffuses

    @property
    def ramp(self) -> Tensor:
        """The weight of answers that a network in training gives. Its first ones are noise."""
        return (self.step / RAMP_STEPS).clamp_max(1)

    def own_rows(self, values: Rows) -> Tensor:
        return values if values.shape[0] == self.uniform else values[: self.uniform]


@dataclass
class ValidationBatch:
    inputs: list[Rows]
    truth: np.ndarray
    scored: np.ndarray | None = None  # the rows of `inputs` that `truth` is for, if not all
    diffusion: Diffusion | None = None


class Feed(ABC):
    steps: int  # batches in an epoch

    def __init__(self, settings: Settings, task: Task, device: Device, epoch_rows: np.ndarray) -> None:
        self.settings = settings
        self.task = task
        self.store = task.store
        self.device = device
        # Early stopping has to judge the model that is saved, which reads features unrounded.
        self.valid_device = replace(device, dtype=torch.float32) if task.may_have_offsets else device
        self.classes = ClassMap(task.classes, self.store.classes)
        self.rows = len(epoch_rows)

    def _batch(self, rows: np.ndarray, inputs: list[Rows], uniform: int, step: int) -> Batch:
        codes = self.store.split_codes[rows]
        labelled = (codes == TRAIN) & self.store.labels.known[rows]
        truth = self.classes.truth(self.store.labels, rows[labelled])
        if self.task.multilabel:
            truth = truth[:, : len(self.task.classes)]
        elif self.task.target:
            truth = self.task.target.scaled(truth)
        targets = np.zeros((len(rows), *truth.shape[1:]), truth.dtype)
        targets[labelled] = truth
        return Batch(
            inputs=inputs,
            targets=self.device.put(targets),
            labelled=self.device.put(labelled),
            teachable=self.device.put(codes[:uniform] <= NO_SPLIT),
            step=torch.full((), float(step), device=self.device.place),
            uniform=uniform,
        )

    @abstractmethod
    def epoch(self, epoch: int) -> Iterator[Batch]: ...

    @abstractmethod
    def validation(self) -> Iterator[ValidationBatch]:
        """This rank's validation rows."""

    @abstractmethod
    def release(self) -> None:
        """Let go of the rows in memory."""


class StreamFeed(Feed):
    """Reads the store within `memory`: once if its rows fit, and else a window at a time."""

    def __init__(self, settings: Settings, task: Task, device: Device, memory: int, rank: int, world: int) -> None:
        rows = task.store.rows("visible") if settings.uses_unlabelled else task.train
        super().__init__(settings, task, device, rows)
        self.rank = rank
        self.world = world
        task.forget_all_but([*settings.training_sets, *settings.model_sets])

        tenth = memory // 10
        sets = settings.training_sets
        self.main = self._stream(device, sets, rows, settings.batch_size, memory * 8 // 10, [settings.seed, 0])
        self.steps = len(self.main)
        valid_size = min(EVALUATION_ROWS, EVALUATION_SCORES // max(len(self.classes.names), 1))
        self.valid = self._stream(self.valid_device, settings.model_sets, task.valid, valid_size, tenth, None)
        self.extra = None
        if len(task.train) < SCARCE * len(rows):
            extra_size = max(EXTRA_ROWS, settings.batch_size // 4)
            self.extra = self._stream(device, sets, task.train, extra_size, tenth, [settings.seed, 1])

    def _stream(
        self, device: Device, sets: Sequence[str], rows: np.ndarray, size: int, memory: int, seed: list[int] | None
    ) -> BatchStream:
        holder = Holder(device, takes_sparse=not self.settings.architecture.is_linear)
        return BatchStream(
            self.store,
            sets,
            rows,
            batch_size=size,
            memory=memory,
            seed=seed,
            rank=self.rank,
            world=self.world,
            encode=holder.encode,
            hold=holder.hold,
            cache=self.task.held.setdefault(holder, {}),
            staging=GpuStaging(device) if device.is_gpu else None,
            read_ahead=device.is_gpu or machine.cores() > FEW_CORES or not self.store.root.is_local,
        )

    def epoch(self, epoch: int) -> Iterator[Batch]:
        # Windows are read into the same memory again and again, so keeping what a step frees does not raise the peak.
        is_streamed_on_cpu = not self.main.fits and not self.device.is_gpu
        with machine.reusing_memory() if is_streamed_on_cpu else nullcontext():
            yield from self._batches(epoch)

    def further_rows(self, first_step: int) -> list[Iterator[RowBatch]]:
        """Endless streams of labelled rows, each of which adds to every batch."""
        if self.extra is None:
            return []
        return [itertools.chain.from_iterable(map(self.extra.epoch, itertools.count(first_step)))]

    def _batches(self, epoch: int) -> Iterator[Batch]:
        first_step = epoch * self.steps
        streams = [self.main.epoch(epoch), *self.further_rows(first_step)]
        for step, parts in enumerate(zip(*streams), first_step):
            rows = np.concatenate([part_rows for part_rows, _ in parts])
            inputs = [self.device.features(*(values[name] for _, values in parts)) for name in self.main.sets]
            yield self._batch(rows, inputs, uniform=len(parts[0][0]), step=step)

    def validation(self) -> Iterator[ValidationBatch]:
        for rows, values in self.valid.epoch(0):
            inputs = [self.valid_device.features(values[name]) for name in self.valid.sets]
            yield ValidationBatch(inputs, self.classes.truth(self.store.labels, rows))

    def release(self) -> None:
        del self.main, self.valid, self.extra
        if not self.task.keeps_rows:
            self.task.held.clear()
