"""Early stopping: which epoch was best, and when to end."""

from collections.abc import Sequence

from ..models.description import Epoch
from ..models.number_metrics import OF_NUMBERS
from .settings import Settings


def merit_of(epoch: Epoch, metric: str) -> tuple[float, float]:
    """More is better: by validation score, and then by validation loss.

    For numbers the loss alone decides. It is the metric on the target's scale, where no single node can sway it.
    """
    score = None if metric in OF_NUMBERS else epoch["valid"]
    return score or 0, -(epoch["valid_loss"] or 0)


def best_epoch(history: Sequence[Epoch], metric: str) -> int:
    """From 0. Where there is no validation, it is the latest."""
    return max(range(len(history)), key=lambda epoch: (merit_of(history[epoch], metric), epoch))


def last_epoch(history: Sequence[Epoch], settings: Settings) -> int:
    """How many epochs the run takes in all, if it does not improve again."""
    if not history or history[-1]["valid_loss"] is None:
        return settings.epochs
    # While the validation loss still falls, a flat score is a slow start and not the end.
    lowest_loss = min(range(len(history)), key=lambda epoch: (history[epoch]["valid_loss"], -epoch))
    last_gain = max(best_epoch(history, settings.metric), lowest_loss)
    return min(settings.epochs, last_gain + 1 + settings.patience)
