"""SGC: a linear model on the deepest stored hop, or else on X_aug."""

from ....storage.store import FeatureStore
from .. import presets
from ..method import OnStoredSets, stored_hops
from ..task import Task


class Sgc(OnStoredSets):
    search_space = presets.LINEAR_SPACE

    def defaults(self, task: Task) -> presets.Defaults:
        if len(task.train) >= presets.MANY_LABELS:
            return {**presets.LINEAR, "learning_rate": 0.02, "weight_decay": 1e-6}
        return presets.LINEAR

    def default_sets(self, store: FeatureStore) -> tuple[str, ...]:
        hops = stored_hops(store)
        diffused = hops[-1] if hops else "x_aug"
        # A narrow store's components leave out a node's rarer words, which count where it has few edges.
        return ("x", diffused) if store.manifest.basis else (diffused,)


METHOD = Sgc()
