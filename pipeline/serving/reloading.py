"""Following a model file and a store. A new one is opened whole, beside the old, before any request meets it."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ...storage.checksums import fingerprint
from ...storage.errors import InfoMLPError
from ...storage.location import Location
from ...storage.manifest import FILE_NAME, HEAD_BYTES
from ...storage.store import FeatureStore
from ..models.loading import load_model
from ..models.model import Model
from ..runtime import machine
from ..runtime.progress import log
from .predictor import Predictor

CHECK_SECONDS = 1.0
RETRY_SECONDS = 30.0  # a file that failed and has not changed may have met a fault of the network


@dataclass(frozen=True)
class Served:
    """A request takes one of these as it starts, and keeps it."""

    predictor: Predictor
    model_state: object
    store_state: object

    @cached_property
    def model_name(self) -> str:
        """It tells one model from another."""
        return fingerprint(self.predictor.model.description)


def _store_state(store: Location) -> object:
    """S3 gives a file's time in whole seconds, so the start of the manifest counts too. It names the commit."""
    manifest = store / FILE_NAME
    if not manifest.is_file():
        return None
    with manifest.open() as file:
        return manifest.state(), file.read(HEAD_BYTES)


class Reloader:
    def __init__(self, model: Location, store: Location | None, memory: str | None) -> None:
        self.model = model
        self.store = store
        self.memory = memory
        self.problem: str | None = None  # why the newest files are not the ones that are served
        self.reloads = 0
        self._tried = self._states()
        self._tried_at = time.monotonic()
        self.served = Served(Predictor(load_model(model), self._open_store(), memory=memory), *self._tried)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="infomlp-reloader", daemon=True)
        self._thread.start()

    def _states(self) -> tuple[object, object]:
        """Taken before a file is read, so that a change during the reading is seen next time."""
        return self.model.state(), self.store and _store_state(self.store)

    def _open_store(self) -> FeatureStore | None:
        """A link may be pointed at another store, while requests still read this one."""
        return FeatureStore(self.store.resolved()) if self.store else None

    def _opened(self, model_state: object, store_state: object) -> Served:
        old = self.served
        model: Model = old.predictor.model if model_state == old.model_state else load_model(self.model)
        store = old.predictor.store if store_state == old.store_state else self._open_store()
        return Served(Predictor(model, store, memory=self.memory), model_state, store_state)

    def _choices(self, model_state: object, store_state: object) -> Iterator[tuple[object, object]]:
        """The newest of both; and then either alone, so that one bad file does not hold the other back."""
        old = self.served
        pairs = [(model_state, store_state), (old.model_state, store_state), (model_state, old.store_state)]
        return (pair for pair in dict.fromkeys(pairs) if pair != (old.model_state, old.store_state))

    def _take_up(self, states: tuple[object, object]) -> str | None:
        """Returns the first problem."""
        problem = None
        for choice in self._choices(*states):
            try:
                self.served = self._opened(*choice)
            except Exception as error:  # whatever a new file does, the old one goes on serving
                problem = problem or _described(error)
            else:
                self.reloads += 1
                log.info(f"Now serving {describe(self.served)}.")
                break
        machine.release_memory()
        return problem

    def check(self) -> None:
        try:
            states = self._states()
        except OSError as error:
            problem: str | None = _described(error)
        else:
            is_due = self.problem is not None and time.monotonic() - self._tried_at > RETRY_SECONDS
            if states == self._tried and not is_due:
                return
            self._tried, self._tried_at = states, time.monotonic()
            problem = self._take_up(states)
        if problem and problem != self.problem:
            log.warning(f"Not taken up: {problem} Still serving {describe(self.served)}.")
        self.problem = problem

    def _watch(self) -> None:
        while not self._stopping.wait(CHECK_SECONDS):
            self.check()

    def stop(self) -> None:
        self._stopping.set()


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, InfoMLPError) else f"{type(error).__name__}: {error}."


def describe(served: Served) -> str:
    predictor = served.predictor
    model = f"the {predictor.model.method} model {served.model_name}"
    if predictor.store is None:
        return f"{model}, with no store"
    return f"{model}, on version {predictor.store.version} of its store ({len(predictor.store):,} nodes)"
