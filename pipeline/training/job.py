"""`train`: from a store to a saved model."""

import json
from dataclasses import asdict
from typing import Any

from ...storage.checksums import fingerprint
from ...storage.errors import InputError, StoreError
from ...storage.location import Location, PathLike
from ...storage.manifest import Json
from ...storage.store import FeatureStore
from ..models.model import load_model
from ..options import Training, TrainingResources, refuse_unknown
from ..outputs import new_file
from ..progress import log
from ..sources.arrays import parsing
from .settings import Settings, Task, resolve


def training_options(config: PathLike | None, given: dict[str, Any]) -> Training:
    """Take the training options out of `given`. Each overrides the config file's, which overrides the default."""
    saved: Json = {}
    if config is not None:
        with parsing(config):
            saved = dict(json.loads(Location.of(config).read()))
        try:
            Training.take(left := dict(saved))
            refuse_unknown(left, Training)
        except InputError as error:
            raise InputError(f"{config}: {error}") from None
    for name, value in saved.items():
        if given.get(name) in (None, (), []):
            given[name] = value
    return Training.take(given)


def _checkpoint_of(model: Location) -> Location:
    return Location(f"{model}.checkpoint")


def fit_and_save(
    settings: Settings, task: Task, resources: TrainingResources, file: Location, stamp: str, rank: int = 0
) -> None:
    from .session import Checkpoint, fit

    checkpoint = Checkpoint(_checkpoint_of(file), stamp)
    model = fit(settings, task, resources, checkpoint, rank=rank)
    if rank == 0:
        model.description["fingerprint"] = stamp
        model.save(file)


def _is_trained(file: Location, stamp: str, overwrite: bool) -> bool:
    if not file.is_file() or overwrite:
        return False
    if load_model(file).description.get("fingerprint") != stamp:
        raise StoreError(f"{file} holds a model of another store or settings. Give another --out, or --overwrite.")
    return True


def train(store: PathLike, out: PathLike, *, config: PathLike | None = None, **options: Any) -> Json:
    """Train a model on a store and save it at `out`. Returns its scores. The options are those of the command."""
    training, resources = training_options(config, options), TrainingResources.take(options)
    refuse_unknown(options, Training, TrainingResources)
    file, task = new_file(out, overwrite=True), Task(FeatureStore(store, training.label_set))
    settings = resolve(training, task, resources.workers)
    if task.ignores_graph(training):
        log.warning("Diffusion lowers the validation probe here, so the graph terms are off. --alpha turns them on.")
    tables = [task.store.manifest.tables[name] for name in (task.store.label_set, *settings.training_sets)]
    stamp = fingerprint(
        asdict(settings), resources.workers, [shard.checksum for table in tables for shard in table.shards]
    )
    if _is_trained(file, stamp, resources.overwrite):
        log.info(f"{file} is up to date.")
    else:
        (probe := file.parent / f".{file.name}.probe").write(b"")  # fail now if the model cannot be saved
        probe.delete()
        if resources.workers > 1 or resources.ray:
            from .cluster import train_on_cluster

            train_on_cluster(settings, task, resources, file, stamp)
        else:
            fit_and_save(settings, task, resources, file, stamp)
    if (checkpoint := _checkpoint_of(file)).is_file():
        checkpoint.delete()
    return {"model": str(file), **load_model(file).description["result"]}
