"""The feature store and the saved model: formats, writers and readers."""

from typing import TYPE_CHECKING

from .errors import InfoMLPError, InputError, ResourceError, StoreError

if TYPE_CHECKING:
    from .store import FeatureStore

__all__ = ["FeatureStore", "InfoMLPError", "InputError", "ResourceError", "StoreError"]


def __getattr__(name: str) -> "type[FeatureStore]":
    # Imported on first use, so that `--help` loads neither NumPy nor Arrow.
    if name == "FeatureStore":
        from .store import FeatureStore

        return FeatureStore
    raise AttributeError(name)
