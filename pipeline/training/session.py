"""One process's part in training: fit, checkpoint, and turn the best weights into a scored model."""

import time
from dataclasses import asdict, dataclass

import torch

from ...storage import model_file
from ...storage.errors import ResourceError, StoreError
from ...storage.location import Location
from ...storage.manifest import Json
from ..models.membership import Membership
from ..models.metrics import RANKING, Outcome, threshold_rows
from ..models.model import Model
from ..models.scoring import diffusion_record, store_outcomes, store_report
from ..options import TrainingResources, show_size
from ..runtime import machine
from ..runtime.progress import log
from .device import Device
from .loop import Trainer
from .settings import Settings, Task

IMPORTS = (750 if torch.version.cuda else 450) << 20  # a CUDA build loads its libraries even with no GPU
NODE_BYTES = 40
CLASS_BYTES = 48  # for a row of a batch and a class: logits, targets, their gradients and temporaries
SCORE_BYTES = 20
SORTED_SCORE_BYTES = 100


@dataclass(frozen=True)
class Checkpoint:
    file: Location
    fingerprint: str


def _scoring_bytes(settings: Settings, task: Task, rows: int) -> int:
    """Several labels, and rankings, are scored on every probability of those rows at once."""
    classes = task.store.num_classes
    if not task.multilabel and settings.metric not in RANKING:
        return 0
    sorted_rows = min(rows, threshold_rows(classes)) if task.multilabel and task.fits_thresholds(settings.metric) else 0
    return classes * (SCORE_BYTES * rows + SORTED_SCORE_BYTES * sorted_rows)


def _stream_budget(settings: Settings, task: Task, device: Device, memory: str | None) -> int:
    """What is left for rows, once the program, the per-node arrays, the weights, a step and the scores have theirs."""
    store, budget, classes = task.store, machine.memory_budget(memory), len(task.classes)
    width = sum(store.sets[name] for name in settings.training_sets)
    weights = (width + settings.embedding * settings.ensemble) * settings.hidden * settings.ensemble
    weights += ((settings.embedding + settings.hidden) or width) * classes * settings.ensemble
    row_bytes = 16 * width + 32 * (settings.hidden + settings.embedding) + CLASS_BYTES * classes
    step = 40 * weights + min(settings.batch_size, len(store)) * row_bytes
    fixed = IMPORTS + NODE_BYTES * len(store) + 2 * store.labels.values.nbytes + step
    fixed += _scoring_bytes(settings, task, len(task.valid))
    ranked_rows = len(store.labelled_rows("test")) if settings.metric in RANKING else 0
    if budget < (needed := fixed + max(96 << 20, _scoring_bytes(settings, task, ranked_rows))):
        raise ResourceError(
            f"Training needs {show_size(needed)} of memory, and has {show_size(budget)}. "
            "Raise --memory, or lower --batch-size or --hidden."
        )
    return min(budget - fixed, torch.cuda.mem_get_info()[1] // 2) if device.is_gpu else budget - fixed


def _resume(trainer: Trainer, checkpoint: Checkpoint) -> None:
    try:
        description, arrays = model_file.load(checkpoint.file, "checkpoint")
    except StoreError:
        description = {}
    if description.get("fingerprint") == checkpoint.fingerprint:
        trainer.restore(description["history"], arrays)
        log.info(f"Resuming after epoch {len(trainer.history)}.")
    else:
        log.warning(f"{checkpoint.file} is damaged or is from other settings, so training starts afresh.")


def _scored_model(trainer: Trainer, score_test: bool) -> Model:
    settings, task, store = trainer.settings, trainer.task, trainer.task.store
    description: Json = {
        "options": asdict(settings),
        "classes": task.classes,
        "priors": (task.counts / len(task.train)).tolist(),
        **asdict(task.decider),
        "sets": settings.model_sets,
        "diffusion": diffusion_record(store, settings.model_sets),
        "transforms": store.manifest.transforms,
        "columns": store.label_details["columns"],
        "store": store.manifest.fingerprint,
        "labels": store.identity(),
        "history": trainer.history,
    }
    model = Model(description, {name: weight.cpu().numpy() for name, weight in trainer.best.items()})
    model.membership = Membership.of(store.ids.take(task.train), store.ids.take(task.valid))
    seconds = sum(epoch["seconds"] for epoch in trainer.history)
    result: Json = {
        "method": settings.method,
        "source": store.manifest.source,
        "setting": store.setting,
        "metric": settings.metric,
        "valid": None,
        "test": None,
        "baseline": None,
        "epochs": len(trainer.history),
        "best_epoch": trainer.best_epoch + 1,
        "seconds": seconds,
        "rows_per_second": trainer.feed.rows * len(trainer.history) / seconds,
        "device": f"{trainer.device.place.type}, {str(trainer.device.dtype).removeprefix('torch.')}",
    }
    if len(task.valid):
        outcome = Outcome.join(list(store_outcomes(model, store, task.valid, settings.metric)))
        if task.fits_thresholds(settings.metric):
            model.decider = outcome.fit_thresholds(task.decider, settings.metric)
            description["thresholds"] = list(model.decider.thresholds)
        result["valid"] = outcome.score(settings.metric, model.decider)
    if score_test and len(rows := store.labelled_rows("test")):
        report = store_report(model, store, rows, settings.metric)
        result |= {"test": report.pop("score"), "test_nodes": report.pop("nodes"), **report}
    description["result"] = result | model.threshold_record()
    return model


def fit(
    settings: Settings,
    task: Task,
    resources: TrainingResources,
    checkpoint: Checkpoint | None = None,
    score_test: bool = True,
    rank: int = 0,
) -> Model:
    is_raw = task.may_have_offsets and settings.precision == "auto"
    device = Device.choose(resources.device, "float32" if is_raw else settings.precision)
    memory = _stream_budget(settings, task, device, resources.memory)
    with torch.random.fork_rng([device.place] if device.is_gpu else []), torch.enable_grad():
        trainer = Trainer(settings, task, device, memory, rank, resources.workers)
        if checkpoint and checkpoint.file.is_file():
            _resume(trainer, checkpoint)
        saved = time.monotonic()

        def save() -> None:
            nonlocal saved
            if checkpoint and rank == 0 and time.monotonic() - saved >= resources.checkpoint_seconds:
                trainer.save(checkpoint.file, checkpoint.fingerprint)
                saved = time.monotonic()

        trainer.fit(save)
    trainer.feed.release()
    machine.release_memory()
    return _scored_model(trainer, score_test and rank == 0)
