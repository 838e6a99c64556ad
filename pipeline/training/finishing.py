"""From a trained network to a model: its description, its thresholds and calibration, and its scores."""

from dataclasses import asdict, fields
from typing import cast

from ..models.description import ArchitectureRecord, ModelDescription
from ..models.membership import Membership
from ..models.metrics import Outcome
from ..models.model import Model
from ..models.scoring import diffusion_record, store_outcomes, store_report
from ..options import Training
from ..results import TrainingResult
from .calibrating import Calibration, calibrate
from .loop import Trained
from .task import Task


def _unscored_result(trained: Trained, task: Task) -> TrainingResult:
    return {
        "method": trained.settings.method,
        "source": task.store.manifest.source,
        "setting": task.store.setting,
        "metric": trained.settings.metric,
        "valid": None,
        "test": None,
        "baseline": None,
        "epochs": len(trained.history),
        "best_epoch": trained.kept_epochs,
        "seconds": trained.seconds,
        "rows_per_second": trained.rows * len(trained.history) / trained.seconds,
        "device": trained.device,
    }


def _description(trained: Trained, task: Task) -> ModelDescription:
    settings = trained.settings
    store = task.store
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
        "history": trained.history,
        "result": _unscored_result(trained, task),
    }
    if task.target:
        description["target"] = asdict(task.target)
        description["result"]["log_scale"] = task.target.is_logarithmic
    return description


def new_model(trained: Trained, task: Task) -> Model:
    model = Model(_description(trained, task), trained.weights)
    model.membership = Membership.of(task.store.ids.take(task.train), task.store.ids.take(task.valid))
    return model


def fit_thresholds(model: Model, task: Task) -> None:
    metric = model.description["options"]["metric"]
    model.set_decider(task.decider)
    if len(task.valid) and task.decider.has_thresholds and task.fits_thresholds(metric):
        outcomes = store_outcomes(model, task.store, task.valid)
        model.set_decider(Outcome.join(list(outcomes)).fit_thresholds(task.decider, metric))


def fit_decisions(model: Model, task: Task) -> Calibration | None:
    """Its thresholds, and then its calibration, which is returned."""
    fit_thresholds(model, task)
    return calibrate(model, task)


def record_scores(model: Model, task: Task, score_test: bool) -> None:
    store = task.store
    result = model.description["result"]
    metric = result["metric"]
    if len(task.valid):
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
