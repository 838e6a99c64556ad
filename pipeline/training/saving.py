"""Training to a model file, with a checkpoint beside it."""

from ...storage.errors import StoreError
from ...storage.location import Location
from ..options import TrainingResources
from .settings import Settings
from .task import Task


def checkpoint_of(model: Location) -> Location:
    return Location(f"{model}.checkpoint")


def fit_and_save(
    settings: Settings, task: Task, resources: TrainingResources, file: Location, stamp: str, rank: int = 0
) -> None:
    from .advising import record_advice
    from .checkpoints import Checkpoint
    from .session import fit

    before = file.state()
    model = fit(settings, task, resources, Checkpoint(checkpoint_of(file), stamp), rank=rank)
    if rank == 0:
        record_advice(model, task)
        if file.state() != before and not resources.overwrite:  # on S3, where no lock keeps a second job out
            raise StoreError(f"Another job wrote {file} meanwhile. Give another --out.")
        model.description["fingerprint"] = stamp
        model.save(file)
