"""Training on several workers under Ray Train, which starts them, connects them and restarts them."""

import uuid

from ...storage.errors import InfoMLPError, ResourceError
from ...storage.location import Location
from ...storage.manifest import FILE_NAME
from ...storage.store import FeatureStore
from ..options import TrainingResources
from ..runtime.placement import ray_address
from ..runtime.ray_runner import RETRIES, RayRunner, connected
from .saving import fit_and_save
from .settings import Settings
from .task import Task


def _worker(
    store: FeatureStore, settings: Settings, resources: TrainingResources, file: Location, stamp: str, threads: int
) -> None:
    """A restarted worker finds the checkpoint beside the model, as a second run of the command would."""
    import ray.train
    import torch

    torch.set_num_threads(threads)
    rank = ray.train.get_context().get_world_rank()
    fit_and_save(settings, Task(store), resources, file, stamp, rank)


def train_on_cluster(settings: Settings, task: Task, resources: TrainingResources, file: Location, stamp: str) -> None:
    with connected(ray_address(resources) or "local"):
        import ray
        from ray.train import FailureConfig, RunConfig, ScalingConfig
        from ray.train.torch import TorchTrainer

        available = ray.cluster_resources()
        workers = resources.workers
        on_gpu = resources.device == "cuda" or (resources.device == "auto" and available.get("GPU", 0) > 0)
        if (found := available.get("GPU" if on_gpu else "CPU", 0)) < workers:
            raise ResourceError(
                f"--workers {workers} needs as many {'GPU' if on_gpu else 'CPU'}s; Ray has {found:.0f}."
            )
        runner = RayRunner(resources)
        records = file.parent / f".{file.name}.{uuid.uuid4().hex[:8]}"
        threads = max(1, runner.cores // -(-workers // runner.machines))
        try:
            runner.check_visible([task.store.root / FILE_NAME], records)
            store = task.store.view(settings.label_set)  # the version that this job opened
            TorchTrainer(
                lambda: _worker(store, settings, resources, file, stamp, threads),
                scaling_config=ScalingConfig(
                    num_workers=workers, use_gpu=on_gpu, resources_per_worker={"CPU": threads}
                ),
                run_config=RunConfig(
                    name=records.name,
                    storage_path=file.parent.path,
                    storage_filesystem=file.filesystem,
                    failure_config=FailureConfig(max_failures=RETRIES),
                ),
            ).fit()
        except ray.train.TrainingFailedError as error:
            causes = [*getattr(error, "worker_failures", {}).values(), error]
            ours = [cause for cause in causes if isinstance(cause, InfoMLPError)]
            raise (ours[0] if ours else ResourceError(f"Training failed: {error}")) from error
        finally:
            records.delete()
