"""A hybrid model is the graph-free one, and knows how to answer with edges too."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ...storage.errors import InputError
from ...storage.store import FeatureStore
from ..runtime.progress import log
from .description import ModelDescription
from .model import Model, Store
from .with_edges import WithEdges

if TYPE_CHECKING:
    from .arrivals import Arrivals

HOLD_AFTER = 100  # calls with one open store: a caller who has made so many will make more


class Hybrid(Model):
    def __init__(self, description: ModelDescription, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(description, arrays)
        self._arrivals: Arrivals | None = None
        self._calls = 0

    def with_edges(self, everything: bool = False) -> WithEdges:
        """A model that was refitted has learnt from every label, and so reads them all."""
        was_refitted = bool(self.description["options"].get("refit"))
        model = WithEdges(self.description, self.weights, everything or was_refitted)
        model.membership = self.membership
        return model

    def on_store(self, store: FeatureStore, everything: bool = False) -> Model:
        if store.setting == "cold-start" and not everything:
            return self
        model = self.with_edges(everything)
        if objection := model.objection(store):
            log.warning(f"{objection}, so its nodes are scored from their features alone.")
            return self
        return model

    def arrivals(self, store: Store) -> "Arrivals":
        from .arrivals import Arrivals

        if store is None:
            raise InputError("--edges needs --store: the store that holds the nodes which the edges lead to.")
        arrivals = self._arrivals
        if arrivals is None or arrivals.given is not store:
            arrivals = Arrivals(self.with_edges(), store if isinstance(store, FeatureStore) else FeatureStore(store))
            self._arrivals = arrivals if arrivals.given is store else None  # a path may hold a later version next time
            self._calls = 0
        self._calls += 1
        if self._calls == HOLD_AFTER:
            arrivals.hold()
        return arrivals
