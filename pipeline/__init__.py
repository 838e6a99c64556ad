"""From raw graphs to a feature store, and from a store to a model that needs no graph."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .commands.add import add as add
    from .commands.compare import compare as compare
    from .commands.demo import demo as demo
    from .commands.evaluate import evaluate as evaluate
    from .commands.export import export as export
    from .commands.info import info as info
    from .commands.predict import predict as predict
    from .commands.preprocess import preprocess as preprocess
    from .commands.prune import prune as prune
    from .commands.report import report as report
    from .commands.restore import restore as restore
    from .commands.serve import serve as serve
    from .commands.train import train as train
    from .commands.tune import tune as tune
    from .commands.update import update as update
    from .models.loading import load_model as load_model

# torch's threads wait for each other by spinning, so long that on a busy machine they starve the one that has work.
# OpenMP reads this as torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")

# Each is imported on first use: preprocessing loads no torch, and training loads no Ray.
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
    "prune",
    "report",
    "restore",
    "serve",
    "train",
    "tune",
    "update",
]


def _public(name: str) -> object:
    if name not in __all__:
        raise AttributeError(name)
    module = ".models.loading" if name == "load_model" else f".commands.{name}"
    return getattr(import_module(module, __name__), name)


if not TYPE_CHECKING:  # so that mypy knows the names above and no other
    __getattr__ = _public
