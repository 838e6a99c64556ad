"""The memory to reserve for training on a cluster. `budget` is what keeps the trainer within its own."""

from ..neighbours.names import FEATURES
from .settings import Settings
from .task import Task

PROGRAM_BYTES = 1 << 30  # torch, the weights and a step
VALUE_BYTES = 8  # float32, as read and as held


def footprint(settings: Settings, task: Task, workers: int = 1) -> int:
    """What a worker would use if it could hold all of its rows, so that a small job does not wait for a whole node."""
    width = sum(task.store.sets[name] for name in settings.training_sets)
    if settings.companions:  # which train afterwards, on about as many values as the neighbour sets have
        width = max(width, task.store.sets["x"] + 2 * task.store.sets[FEATURES])
    return PROGRAM_BYTES + VALUE_BYTES * width * len(task.store) // workers
