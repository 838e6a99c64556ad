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

# With many labels on a small graph, InfoMLP at its full width would take most of the time.
SMALL_GRAPH = 50_000
NARROW: Defaults = {"hidden": 256, "embedding": 128, "learning_rate": 5e-3, "alpha": 7e-3, "beta": 1e-4}
BATCH_SIZE = 512
PATIENCE_STEPS = 250


class Hybrid(InfoMlp):
    """As a method it is InfoMLP itself. The rest is its companions'."""

    own_options = InfoMlp.own_options | Wide.own_options
    search_space = {  # noqa: RUF012
        "edge_learning_rate": Range(5e-4, 1e-2, log=True),
        "edge_dropout": Range(0.0, 0.8),
        "edge_input_dropout": Range(0.0, 0.8),
    }
    companions = {"smooth": Smooth(), "shallow": Wide(layers=1), "deep": Wide(layers=2)}  # noqa: RUF012

    def defaults(self, task: Task) -> Defaults:
        visible = len(task.store.rows("visible"))
        if len(task.train) < presets.MANY_LABELS or visible > SMALL_GRAPH:
            return super().defaults(task)
        schedule = {"batch_size": BATCH_SIZE, "patience": math.ceil(PATIENCE_STEPS * BATCH_SIZE / visible)}
        return super().defaults(task) | NARROW | schedule

    def companion_names(self, task: Task) -> list[str]:
        return [name for name in self.companions if name != "smooth" or len(task.train) < presets.MANY_LABELS]

    def check(self, settings: Settings, task: Task) -> None:
        super().check(settings, task)
        store = task.store
        if not has_neighbours(store.manifest):
            raise InputError(f"--method hybrid needs the neighbour sets. Run `infomlp add {store.root} neighbours`.")


METHOD = Hybrid()
