"""`serve`: a saved model behind HTTP."""

import gc
import socket
import sys

import uvicorn
from threadpoolctl import threadpool_limits

from ...storage.errors import InputError, ResourceError
from ...storage.location import Location, PathLike
from ..models.hybrid import Hybrid
from ..runtime.progress import log
from ..serving.access import MAKE_ONE, TOKEN_VARIABLE, is_loopback
from ..serving.app import App
from ..serving.reloading import describe

FINISH_SECONDS = 20  # for the requests that are under way when it is told to stop
IDLE_SECONDS = 75  # longer than load balancers keep a connection, or they would send a request down a closing one
SWITCH_SECONDS = 0.0005  # a quick request waits so long for a busy thread, each time that NumPy has let that run
YOUNG_OBJECTS = 2000  # Python's own threshold for collecting garbage, which the other commands raise


def _listening(host: str, port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {port}.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise ResourceError(f"Cannot listen on {host}, port {port}: {reason}. Give another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    model: PathLike,
    store: PathLike | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token_file: PathLike | None = None,
    memory: str | None = None,
) -> None:
    """Answer requests until the process is told to stop. Port 0 takes any that is free."""
    token = None if token_file is None else Location.of(token_file).read().decode(errors="replace")
    app = App(model, store, token=token, memory=memory)
    if app.token is None and not is_loopback(host):
        raise InputError(
            f"--host {host} lets other machines in, so it needs a token, in {TOKEN_VARIABLE} or in --token-file. "
            f"{MAKE_ONE}"
        )
    served = app.open().served
    if store is None and isinstance(served.predictor.model, Hybrid):
        log.info("Nodes are scored from their features alone. With --store, requests could give their edges.")
    description = describe(served)
    del served  # or the first model and store would be kept for good
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=FINISH_SECONDS,
    )
    gc.collect()
    gc.freeze()  # so that no request waits for a search of all that was imported
    gc.set_threshold(YOUNG_OBJECTS)
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        # One node's products are too small to share, and idle threads would spin.
        with _listening(host, port) as listener, threadpool_limits(1):
            address = f"[{host}]" if ":" in host else host
            log.info(f"Serving {description}, at http://{address}:{listener.getsockname()[1]}/docs")
            uvicorn.Server(config).run([listener])
    finally:
        app.close()
