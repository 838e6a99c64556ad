"""Hybrid: InfoMLP for a node with no edge, and beside it networks that read a node's neighbours."""

import math

from ....storage.errors import InputError
from ...neighbours.names import has_neighbours
from .. import presets
from ..edge_networks import Smooth, Wide
from ..presets import Defaults, Range
from ..settings import Settings
from ..task import Task
from .infomlp import InfoMlp

# On a small graph, InfoMLP at its full width would take most of the time.
SMALL_GRAPH = 50_000
TINY_GRAPH = 1000
NARROW: Defaults = {"hidden": 256, "embedding": 128, "beta": 1e-4}
MANY: Defaults = NARROW | {"learning_rate": 5e-3, "alpha": 7e-3}
TINY: Defaults = NARROW | {"learning_rate": 2e-3, "alpha": 1.2e-2, "patience": 60}
BATCH_SIZE = 512
PATIENCE_STEPS = 250


def _narrower(task: Task) -> Defaults:
    """Only where it costs little. With few labels among many nodes, a node with no edge would lose a point or more."""
    visible = len(task.store.rows("visible"))
    if visible > SMALL_GRAPH:
        return {}
    if len(task.train) >= presets.MANY_LABELS:
        patience = math.ceil(PATIENCE_STEPS * BATCH_SIZE / visible)  # in epochs
        return MANY | {"batch_size": BATCH_SIZE, "patience": patience}
    if visible <= TINY_GRAPH and task.is_one_class_each:
        return TINY
    return {}


class Hybrid(InfoMlp):
    """As a method it is InfoMLP itself. The rest is its companions'."""

    own_options = InfoMlp.own_options | Wide.own_options
    search_space = {  # noqa: RUF012
        "edge_learning_rate": Range(5e-4, 1e-2, log=True),
        "edge_dropout": Range(0.0, 0.8),
        "edge_input_dropout": Range(0.0, 0.8),
    }
    companions = {  # noqa: RUF012
        "smooth": Smooth(whitening=0),
        "whitened": Smooth(whitening=0.6),
        "shallow": Wide(layers=1),
        "deep": Wide(layers=2),
    }

    def defaults(self, task: Task) -> Defaults:
        return super().defaults(task) | _narrower(task)

    def companion_names(self, task: Task) -> list[str]:
        if len(task.train) >= presets.MANY_LABELS:
            return ["shallow", "deep"]
        return [name for name in self.companions if name != "whitened" or task.is_one_class_each]

    def check(self, settings: Settings, task: Task) -> None:
        super().check(settings, task)
        store = task.store
        if not has_neighbours(store.manifest):
            raise InputError(f"--method hybrid needs the neighbour sets. Run `infomlp add {store.root} neighbours`.")


METHOD = Hybrid()
