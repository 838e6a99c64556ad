"""One process's part in training: each of a method's networks in turn, and from them a scored model."""

import time
from contextlib import nullcontext
from dataclasses import dataclass, replace

import torch

from ...storage.errors import InputError
from ..models.model import Model
from ..options import TrainingResources
from ..runtime import machine
from . import finishing, joining, refitting
from .budget import stream_budget
from .checkpoints import Checkpoint
from .device import Device
from .loop import Trained, Trainer
from .methods import find_method
from .settings import EDGE, Settings
from .task import Task

# Memory that is kept between steps counts against the budget, so it is kept only where the rows have this much.
AMPLE_BYTES = 2 << 30
PLAIN_WON = (
    "Learning from the edges did not raise the validation score, so this model is a plain MLP. "
    "Give --alpha, or to distill --soft-weight, to learn from them all the same."
)


def _device(settings: Settings, task: Task, resources: TrainingResources) -> Device:
    if not find_method(settings.method).is_portable:
        if resources.device == "cuda" or resources.workers > 1 or settings.precision == "bf16":
            raise InputError(f"--method {settings.method} trains on one machine's CPU, in float32.")
        return Device.choose("cpu", "float32")
    if task.may_have_offsets and settings.precision == "auto":
        return Device.choose(resources.device, "float32")
    return Device.choose(resources.device, settings.precision)


def _network_key(settings: Settings) -> tuple:
    """Equal for runs that differ only in their companions, and for `mlp` and the plain rival of another method."""
    if find_method(settings.method).may_ignore_graph and not settings.uses_unlabelled:
        settings = replace(settings, method="mlp", sets=())
    unshared = (EDGE, "companions", "rival")
    return tuple(value for name, value in settings.as_dict().items() if not name.startswith(unshared))


@dataclass(frozen=True)
class Session:
    resources: TrainingResources
    checkpoint: Checkpoint | None
    rank: int

    def _run(self, trainer: Trainer) -> None:
        checkpoint = self.checkpoint
        if checkpoint is None:
            trainer.fit()
            return

        def save_if_due() -> None:
            if self.rank == 0 and time.monotonic() - checkpoint.saved_at >= self.resources.checkpoint_seconds:
                checkpoint.save(trainer)

        checkpoint.resume(trainer)
        trainer.fit(save_if_due)
        checkpoint.finish(trainer)

    def train(self, settings: Settings, task: Task) -> Trained:
        """One network."""
        device = _device(settings, task, self.resources)
        memory = stream_budget(settings, task, device, self.resources.memory)
        reuses_memory = not device.is_gpu and memory >= AMPLE_BYTES
        if reuses_memory:
            memory -= machine.STEP_BYTES
        # The caller's random numbers and gradient mode are left as they were.
        with torch.random.fork_rng([device.place] if device.is_gpu else []), torch.enable_grad():
            trainer = Trainer(settings, task, device, memory, self.rank, self.resources.workers)
            with machine.reusing_memory() if reuses_memory else nullcontext():
                self._run(trainer)
        trainer.feed.release()
        machine.release_memory()
        return trainer.outcome()

    def _train_shared(self, settings: Settings, task: Task, is_shared: bool) -> Trained:
        if not is_shared:
            return self.train(settings, task)
        key = _network_key(settings)
        if key not in task.trained:
            task.trained[key] = self.train(settings, task)
        return replace(task.trained[key], settings=settings)

    def train_own(self, settings: Settings, task: Task) -> Trained:
        """The method's own network, or its rival if that does better on validation."""
        is_shared = task.compares_methods or (bool(settings.companions) and task.keeps_rows)
        rivals = [replace(settings.rival, seed=settings.seed)] if settings.rival else []
        candidates = [self._train_shared(one, task, is_shared) for one in (settings, *rivals)]
        return max(candidates, key=lambda trained: trained.merit)


def fit(
    settings: Settings,
    task: Task,
    resources: TrainingResources,
    checkpoint: Checkpoint | None = None,
    score_test: bool = True,
    rank: int = 0,
) -> Model:
    """The scores are those of the model as it is saved, in NumPy; with `refit`, as it was before."""
    session = Session(resources, checkpoint, rank)
    score_test = score_test and rank == 0
    own = session.train_own(settings, task)
    model = finishing.new_model(own, task)
    if own.settings.uses_unlabelled != settings.uses_unlabelled and not settings.companions:
        model.description["result"]["notes"] = [PLAIN_WON]
    calibration = finishing.fit_decisions(model, task)
    finishing.record_scores(model, task, score_test)

    companions = []
    if settings.companions:
        with_edges = joining.EdgeTask(task)
        companions = [session.train(replace(one, seed=settings.seed), with_edges) for one in settings.companions]
        model = joining.joined(model, companions, with_edges, task, score_test)
    if settings.refit:
        model = refitting.refitted(model, own, companions, calibration, task, session.train)
    return model
