"""The memory to reserve for training on a cluster. `budget` is what keeps the trainer within its own."""

import math

from ...storage.store import FeatureStore
from ..neighbours.names import FEATURES
from .settings import Settings
from .task import Task

PROGRAM_BYTES = 1 << 30  # torch, the weights and a step
VALUE_BYTES = 8  # float32, as read and as held


def row_values(store: FeatureStore, name: str) -> int:
    """The numbers that a row of a set is held as."""
    table = store.feature_table(name)
    return 2 * math.ceil(table.row_entries) if table.is_sparse else table.width


def footprint(settings: Settings, task: Task, workers: int = 1) -> int:
    """What a worker would use if it could hold all of its rows, so that a small job does not wait for a whole node."""
    width = sum(row_values(task.store, name) for name in settings.training_sets)
    if settings.companions:  # which train afterwards, on about as many values as the neighbour sets have
        width = max(width, row_values(task.store, "x") + 2 * task.store.sets[FEATURES])
    return PROGRAM_BYTES + VALUE_BYTES * width * len(task.store) // workers
