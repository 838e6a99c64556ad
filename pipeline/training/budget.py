"""Fitting training into its memory budget. The figures were measured, and rounded up."""

import torch

from ...storage.errors import ResourceError
from ..models.metrics import RANKING, threshold_rows
from ..options import show_size
from ..runtime import machine
from .device import Device
from .holding import OnDevice
from .settings import Settings
from .task import Task

MIB = 1 << 20
IMPORTS = (750 if torch.version.cuda else 450) * MIB  # a CUDA build loads its libraries even with no GPU
LEAST_FOR_ROWS = 96 * MIB  # three windows of some row groups
NODE_BYTES = 40  # its id, split, degree and place in an epoch
WEIGHT_BYTES = 40  # itself, its gradient, Adam's two, its average, its best, and casts of it
# For each row of a batch:
FEATURE_BYTES = 16
UNIT_BYTES = 32
CLASS_BYTES = 48
# For each probability that is kept for scoring, and for each that is sorted to find a threshold:
SCORE_BYTES = 20
SORTED_SCORE_BYTES = 100


def _step_bytes(settings: Settings, task: Task) -> int:
    width = sum(task.store.sets[name] for name in settings.training_sets)
    classes = len(task.classes)
    units = settings.hidden * settings.ensemble
    embedding = settings.embedding * settings.ensemble
    further_layers = max(settings.architecture.layers - 1, 0)

    weights = (width + further_layers * units + embedding) * units + ((embedding + units) or width) * classes
    row_units = (1 + further_layers) * settings.hidden + settings.embedding
    row = FEATURE_BYTES * width + UNIT_BYTES * row_units + CLASS_BYTES * classes
    return WEIGHT_BYTES * weights + min(settings.batch_size, len(task.store)) * row


def _scoring_bytes(settings: Settings, task: Task, rows: int) -> int:
    """Several labels, and rankings, are scored on every probability of those rows at once."""
    if not task.multilabel and settings.metric not in RANKING:
        return 0
    classes = task.store.num_classes
    sorted_rows = 0
    if task.multilabel and task.fits_thresholds(settings.metric):
        sorted_rows = min(rows, threshold_rows(classes))
    return classes * (SCORE_BYTES * rows + SORTED_SCORE_BYTES * sorted_rows)


def _free_on_gpu(task: Task, device: Device) -> int:
    """What nothing else is using. torch's idle cache counts, and so do the rows kept from this task's last run."""
    free, _ = torch.cuda.mem_get_info(device.place)
    idle = torch.cuda.memory_reserved(device.place) - torch.cuda.memory_allocated(device.place)
    kept = [rows for cache in task.held.values() for rows in cache.values() if isinstance(rows, OnDevice)]
    return free + idle + sum(rows.values.nbytes for rows in kept)


def _gpu_budget(settings: Settings, task: Task, device: Device) -> int:
    """Half of what a step leaves free, since other programs may grow."""
    free = _free_on_gpu(task, device)
    step = _step_bytes(settings, task)
    needed = step + 2 * LEAST_FOR_ROWS
    if free < needed:
        raise ResourceError(
            f"Training needs {show_size(needed)} on the GPU, which has {show_size(free)} free. "
            "Lower --batch-size or --hidden, or give --device cpu."
        )
    return (free - step) // 2


def stream_budget(settings: Settings, task: Task, device: Device, memory: str | None) -> int:
    """What is left for rows, once the program, the per-node arrays, the weights, a step and the scores have theirs."""
    store = task.store
    budget = machine.memory_budget(memory)
    per_node = NODE_BYTES * len(store) + 2 * store.labels.values.nbytes
    fixed = IMPORTS + per_node + _step_bytes(settings, task) + _scoring_bytes(settings, task, len(task.valid))

    # The test nodes are scored once the rows are let go, and only a ranking needs all of them at once.
    ranked_rows = len(store.labelled_rows("test")) if settings.metric in RANKING else 0
    needed = fixed + max(LEAST_FOR_ROWS, _scoring_bytes(settings, task, ranked_rows))
    if budget < needed:
        raise ResourceError(
            f"Training needs {show_size(needed)} of memory, and has {show_size(budget)}. "
            "Raise --memory, or lower --batch-size or --hidden."
        )
    if device.is_gpu:
        return min(budget - fixed, _gpu_budget(settings, task, device))
    return budget - fixed
