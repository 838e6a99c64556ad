"""Connecting to Ray, and putting its failures into words that a user can act on."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial

import ray
from ray import exceptions
from ray._private import ray_constants

from ...storage.errors import InfoMLPError, InputError, ResourceError
from . import machine

RETRIES = 3  # of a task whose worker was lost, and of one killed for memory; Ray does not retry one that raised
OOM_RETRIES = "RAY_task_oom_retries"
LESS_MEMORY = "Run again with a lower --memory, or on larger nodes."
_TOKEN = secrets.token_hex(32)  # one for the process: Ray keeps the first that it reads


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Set environment variables for the length of a block."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Have the Ray that this process starts listen on loopback alone.

    The variable is the public switch, and serves the processes that Ray starts. This process read it when Ray was
    imported, and `ray.init` swaps a loopback address for the machine's own. So the constant is the only way here, and
    putting it back lets the process join a real cluster afterwards.
    """
    before = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        with _environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def _session(address: str) -> Iterator[None]:
    """Connect, and disconnect at the end. A Ray of our own is on loopback, has a token and sends no usage report."""
    with ExitStack() as stack:
        # `max_retries` does not count kills for memory. Ray reads their limit here, as the driver connects.
        stack.enter_context(_environment({OOM_RETRIES: os.environ.get(OOM_RETRIES, str(RETRIES))}))
        connect = partial(ray.init, address, logging_level=logging.ERROR, log_to_driver=False)
        if address == "local":
            variables = {
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_USAGE_STATS_REPORT_URL": "disabled",  # or Ray would report that reports are off
                "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
            }
            stack.enter_context(_environment(variables))
            stack.enter_context(_on_loopback())
            connect = partial(connect, include_dashboard=False, num_cpus=machine.cores())
        stack.callback(ray.shutdown)
        try:
            connect()
        except ConnectionError as error:
            raise ResourceError(f"Cannot reach Ray at {address}: {error}") from error
        yield


def connected(address: str) -> AbstractContextManager[None]:
    """Join a cluster, or with "local" start one. A connection that the caller has made already is used as it is."""
    if address.startswith("ray://"):
        raise InputError(
            f"--ray {address} is Ray Client's address. Use `ray job submit`, "
            "or run on one of the cluster's nodes with --ray auto."
        )
    return nullcontext() if ray.is_initialized() else _session(address)


def killed_repeatedly(title: str) -> ResourceError:
    return ResourceError(
        f"{title}: a task's process died each time that it ran, most likely killed for lack of memory. {LESS_MEMORY}"
    )


def explain(title: str, error: Exception) -> Exception:
    """The error to show for one of Ray's. A fault in the code is left as it is, with its remote trace."""
    cause = error.cause if isinstance(error, exceptions.RayTaskError) else error
    match cause:
        case InfoMLPError() | OSError():
            return cause
        case exceptions.OutOfMemoryError():
            return ResourceError(f"{title}: Ray killed a task again and again for lack of memory. {LESS_MEMORY}")
        case MemoryError():
            return ResourceError(f"{title}: a Ray node ran out of memory. {LESS_MEMORY}")
        case exceptions.WorkerCrashedError() | exceptions.RayActorError():
            return killed_repeatedly(title)
        case exceptions.NodeDiedError() | exceptions.ObjectLostError():
            return ResourceError(f"{title}: Ray lost nodes, and could not redo their work. Run the command again.")
        case exceptions.ObjectStoreFullError() | exceptions.OutOfDiskError():
            return ResourceError(
                f"{title}: Ray's object store is full, and so is the disk that it spills to. "
                "Start the nodes with a larger --object-store-memory, or free some of their disk."
            )
        case exceptions.RuntimeEnvSetupError():
            return ResourceError(f"{title}: a Ray node could not install the job's runtime environment. {cause}")
    return error


@contextmanager
def explaining(title: str) -> Iterator[None]:
    try:
        yield
    except exceptions.RayError as error:
        explained = explain(title, error)
        if explained is error:
            raise
        raise explained from None
