"""The memory to reserve for training on a cluster. `budget` is what keeps the trainer within its own."""

from .settings import Settings
from .task import Task

PROGRAM_BYTES = 1 << 30  # torch, the weights and a step
VALUE_BYTES = 8  # float32, as read and as held


def footprint(settings: Settings, task: Task, workers: int = 1) -> int:
    """What a worker would use if it could hold all of its rows, so that a small job does not wait for a whole node."""
    width = sum(task.store.sets[name] for name in settings.training_sets)
    return PROGRAM_BYTES + VALUE_BYTES * width * len(task.store) // workers
