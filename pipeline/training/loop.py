"""The one training loop: every method, on a CPU or a GPU, alone or as one rank of several."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import distributed
from torch.optim.adam import adam

from ...storage import model_file
from ...storage.errors import InputError
from ...storage.location import Location
from ...storage.manifest import Json
from ..models.metrics import Outcome
from ..runtime import progress
from .device import Device
from .ensemble import flatten, join
from .feed import Feed
from .network import Network, Weights
from .objective import Batch, Objective
from .settings import Settings, Task

RAMP_STEPS = 100


class Diverged(InputError):
    """The loss is infinite or NaN."""


class Trainer:
    """All randomness is a function of the seed and the epoch, so an epoch's end is all that a resumed run needs."""

    def __init__(
        self, settings: Settings, task: Task, device: Device, memory: int, rank: int = 0, world: int = 1
    ) -> None:
        self.settings, self.task, self.device, self.rank, self.world = settings, task, device, rank, world
        self.feed = Feed(settings, task, device, memory, rank, world)
        self.objective = Objective(settings, task, device, self.feed.labelled_share, RAMP_STEPS)
        torch.manual_seed(settings.seed)
        self.members = [
            {name: w.to(device.place).requires_grad_() for name, w in self.objective.new_weights().items()}
            for _ in range(settings.ensemble)
        ]
        self.weights = flatten(self.members)
        self.means, self.squares = ({name: torch.zeros_like(w) for name, w in self.weights.items()} for _ in range(2))
        self.counts = {name: torch.zeros((), device=device.place) for name in self.weights}
        self.averaged_members = [
            {
                name: w.detach().clone() if settings.averaging else w.detach()
                for name, w in member.items()
                if self.objective.is_saved(name)
            }
            for member in self.members
        ]
        self.averaged = flatten(self.averaged_members)
        self.best: Weights = {name: w.clone() for name, w in join(self.averaged_members).items()}
        self.loss = torch.zeros((), device=device.place)
        self.history: list[Json] = []
        self._step: Callable[[Batch], None] = self.step
        if device.is_gpu and world == 1:
            from .replay import Replayed

            self._step = Replayed(self.step)

    def step(self, batch: Batch) -> None:
        settings, weights = self.settings, list(self.weights.values())
        gradients: list[torch.Tensor] = []
        for member in self.members:
            loss = self.objective.loss(member, batch)
            gradients += [g.contiguous() for g in torch.autograd.grad(loss, [*member.values()], materialize_grads=True)]
            self.loss += loss.detach()
        with torch.no_grad():
            if self.world > 1:
                flat = torch.cat([gradient.ravel() for gradient in gradients]) / self.world
                distributed.all_reduce(flat)
                gradients = [part.view_as(w) for part, w in zip(flat.split([w.numel() for w in weights]), weights)]
            means, squares, counts = (list(state.values()) for state in (self.means, self.squares, self.counts))
            # The function, not the class: creating an optimizer imports torch's compiler, which takes a second.
            adam(
                *(weights, gradients, means, squares, [], counts),
                fused=True,
                capturable=self.device.is_gpu,
                amsgrad=False,
                maximize=False,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                lr=settings.learning_rate,
                weight_decay=settings.weight_decay,
            )
            if settings.averaging:
                rate = (3 / (batch.step + 3)).clamp_min(1 - settings.averaging)
                for name, average in self.averaged.items():
                    average.lerp_(self.weights[name], rate)

    def train_epoch(self, epoch: int) -> float:
        """One pass. Returns the mean loss."""
        torch.manual_seed(int(np.random.SeedSequence([self.settings.seed, epoch, self.rank]).generate_state(1)[0]))
        self.loss.zero_()
        for batch in self.feed.epoch(epoch):
            self._step(batch)
            progress.tick(1 / len(self.feed.main))
        if self.world > 1:
            distributed.all_reduce(self.loss)
        return float(self.loss) / len(self.feed.main) / self.world / len(self.members)

    @torch.no_grad()
    def validate(self) -> tuple[float | None, float | None]:
        """The validation score and loss, counting each node once however the ranks share them."""
        if not len(self.task.valid):
            return None, None
        metric, decider = self.settings.metric, self.task.decider
        network = Network(join(self.averaged_members), self.feed.valid_device.dtype)
        parts: list[Any] = []
        for inputs, truth in self.feed.validation():
            chances = self.objective.probabilities(network.logits(network.hidden(inputs))).cpu().numpy()
            known = chances.shape[1]
            if truth.ndim == 2:
                right = np.where(truth[:, :known], chances, 1 - chances)
            else:
                right = chances[truth < known, truth[truth < known]]
            outcome = Outcome.of(truth, chances, len(self.feed.classes.names), decider, metric)
            parts.append((outcome, -float(np.log(right + 1e-12).sum())))
        if self.world > 1:
            gathered: list[Any] = [None] * self.world
            distributed.all_gather_object(gathered, parts)
            parts = [part for of_rank in gathered for part in of_rank]
        outcome = Outcome.join([outcome for outcome, _ in parts])
        if self.task.fits_thresholds(metric):
            decider = outcome.fit_thresholds(decider, metric)
        return outcome.score(metric, decider), sum(loss for _, loss in parts) / outcome.truth.size

    @property
    def best_epoch(self) -> int:
        """By validation score, then validation loss; the latest, where there is no validation."""
        return max(
            range(len(self.history)),
            key=lambda e: (self.history[e]["valid"] or 0, -(self.history[e]["valid_loss"] or 0), e),
        )

    def _is_done(self) -> bool:
        done = len(self.history)
        if done in (0, self.settings.epochs):
            return done > 0
        # While the validation loss still falls, a flat score is a slow start and not the end.
        lowest = min(range(done), key=lambda epoch: (self.history[epoch]["valid_loss"] or 0, -epoch))
        return done - 1 - max(self.best_epoch, lowest) >= self.settings.patience

    def _state(self) -> Weights:
        groups = ("weights", "means", "squares", "counts", "averaged", "best")
        return {f"{group}/{name}": w.detach() for group in groups for name, w in getattr(self, group).items()}

    def save(self, file: Location, fingerprint: str) -> None:
        arrays = {name: tensor.cpu().numpy() for name, tensor in self._state().items()}
        model_file.save(file, "checkpoint", {"fingerprint": fingerprint, "history": self.history}, arrays)

    def restore(self, history: list[Json], arrays: dict[str, np.ndarray]) -> None:
        self.history = history
        for name, tensor in self._state().items():
            tensor.copy_(torch.tensor(arrays[name]))

    def fit(self, after_epoch: Callable[[], None] = lambda: None) -> None:
        with progress.stage("Training", self.settings.epochs - len(self.history)) as stage:
            while not self._is_done():
                epoch, started = len(self.history), time.perf_counter()
                with stage.task():
                    loss = self.train_epoch(epoch)
                if not math.isfinite(loss):
                    raise Diverged(
                        f"The loss became {loss} in epoch {epoch + 1}. Lower --learning-rate, or scale the features."
                    )
                seconds = time.perf_counter() - started
                score, valid_loss = self.validate()
                self.history.append({"loss": loss, "valid": score, "valid_loss": valid_loss, "seconds": seconds})
                if self.best_epoch == epoch:
                    for name, weight in join(self.averaged_members).items():
                        self.best[name].copy_(weight)
                stage.note = f"epoch {epoch + 1}" + ("" if score is None else f", {self.settings.metric} {score:.4f}")
                after_epoch()
