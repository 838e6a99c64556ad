"""Each command's result as text for a person. The answer comes first, and the detail below it."""

from .comparisons import comparison, demonstration, tuning
from .models import evaluation, store_or_model, training, written
from .stores import store
from .updates import preprocessing, update
from .versions import pruning, restoring

__all__ = [
    "comparison",
    "demonstration",
    "evaluation",
    "preprocessing",
    "pruning",
    "restoring",
    "store",
    "store_or_model",
    "training",
    "tuning",
    "update",
    "written",
]
