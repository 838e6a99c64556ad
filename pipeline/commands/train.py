"""`train`: from a store to a saved model."""

from typing import Unpack

from ...storage import model_file
from ...storage.checksums import fingerprint
from ...storage.errors import StoreError
from ...storage.location import Location, PathLike
from ...storage.store import FeatureStore
from ..keywords import TrainOptions
from ..models.loading import load_model
from ..options import Training, TrainingResources, refuse_unknown
from ..results import TrainingResult
from ..runtime.placement import trains_on_ray
from ..runtime.progress import log
from ..training.config_files import training_options
from ..training.resolving import refuse_idle, resolve
from ..training.saving import checkpoint_of, fit_and_save
from ..training.settings import Settings
from ..training.task import Task
from .outputs import claimed, new_file

# Raise this with any change that gives another model for the same store and settings.
ALGORITHM = 3


def _chosen(settings: Settings) -> dict[str, object]:
    """A setting at its option's default is left out, so a new option outdates no model."""
    defaults = Training(method="infomlp").as_dict()
    return {name: getattr(settings, name) for name in defaults if getattr(settings, name) != defaults[name]}


def _stamp(settings: Settings, task: Task, workers: int) -> str:
    """All that shapes a model. The neighbour sets follow from the rest of the store."""
    inputs = task.store.identity(settings.training_sets)
    others = [*settings.companions, *([settings.rival] if settings.rival else [])]
    return fingerprint(ALGORITHM, _chosen(settings), workers, inputs, *map(_chosen, others))


def _saved_stamp(file: Location, kind: str) -> str | None:
    """The stamp in a model or a checkpoint, or None if it is missing or damaged."""
    try:
        return model_file.load(file, kind)[0].get("fingerprint")
    except StoreError:
        return None


def _refuse_to_replace(file: Location, stamp: str, overwrite: bool) -> None:
    checkpoint = checkpoint_of(file)
    for taken in (file, checkpoint):
        if taken.is_file() and not model_file.is_ours(taken):
            raise StoreError(f"{taken} is not a file of infomlp's, so it is never replaced. Give another --out.")
    if overwrite:
        return
    if file.is_file() and load_model(file).description.get("fingerprint") != stamp:
        raise StoreError(f"{file} holds a model of another store or settings. Give another --out, or --overwrite.")
    if _saved_stamp(checkpoint, "checkpoint") not in (None, stamp):
        raise StoreError(
            f"{checkpoint} holds unfinished training with another store or settings. "
            "Run that command again to finish it, or give another --out, or --overwrite."
        )


def train(
    store: PathLike, out: PathLike, *, config: PathLike | None = None, **options: Unpack[TrainOptions]
) -> TrainingResult:
    """Train a model on a store and save it at `out`. Returns its scores. The options are those of the command."""
    refuse_unknown(options, Training, TrainingResources)
    training = training_options(config, options)
    resources = TrainingResources.take(options)
    file = new_file(out, overwrite=True, inputs=[config])
    task = Task(FeatureStore(store, training.label_set))
    settings = resolve(training, task, resources.workers)
    refuse_idle(Training.take(options), [settings], task)

    stamp = _stamp(settings, task, resources.workers)
    checkpoint = checkpoint_of(file)
    if not resources.overwrite and _saved_stamp(file, "model") == stamp:
        log.info(f"{file} is up to date.")
        if _saved_stamp(checkpoint, "checkpoint") == stamp:  # left by a job that was stopped as it ended
            checkpoint.delete()
    else:
        with claimed(file, overwrite=True):
            _refuse_to_replace(file, stamp, resources.overwrite)
            if trains_on_ray(resources):
                from ..training.cluster import train_on_cluster

                train_on_cluster(settings, task, resources, file, stamp)
            else:
                fit_and_save(settings, task, resources, file, stamp)
            if checkpoint.is_file():
                checkpoint.delete()
    return {"model": str(file), **load_model(file).description["result"]}
