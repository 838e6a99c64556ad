"""From raw graphs to a feature store, and from a store to a model that needs no graph."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .adding import add as add
    from .comparison import compare as compare
    from .demonstration import demo as demo
    from .evaluation import evaluate as evaluate
    from .inspection import info as info
    from .models.export import export as export
    from .models.model import load_model as load_model
    from .prediction import predict as predict
    from .preprocessing import preprocess as preprocess
    from .reporting import report as report
    from .training.job import train as train
    from .tuning import tune as tune

# Each is imported on first use: preprocessing loads no torch, and training loads no Ray.
_MODULES = {
    "add": "adding",
    "compare": "comparison",
    "demo": "demonstration",
    "evaluate": "evaluation",
    "export": "models.export",
    "info": "inspection",
    "load_model": "models.model",
    "predict": "prediction",
    "preprocess": "preprocessing",
    "report": "reporting",
    "train": "training.job",
    "tune": "tuning",
}
__all__ = [
    "add",
    "compare",
    "demo",
    "evaluate",
    "export",
    "info",
    "load_model",
    "predict",
    "preprocess",
    "report",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
