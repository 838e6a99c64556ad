"""The file from which an interrupted run carries on. A run may train several networks, one after another."""

import time

from ...storage import model_file
from ...storage.errors import StoreError
from ...storage.location import Location
from ...storage.model_file import Arrays
from ..models.description import Epoch
from ..runtime.progress import log
from .loop import Trainer


class Checkpoint:
    """It has the whole state of the network in training, and the history and best weights of those before it."""

    def __init__(self, file: Location, fingerprint: str) -> None:
        self.file = file
        self.fingerprint = fingerprint
        self.saved_at = time.monotonic()
        self._finished: list[tuple[list[Epoch], Arrays]] = []
        self._saved = self._load() if file.is_file() else []

    def _load(self) -> list[tuple[list[Epoch], Arrays]]:
        try:
            description, arrays = model_file.load(self.file, "checkpoint")
        except StoreError:
            description = {}
        if description.get("fingerprint") != self.fingerprint or "histories" not in description:
            log.warning(f"{self.file} is damaged or is from other settings, so training starts afresh.")
            return []
        states: list[tuple[list[Epoch], Arrays]] = [(history, {}) for history in description["histories"]]
        for name, array in arrays.items():
            place, _, own_name = name.partition("/")
            states[int(place)][1][own_name] = array
        return states

    def resume(self, trainer: Trainer) -> None:
        """For each network in turn, before it trains."""
        if self._saved:
            trainer.restore(*self._saved.pop(0))
            if not self._saved:
                log.info(f"Resuming after epoch {len(trainer.history)}.")

    def finish(self, trainer: Trainer) -> None:
        best = {f"best/{name}": array for name, array in trainer.outcome().weights.items()}
        self._finished.append((trainer.history, best))

    def save(self, trainer: Trainer) -> None:
        states = [*self._finished, (trainer.history, trainer.state())]
        arrays = {f"{place}/{name}": array for place, (_, own) in enumerate(states) for name, array in own.items()}
        description = {"fingerprint": self.fingerprint, "histories": [history for history, _ in states]}
        model_file.save(self.file, "checkpoint", description, arrays)
        self.saved_at = time.monotonic()
