"""Training on a cluster: one worker is a plain task, and several run under Ray Train, which connects them."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import distributed

from ...storage.errors import InfoMLPError, ResourceError
from ...storage.location import Location
from ...storage.manifest import FILE_NAME
from ...storage.store import FeatureStore
from ..options import TrainingResources
from ..runtime import machine
from ..runtime.gpu_checks import uses_gpu
from ..runtime.placement import ray_address
from ..runtime.progress import log
from ..runtime.ray_nodes import live_nodes, resources_of, selector_of
from ..runtime.ray_relay import Listener
from ..runtime.ray_runner import RayRunner
from ..runtime.ray_session import RETRIES, connected, explain
from ..runtime.ray_shape import Request, counted
from ..runtime.ray_tasks import Errand
from ..runtime.ray_waiting import POLL_SECONDS, Waiter, await_node, await_room
from ..runtime.runner import Needs
from .footprint import footprint
from .methods import find_method
from .saving import fit_and_save
from .settings import Settings
from .task import Task

TITLE = "Training on Ray"


@dataclass(frozen=True, kw_only=True)
class Order:
    """What to train. A restarted worker finds the checkpoint beside the model, as a second run of the command would."""

    store: FeatureStore
    settings: Settings
    resources: TrainingResources
    file: Location
    stamp: str
    most_memory: int  # for one worker, since its node may be larger than its reservation

    def memory(self, sharing: int) -> int:
        """The budget of each of the `sharing` workers on this machine."""
        return min(machine.memory_budget(self.resources.memory) // sharing, self.most_memory)

    def carry_out(self, memory: int, rank: int = 0) -> None:
        resources = replace(self.resources, memory=str(memory))
        fit_and_save(self.settings, Task(self.store), resources, self.file, self.stamp, rank)


def _finds_gpu(device: str) -> bool:
    """On a worker that Ray gave a GPU."""
    found = uses_gpu(device)
    if not found:
        log.warning("Ray gave the job a GPU, but torch on that node cannot use it, so it trains on the CPU.")
    return found


def _alone(order: Order) -> None:
    if order.resources.device != "cpu":
        _finds_gpu(order.resources.device)
    order.carry_out(order.memory(sharing=1))


def _in_team(order: Order, errand: Errand, threads: int) -> None:
    import ray.train

    context = ray.train.get_context()
    rank = context.get_world_rank()
    torch.set_num_threads(threads)
    with errand.relay.forwarding() if rank == 0 else nullcontext():
        errand.check_paths()
        # All take the smallest budget, so that they cut their rows alike.
        budgets = [0] * context.get_world_size()
        distributed.all_gather_object(budgets, order.memory(sharing=context.get_local_world_size()))
        order.carry_out(min(budgets), rank)


@contextmanager
def _listening(listener: Listener) -> Iterator[None]:
    """Show what the workers log while Ray Train holds this thread."""
    ended = threading.Event()

    def listen() -> None:
        while not ended.wait(POLL_SECONDS):
            listener.hear()

    thread = threading.Thread(target=listen, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        listener.hear()


def _cause(error: Exception) -> Exception:
    """When one worker fails, the others fail on the broken connection. The one to show is the one with a remedy."""
    for failure in getattr(error, "worker_failures", {}).values():
        explained = explain(TITLE, getattr(failure, "health_check_failure", failure))
        if isinstance(explained, InfoMLPError | OSError):
            return explained
    return ResourceError(f"Training failed: {error}")


def _train_team(order: Order, runner: RayRunner, request: Request, records: Location) -> None:
    from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError  # typed as Ray Train's first API
    from ray.train.torch import TorchConfig, TorchTrainer

    workers = order.resources.workers
    # Ray Train would wait in silence, so the waiting is done here.
    waiter = Waiter(f"--workers {workers}", runner.resources, workers, "Lower --workers, add nodes")
    await_node(waiter, request)
    on_gpu = False
    if runner.has_gpu:
        (on_gpu,) = runner.map(TITLE, [partial(_finds_gpu, order.resources.device)], Needs(gpu=True))
    waiter.reset()
    request = await_room(waiter, request)
    errand = runner.errand
    trainer = TorchTrainer(
        lambda: _in_team(order, errand, request.amount.cores),
        torch_config=TorchConfig(backend="nccl" if on_gpu else "gloo"),
        scaling_config=ScalingConfig(
            num_workers=workers,
            use_gpu=runner.has_gpu,
            resources_per_worker=resources_of(request.amount),
            label_selector=selector_of(request) or None,  # type: ignore[call-arg]
        ),
        run_config=RunConfig(
            name=records.name,
            storage_path=records.parent.path,
            storage_filesystem=records.filesystem,
            # By default, a team that cannot start is tried again for ever.
            failure_config=FailureConfig(max_failures=RETRIES, controller_failure_limit=RETRIES),  # type: ignore[call-arg]
        ),
    )
    try:
        with _listening(runner.listener):
            trainer.fit()
    except TrainingFailedError as error:
        raise _cause(error) from error


@contextmanager
def _records_beside(file: Location) -> Iterator[Location]:
    """A folder for Ray Train's records, which yields a file that only a node with the same storage sees."""
    records = file.parent / f".{file.name}.ray"
    records.delete()  # a killed job's
    witness = records / uuid.uuid4().hex
    try:
        witness.write(b"")
        yield witness
    finally:
        records.delete()


def train_on_cluster(settings: Settings, task: Task, resources: TrainingResources, file: Location, stamp: str) -> None:
    address = ray_address(resources) or "local"
    resources = replace(resources, ray=address)
    with connected(address), _records_beside(file) as witness:
        runner = RayRunner(resources, prefers_gpu=find_method(settings.method).is_portable)
        runner.require_visible({task.store.root / FILE_NAME: task.store.root, witness: file.parent})
        order = Order(
            store=task.store.view(settings.label_set),  # the version that this job opened
            settings=settings,
            resources=resources if runner.has_gpu else replace(resources, device="cpu"),
            file=file,
            stamp=stamp,
            most_memory=runner.memory * (runner.shape.bounded_parts or 1),
        )
        memory = footprint(settings, task, resources.workers)
        request = runner.shape.team_request(resources.workers, memory, live_nodes())
        log.info(f"Running on Ray: {counted(resources.workers, 'worker')} with {request.amount}.")
        if resources.workers == 1:
            runner.run(TITLE, [partial(_alone, order)], request)
        else:
            _train_team(order, runner, request, witness.parent)
