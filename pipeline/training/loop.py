"""The one training loop: every method, on a CPU or a GPU, alone or as one rank of several."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, distributed
from torch.optim.adam import adam

from ...storage.errors import InputError
from ...storage.model_file import Arrays
from ..models.description import Epoch
from ..models.metrics import Outcome
from ..runtime import progress
from .device import Device
from .ensemble import flatten, join
from .feed import Batch
from .methods import find_method
from .network import Network, Weights
from .objective import Objective
from .replay import Replayed
from .settings import Settings
from .stopping import best_epoch, last_epoch, merit_of
from .task import Task
from .threads import threads_for

SAVED_LAYERS = ("input", "hidden", "norm", "embed.", "head.")
# The running average starts as a plain mean of about the last third of the steps, so that it forgets the start.
AVERAGE_WARM_UP = 3
# Every so many steps, values below this size become 0. None can get from there to float32's least in between.
CLEARING_STEPS = 100
FADED = 1e-10
TINY = 1e-12  # keeps the logarithm of a probability finite


class Diverged(InputError):
    """The loss is infinite or NaN."""


def _validation_loss(chances: np.ndarray, truth: np.ndarray) -> float:
    """The summed cross-entropy. A class that the model does not know is left out."""
    known = chances.shape[1]
    if truth.ndim == 2:
        right = np.where(truth[:, :known], chances, 1 - chances)
    else:
        is_known = truth < known
        right = chances[is_known, truth[is_known]]
    return -float(np.log(right + TINY).sum())


@dataclass(frozen=True, kw_only=True)
class Trained:
    """What training one network leaves. `rows` are those of an epoch."""

    settings: Settings
    weights: Arrays
    history: list[Epoch]
    rows: int
    device: str

    @property
    def kept_epochs(self) -> int:
        return best_epoch(self.history, self.settings.metric) + 1

    @property
    def merit(self) -> tuple[float, float]:
        return merit_of(self.history[self.kept_epochs - 1], self.settings.metric)

    @property
    def seconds(self) -> float:
        return sum(epoch["seconds"] for epoch in self.history)


class Trainer:
    """All randomness is a function of the seed and the epoch, so an epoch's end is all that a resumed run needs."""

    def __init__(
        self, settings: Settings, task: Task, device: Device, memory: int, rank: int = 0, world: int = 1
    ) -> None:
        self.settings = settings
        self.task = task
        self.device = device
        self.rank = rank
        self.world = world
        method = find_method(settings.method)
        self.method = method.companions[settings.companion] if settings.companion else method
        self.feed = self.method.feed(settings, task, device, memory, rank, world)
        self.objective = Objective(settings, task, device)

        device.seed(settings.seed)
        self.members = [self._new_member() for _ in range(settings.ensemble)]
        self.weights = flatten(self.members)
        # Adam's state.
        self.means = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.squares = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.counts = {name: torch.zeros((), device=device.place) for name in self.weights}
        # What is validated and saved: a running average of the weights, or with no averaging the weights themselves.
        self.averaged_members = [self._average_of(member) for member in self.members]
        self.averaged = flatten(self.averaged_members)
        self.best = {name: weight.clone() for name, weight in self._as_saved().items()}

        self.loss = torch.zeros((), device=device.place)
        self.history: list[Epoch] = []
        self._replayed = Replayed() if device.is_gpu and world == 1 else None

    def _new_member(self) -> Weights:
        weights = self.method.new_weights(self.objective, self.feed)
        return {name: weight.to(self.device.place).requires_grad_() for name, weight in weights.items()}

    def _average_of(self, member: Weights) -> Weights:
        saved = {name: weight.detach() for name, weight in member.items() if name.startswith(SAVED_LAYERS)}
        return {name: weight.clone() for name, weight in saved.items()} if self.settings.averaging else saved

    def _as_saved(self) -> Weights:
        return join([self.method.as_saved(self.objective, member) for member in self.averaged_members])

    def _gradients(self, batch: Batch) -> list[Tensor]:
        gradients: list[Tensor] = []
        for member in self.members:
            loss = self.method.loss(self.objective, member, batch)
            own = torch.autograd.grad(loss, list(member.values()), materialize_grads=True)
            gradients += [gradient.contiguous() for gradient in own]
            self.loss += loss.detach()
        return gradients

    def _mean_over_ranks(self, gradients: list[Tensor]) -> list[Tensor]:
        flat = torch.cat([gradient.ravel() for gradient in gradients]) / self.world
        distributed.all_reduce(flat)
        parts = flat.split([gradient.numel() for gradient in gradients])
        return [part.view_as(gradient) for part, gradient in zip(parts, gradients)]

    @torch.no_grad()
    def _update(self, gradients: list[Tensor], step: Tensor) -> None:
        # The function, not the class: creating an optimizer imports torch's compiler, which takes a second.
        adam(
            list(self.weights.values()),
            gradients,
            list(self.means.values()),
            list(self.squares.values()),
            [],
            list(self.counts.values()),
            fused=True,
            capturable=self.device.is_gpu,
            amsgrad=False,
            maximize=False,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            lr=self.settings.learning_rate,
            weight_decay=self.settings.weight_decay,
            decoupled_weight_decay=self.method.decouples_decay,
        )
        if self.settings.averaging:
            rate = (AVERAGE_WARM_UP / (step + AVERAGE_WARM_UP)).clamp_min(1 - self.settings.averaging)
            for name, average in self.averaged.items():
                average.lerp_(self.weights[name], rate)

    def step(self, batch: Batch) -> None:
        gradients = self._gradients(batch)
        if self.world > 1:
            gradients = self._mean_over_ranks(gradients)
        self._update(gradients, batch.step)

    @torch.no_grad()
    def _clear_faded(self) -> None:
        """A dead unit's weights decay until they are subnormal numbers, which a CPU multiplies many times slower."""
        for group in (self.weights, self.means, self.averaged):
            for values in group.values():
                torch.hardshrink(values, FADED, out=values)
        for values in self.squares.values():
            torch.hardshrink(values, FADED**3, out=values)

    def train_epoch(self, epoch: int) -> float:
        """One pass. Returns the mean loss."""
        seeds = np.random.SeedSequence([self.settings.seed, epoch, self.rank])
        self.device.seed(int(seeds.generate_state(1)[0]))
        self.loss.zero_()
        for step, batch in enumerate(self.feed.epoch(epoch), epoch * self.feed.steps + 1):
            if self._replayed:
                self._replayed.run(self.step, batch)
            else:
                self.step(batch)
            if step % CLEARING_STEPS == 0:
                self._clear_faded()
            progress.tick(1 / self.feed.steps)
        if self.world > 1:
            distributed.all_reduce(self.loss)
        return float(self.loss) / self.feed.steps / self.world / len(self.members)

    def _judged(self, logits: Tensor, truth: np.ndarray) -> tuple[np.ndarray, float]:
        """The answers, as the saved model will give them, and their summed loss."""
        answers = self.objective.probabilities(logits).cpu()
        target = self.task.target
        if target is None:
            return answers.numpy(), _validation_loss(answers.numpy(), truth)
        losses = self.objective.row_losses(answers, torch.from_numpy(target.scaled(truth))[:, None])
        return target.unscaled(answers.numpy()[:, 0]), float(losses.sum())

    @torch.no_grad()
    def _validation_parts(self) -> list[tuple[Outcome, float]]:
        """For each of this rank's validation batches, its outcome and its summed loss."""
        settings = self.settings
        feed = self.feed
        network = Network(settings.architecture, self._as_saved(), feed.valid_device.dtype)
        parts = []
        for batch in feed.validation():
            network.diffusion = batch.diffusion
            logits = network.logits(network.hidden(batch.inputs))
            if batch.scored is not None:
                logits = logits[batch.scored]
            answers, loss = self._judged(logits, batch.truth)
            outcome = Outcome.of(batch.truth, answers, len(feed.classes.names), self.task.decider, settings.metric)
            parts.append((outcome, loss))
        return parts

    def validate(self) -> tuple[float | None, float | None]:
        """The validation score and loss, counting each node once however the ranks share them."""
        if not len(self.task.valid):
            return None, None
        parts = self._validation_parts()
        if self.world > 1:
            gathered = [parts] * self.world
            distributed.all_gather_object(gathered, parts)
            parts = [part for of_rank in gathered for part in of_rank]
        outcome = Outcome.join([outcome for outcome, _ in parts])
        metric = self.settings.metric
        decider = self.task.decider
        if self.task.fits_thresholds(metric):
            decider = outcome.fit_thresholds(decider, metric)
        mean_loss = sum(loss for _, loss in parts) / outcome.truth.size
        return outcome.score(metric, decider), mean_loss

    def _state(self) -> Weights:
        groups = {
            "weights": self.weights,
            "means": self.means,
            "squares": self.squares,
            "counts": self.counts,
            "averaged": self.averaged,
            "best": self.best,
        }
        return {f"{group}/{name}": value.detach() for group, own in groups.items() for name, value in own.items()}

    def state(self) -> Arrays:
        return {name: tensor.cpu().numpy() for name, tensor in self._state().items()}

    def restore(self, history: list[Epoch], arrays: Arrays) -> None:
        """`arrays` are from `state`. Of a network that has finished, the best weights are enough."""
        self.history = history
        state = self._state()
        for name, array in arrays.items():
            state[name].copy_(torch.tensor(array))

    def outcome(self) -> Trained:
        return Trained(
            settings=self.settings,
            weights={name: weight.cpu().numpy() for name, weight in self.best.items()},
            history=self.history,
            rows=self.feed.rows,
            device=f"{self.device.place.type}, {str(self.device.dtype).removeprefix('torch.')}",
        )

    def _run_epoch(self, stage: progress.Stage) -> None:
        epoch = len(self.history)
        started = time.perf_counter()
        with stage.task():
            loss = self.train_epoch(epoch)
        if not math.isfinite(loss):
            raise Diverged(
                f"The loss became {loss} in epoch {epoch + 1}. Lower --learning-rate, or scale the features."
            )
        seconds = time.perf_counter() - started

        score, valid_loss = self.validate()
        self.history.append({"loss": loss, "valid": score, "valid_loss": valid_loss, "seconds": seconds})
        if best_epoch(self.history, self.settings.metric) == epoch:
            for name, weight in self._as_saved().items():
                self.best[name].copy_(weight)
        stage.note = f"epoch {epoch + 1}" + ("" if score is None else f", {self.settings.metric} {score:.4f}")

    def _step_work(self) -> int:
        """Rows times weights, with a step's share of the validation rows."""
        rows = (self.feed.rows + len(self.task.valid)) // (self.feed.steps * self.world)
        return rows * sum(weight.numel() for weight in self.weights.values())

    def fit(self, after_epoch: Callable[[], None] = lambda: None) -> None:
        resumed = len(self.history)
        title = f"Training with edges ({self.settings.companion})" if self.settings.companion else "Training"
        with threads_for(self._step_work()), progress.stage(title, self.settings.epochs - resumed) as stage:
            while len(self.history) < (last := last_epoch(self.history, self.settings)):
                stage.expect(last - resumed)
                self._run_epoch(stage)
                after_epoch()
