"""`demo`: the whole pipeline on a small generated graph, offline."""

import tempfile
from pathlib import Path

from ...storage.errors import InputError
from ...storage.location import PathLike
from ..results import DemoResult
from ..sources.generator import SHAPES, write_graph
from .predict import predict
from .preprocess import preprocess
from .train import train

HIDDEN = 128  # a quarter of the default, so that the demo takes seconds


def demo(out: PathLike | None = None) -> DemoResult:
    """Generate a graph, preprocess it, train InfoMLP and a plain MLP, and predict. Files are kept only with `out`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(out or scratch)
        if folder.is_file() or any(folder.glob("*")):
            raise InputError(f"{folder} is not empty. Give a new folder for the demo's files.")
        graph = write_graph(SHAPES["demo"], folder / "generated")
        store = folder / "store"
        summary = preprocess(graph, store)
        with_graph = train(store, folder / "model", hidden=HIDDEN)
        without = train(store, folder / "mlp", method="mlp", hidden=HIDDEN)
        predictions = predict(folder / "model", graph / "feats.npy", folder / "predictions.csv")
    kept = None if out is None else str(out)
    return {"store": summary, "infomlp": with_graph, "mlp": without, "predictions": predictions["nodes"], "out": kept}
