"""One process's part in training: fit, checkpoint, and turn the best weights into a scored model."""

import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass, fields
from typing import cast

import torch

from ...storage import model_file
from ...storage.errors import InputError, StoreError
from ...storage.location import Location
from ..models.description import ArchitectureRecord, ModelDescription
from ..models.membership import Membership
from ..models.metrics import Outcome
from ..models.model import Model
from ..models.scoring import diffusion_record, store_outcomes, store_report
from ..options import Training, TrainingResources
from ..results import TrainingResult
from ..runtime import machine
from ..runtime.progress import log
from .budget import stream_budget
from .calibrating import calibrate
from .device import Device
from .loop import Trainer
from .methods import find_method
from .settings import Settings
from .stopping import best_epoch
from .task import Task

# Memory that is kept between steps counts against the budget, so it is kept only where the rows have this much.
AMPLE_BYTES = 2 << 30


@dataclass(frozen=True)
class Checkpoint:
    file: Location
    fingerprint: str


def _device(settings: Settings, task: Task, resources: TrainingResources) -> Device:
    if not find_method(settings.method).is_portable:
        if resources.device == "cuda" or resources.workers > 1 or settings.precision == "bf16":
            raise InputError(f"--method {settings.method} trains on one machine's CPU, in float32.")
        return Device.choose("cpu", "float32")
    if task.may_have_offsets and settings.precision == "auto":
        return Device.choose(resources.device, "float32")
    return Device.choose(resources.device, settings.precision)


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


def _unscored_result(trainer: Trainer) -> TrainingResult:
    store = trainer.task.store
    history = trainer.history
    device = trainer.device
    seconds = sum(epoch["seconds"] for epoch in history)
    return {
        "method": trainer.settings.method,
        "source": store.manifest.source,
        "setting": store.setting,
        "metric": trainer.settings.metric,
        "valid": None,
        "test": None,
        "baseline": None,
        "epochs": len(history),
        "best_epoch": best_epoch(history, trainer.settings.metric) + 1,
        "seconds": seconds,
        "rows_per_second": trainer.feed.rows * len(history) / seconds,
        "device": f"{device.place.type}, {str(device.dtype).removeprefix('torch.')}",
    }


def _description(trainer: Trainer) -> ModelDescription:
    settings = trainer.settings
    task = trainer.task
    store = trainer.task.store
    sets = list(settings.model_sets)
    description: ModelDescription = {
        "options": {option.name: getattr(settings, option.name) for option in fields(Training)},
        "architecture": cast(ArchitectureRecord, asdict(settings.architecture)),
        "classes": task.classes,
        "priors": task.priors.tolist(),
        "multilabel": task.multilabel,
        "positive": task.decider.positive,
        "thresholds": list(task.decider.thresholds),
        "sets": sets,
        "diffusion": diffusion_record(store, sets, settings.architecture),
        "transforms": store.manifest.transforms,
        "columns": store.label_details["columns"],
        "store": store.manifest.fingerprint,
        "labels": store.identity(),
        "history": trainer.history,
        "result": _unscored_result(trainer),
    }
    if task.target:
        description["target"] = asdict(task.target)
        description["result"]["log_scale"] = task.target.is_logarithmic
    return description


def _scored_model(trainer: Trainer, score_test: bool) -> Model:
    """The scores are those of the model as it is saved, in NumPy."""
    task = trainer.task
    store = trainer.task.store
    metric = trainer.settings.metric
    model = Model(_description(trainer), {name: weight.cpu().numpy() for name, weight in trainer.best.items()})
    model.membership = Membership.of(store.ids.take(task.train), store.ids.take(task.valid))
    result = model.description["result"]

    if len(task.valid):
        if task.decider.has_thresholds and task.fits_thresholds(metric):
            outcomes = store_outcomes(model, store, task.valid)
            model.set_decider(Outcome.join(list(outcomes)).fit_thresholds(task.decider, metric))
        if trainer.settings.calibrate:
            calibrate(model, task)
        result["valid"] = store_report(model, store, task.valid, metric)["score"]

    test_rows = store.labelled_rows("test")
    if score_test and len(test_rows):
        scores = store_report(model, store, test_rows, metric)
        result["test"] = scores["score"]
        result["baseline"] = scores["baseline"]
        result["test_nodes"] = scores["nodes"]
        if task.target:
            result["numbers"] = scores["numbers"]
        else:
            result["calibration"] = scores["calibration"]
            result["by_class"] = scores["by_class"]
        result["isolated"] = scores["isolated"]
        result["connected"] = scores["connected"]
    model.description["result"] = {**result, **model.threshold_record()}
    return model


def fit(
    settings: Settings,
    task: Task,
    resources: TrainingResources,
    checkpoint: Checkpoint | None = None,
    score_test: bool = True,
    rank: int = 0,
) -> Model:
    device = _device(settings, task, resources)
    memory = stream_budget(settings, task, device, resources.memory)
    reuses_memory = not device.is_gpu and memory >= AMPLE_BYTES
    if reuses_memory:
        memory -= machine.STEP_BYTES
    # The caller's random numbers and gradient mode are left as they were.
    with torch.random.fork_rng([device.place] if device.is_gpu else []), torch.enable_grad():
        trainer = Trainer(settings, task, device, memory, rank, resources.workers)
        if checkpoint and checkpoint.file.is_file():
            _resume(trainer, checkpoint)
        saved = time.monotonic()

        def save_if_due() -> None:
            nonlocal saved
            if checkpoint and rank == 0 and time.monotonic() - saved >= resources.checkpoint_seconds:
                trainer.save(checkpoint.file, checkpoint.fingerprint)
                saved = time.monotonic()

        with machine.reusing_memory() if reuses_memory else nullcontext():
            trainer.fit(save_if_due)
    trainer.feed.release()
    machine.release_memory()
    return _scored_model(trainer, score_test and rank == 0)
