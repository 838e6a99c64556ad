"""SIGN: a first layer for the raw features and for each stored hop, or else for X_aug, and then an MLP."""

from ....storage.store import FeatureStore
from ..method import OnStoredSets, stored_hops


class Sign(OnStoredSets):
    def default_sets(self, store: FeatureStore) -> tuple[str, ...]:
        diffused = stored_hops(store) or ["x_aug"]
        return ("x", *diffused)


METHOD = Sign()
