"""Hybrid: `distill` for a node with no edge, and beside it networks that read a node's neighbours."""

from ....storage.errors import InputError
from ...neighbours.names import has_neighbours
from .. import presets
from ..edge_networks import Smooth, Wide
from ..presets import Range
from ..settings import Settings
from ..task import Task
from .distill import Distill


class Hybrid(Distill):
    """As a method it is `distill` itself. The rest is its companions'."""

    own_options = Distill.own_options | Wide.own_options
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
