"""A classifier on the components from `add gpca`: linear with few labels, as in the paper, and an MLP with many."""

from ....storage.store import FeatureStore
from .. import presets
from ..method import OnStoredSets
from ..task import Task


class Gpca(OnStoredSets):
    search_space = presets.LINEAR_SPACE

    def defaults(self, task: Task) -> presets.Defaults:
        if len(task.train) >= presets.MANY_LABELS:
            return presets.MLP_MANY
        return {**presets.LINEAR, "weight_decay": 5e-4}

    def default_sets(self, store: FeatureStore) -> tuple[str, ...]:
        return ("gpca",)


METHOD = Gpca()
