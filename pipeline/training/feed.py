"""A store's rows as the trainer's batches. Only training nodes' labels ever enter one."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ...storage.batches import BatchStream
from ...storage.labels import NO_SPLIT, TRAIN
from ..models.metrics import ClassMap
from ..runtime import machine
from .device import Device
from .objective import Batch
from .settings import Settings, Task

SCARCE = 0.25  # below this share of labelled rows, more of them join each batch
EXTRA_ROWS = 256
EVALUATION_ROWS = 4096
EVALUATION_SCORES = 1 << 21


class Feed:
    def __init__(self, settings: Settings, task: Task, device: Device, memory: int, rank: int, world: int) -> None:
        self.settings, self.task, self.device, self.rank, self.world = settings, task, device, rank, world
        store = self.store = task.store
        self.classes = ClassMap(task.classes, store.classes)
        task.forget_all_but([*settings.training_sets, *settings.model_sets])
        rows = store.rows("visible") if settings.two_views else task.train
        self.rows = len(rows)
        self.labelled_share = len(task.train) / int(np.count_nonzero(store.split_codes[rows] <= NO_SPLIT))
        sets, seed = settings.training_sets, settings.seed
        self.main = self._stream(sets, rows, settings.batch_size, memory * 8 // 10, [seed, 0])
        # Early stopping has to judge the model that is saved, which reads features unrounded.
        self.valid_device = replace(device, dtype=torch.float32) if task.may_have_offsets else device
        size = min(EVALUATION_ROWS, EVALUATION_SCORES // len(self.classes.names))
        self.valid = self._stream(settings.model_sets, task.valid, size, memory // 10, None)
        self.extra = None
        if len(task.train) < SCARCE * len(rows):
            size = max(EXTRA_ROWS, settings.batch_size // 4)
            self.extra = self._stream(sets, task.train, size, memory // 10, [seed, 1])

    def _stream(
        self, sets: Sequence[str], rows: np.ndarray, size: int, memory: int, seed: list[int] | None
    ) -> BatchStream:
        device = self.valid_device if seed is None else self.device

        def hold(name: str, values: np.ndarray) -> Any:
            return device.hold(values, may_be_sparse=name == "x" and self.settings.hidden > 0)

        options: dict[str, Any] = {
            "batch_size": size,
            "memory": memory,
            "seed": seed,
            "encode": device.encode,
            "hold": hold,
        }
        # On so few cores, a reader beside the step stalls torch's threads for longer than reading in turn takes.
        options["read_ahead"] = self.device.is_gpu or machine.cores() > 3 or not self.store.root.is_local
        cache = self.task.held.setdefault((device, self.settings.hidden > 0), {})
        return BatchStream(self.store, sets, rows, cache=cache, rank=self.rank, world=self.world, **options)

    def _extras(self, epoch: int) -> Iterator[Any]:
        if self.extra is None:
            return itertools.repeat(None)
        passes = itertools.count(epoch * len(self.main))
        return itertools.chain.from_iterable(map(self.extra.epoch, passes))

    def epoch(self, epoch: int) -> Iterator[Batch]:
        put, labels = self.device.put, self.store.labels
        for step, (own, extra) in enumerate(zip(self.main.epoch(epoch), self._extras(epoch)), epoch * len(self.main)):
            parts = [own] if extra is None else [own, extra]
            rows = np.concatenate([part[0] for part in parts])
            codes = self.store.split_codes[rows]
            labelled = (codes == TRAIN) & labels.known[rows]
            truth = self.classes.truth(labels, rows[labelled])
            truth = truth[:, : len(self.task.classes)] if self.task.multilabel else truth
            targets = np.zeros((len(rows), *truth.shape[1:]), truth.dtype)
            targets[labelled] = truth
            yield Batch(
                inputs=[self.device.features(*(part[1][name] for part in parts)) for name in self.main.sets],
                targets=put(targets),
                labelled=put(labelled),
                teachable=put(codes[: len(own[0])] <= NO_SPLIT),
                step=torch.full((), float(step), device=self.device.place),
                uniform=len(own[0]),
            )

    def validation(self) -> Iterator[tuple[list[Any], np.ndarray]]:
        """This rank's validation rows: their inputs and their labels."""
        for rows, values in self.valid.epoch(0):
            yield (
                [self.valid_device.features(values[name]) for name in self.valid.sets],
                self.classes.truth(self.store.labels, rows),
            )

    def release(self) -> None:
        """Let go of the rows in memory, unless the task keeps them for its next run."""
        del self.main, self.valid, self.extra
        if not self.task.keeps_rows:
            self.task.held.clear()
