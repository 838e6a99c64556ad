"""`demo`: the whole pipeline on a small generated graph, offline."""

import tempfile
from pathlib import Path

from ...storage.errors import InputError
from ...storage.location import PathLike
from ...storage.manifest import Json
from ..sources.generator import SHAPES, write_graph
from .predict import predict
from .preprocess import preprocess
from .train import train


def demo(out: PathLike | None = None) -> Json:
    """Generate a graph, preprocess it, train InfoMLP and a plain MLP, and predict. Files are kept only with `out`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(out or scratch)
        if folder.is_file() or any(folder.glob("*")):
            raise InputError(f"{folder} is not empty. Give a new folder for the demo's files.")
        graph, store, model = write_graph(SHAPES["demo"], folder / "generated"), folder / "store", folder / "model"
        summary = preprocess(graph, store)
        results = {
            "infomlp": train(store, model, hidden=128),
            "mlp": train(store, folder / "mlp", method="mlp", hidden=128),
        }
        predictions = predict(model, graph / "feats.npy", folder / "predictions.csv")
    return {"store": summary, **results, "predictions": predictions["nodes"], "out": out and str(out)}
