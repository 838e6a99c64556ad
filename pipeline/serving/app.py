"""The ASGI application."""

import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from importlib.resources import files

from anyio import CapacityLimiter, to_thread
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from ...storage.errors import InfoMLPError
from ...storage.location import Location, PathLike
from ...storage.manifest import Json
from ..options import parse_size
from ..runtime.progress import log
from .access import check_access, checked_token
from .batching import Batcher
from .metrics import Metrics
from .openapi import describe_api
from .predictor import Predictor
from .reloading import Reloader
from .request import MOST_BYTES, Request, RequestError, check_size, parse_json

QUICK_BYTES = 128 << 10  # a longer body is parsed on a thread
THREADS = 4  # for the requests that take long, or wait for S3
MOST_WAITING_BYTES = 32 * MOST_BYTES  # of the bodies that wait for those threads
PAGE_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'"


def _json(content: object, status: int = HTTPStatus.OK) -> Response:
    return Response(to_json(content), status, media_type="application/json")


def _refusal(error: RequestError) -> Response:
    response = _json({"error": str(error), "field": error.field}, error.status)
    if error.status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def _refuse(request: HttpRequest, error: Exception) -> Response:
    if isinstance(error, RequestError):
        return _refusal(error)
    assert isinstance(error, HTTPException)
    response = _json({"error": f"{error.detail}. Send POST /predict, or see GET /docs."}, error.status_code)
    response.headers.update(error.headers or {})
    return response


async def _body(request: HttpRequest) -> bytes:
    """One that is too long is refused before it is all here."""
    declared = request.headers.get("content-length", "")
    check_size("body", int(declared) if declared.isdecimal() else 0, MOST_BYTES, "bytes")
    parts = []
    size = 0
    try:
        async for part in request.stream():
            size += len(part)
            check_size("body", size, MOST_BYTES, "bytes")
            parts.append(part)
    except ClientDisconnect:
        raise RequestError("body", "it ended early.", HTTPStatus.BAD_REQUEST) from None
    return b"".join(parts)


class App:
    """`infomlp serve`, for any ASGI server. The files are opened as that starts, so it can be sent to Ray's replicas.

    `token` is by default that of INFOMLP_TOKEN. With none, it answers only requests from its own machine.
    """

    def __init__(
        self, model: PathLike, store: PathLike | None = None, *, token: str | None = None, memory: str | None = None
    ) -> None:
        self.model = Location.of(model)
        self.store = None if store is None else Location.of(store)
        self.token = checked_token(token)
        self.memory = memory
        if memory is not None:
            parse_size(memory)
        self._reloader: Reloader | None = None
        self._opening = threading.Lock()
        self._threads = CapacityLimiter(THREADS)
        self._waiting_bytes = 0
        self._batcher = Batcher()
        self._metrics = Metrics()
        routes = [
            Route("/predict", self._predict, methods=["POST"]),
            Route("/health", self._health),
            Route("/metrics", self._show_metrics),
            Route("/openapi.json", self._openapi),
            Route("/docs", self._page),
            Route("/", self._to_page),
        ]
        handlers = {RequestError: _refuse, HTTPException: _refuse}
        self._starlette = Starlette(routes=routes, exception_handlers=handlers, lifespan=self._lifespan)

    def __reduce__(self) -> tuple[Callable[..., "App"], tuple[object, ...]]:
        return partial(App, token=self.token, memory=self.memory), (self.model, self.store)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._starlette(scope, receive, send)

    def open(self) -> Reloader:
        """Load the model and the store, and start to follow them."""
        with self._opening:
            if self._reloader is None:
                self._reloader = Reloader(self.model, self.store, self.memory)
            return self._reloader

    def close(self) -> None:
        if self._reloader:
            self._reloader.stop()
        self._reloader = None

    async def _opened(self) -> Reloader:
        """An app that is mounted in another is not told when that starts."""
        return self._reloader or await to_thread.run_sync(self.open)

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        await self._opened()
        yield
        self.close()

    def _answered(self, predictor: Predictor, given: Request | bytes) -> Response:
        """An error becomes a response here: one that left its thread would keep the request alive in a cycle."""
        try:
            answer = predictor.answer(given if isinstance(given, Request) else Request.of(parse_json(given)))
        except RequestError as error:
            return _refusal(error)
        except (InfoMLPError, OSError) as error:
            log.error(f"A request failed: {error}")
            return _json({"error": "The store cannot be read. See the server's log."}, HTTPStatus.SERVICE_UNAVAILABLE)
        return self._counted(answer)

    def _counted(self, answer: Json) -> Response:
        self._metrics.nodes.inc(len(answer["predictions"]))
        if "notes" in answer:
            self._metrics.noted.inc()
        return _json(answer)

    async def _respond(self, body: bytes) -> Response:
        """A quick request is answered on the spot, since a hand-over to a thread would add half to its time."""
        predictor = (await self._opened()).served.predictor
        request = Request.of(parse_json(body)) if len(body) <= QUICK_BYTES else None
        if request and predictor.is_quick(request):
            answer = await self._batcher.answer(predictor, request) if request.edges else None
            return self._counted(answer) if answer else self._answered(predictor, request)
        if self._waiting_bytes > MOST_WAITING_BYTES:
            raise RequestError("body", "too many large requests are waiting. Try again.", HTTPStatus.TOO_MANY_REQUESTS)
        self._waiting_bytes += len(body)
        try:
            return await to_thread.run_sync(self._answered, predictor, request or body, limiter=self._threads)
        finally:
            self._waiting_bytes -= len(body)

    async def _predict(self, request: HttpRequest) -> Response:
        started = time.perf_counter()
        status = int(HTTPStatus.INTERNAL_SERVER_ERROR)
        try:
            check_access(request.scope, self.token)
            response = await self._respond(await _body(request))
            status = response.status_code
            return response
        except RequestError as error:
            status = error.status
            return _refusal(error)
        finally:
            self._metrics.requests.labels(int(status)).inc()
            self._metrics.seconds.observe(time.perf_counter() - started)

    async def _health(self, request: HttpRequest) -> Response:
        """Probes carry no token, so they get the status alone."""
        reloader = await self._opened()
        health: Json = {"status": "stale" if reloader.problem else "ok"}
        try:
            check_access(request.scope, self.token)
        except RequestError:
            return _json(health)
        served = reloader.served
        health |= {"model": served.model_name, "method": served.predictor.model.method}
        if store := served.predictor.store:
            health |= {"store_version": store.version, "nodes": len(store)}
        return _json(health | ({"problem": reloader.problem} if reloader.problem else {}))

    async def _show_metrics(self, request: HttpRequest) -> Response:
        check_access(request.scope, self.token)
        return Response(self._metrics.text(await self._opened()), media_type=CONTENT_TYPE_LATEST)

    async def _openapi(self, request: HttpRequest) -> Response:
        check_access(request.scope, self.token)
        served = (await self._opened()).served
        root_path = request.scope.get("root_path", "")
        return _json(describe_api(served.predictor, served.model_name, self.token is not None, root_path))

    async def _page(self, request: HttpRequest) -> Response:
        """It holds nothing of the model's, so it needs no token. Its script asks for one."""
        page = files(__package__).joinpath("page.html").read_bytes()
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    async def _to_page(self, request: HttpRequest) -> Response:
        return RedirectResponse("docs")
