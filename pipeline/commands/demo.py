"""`demo`: the whole pipeline on a small generated graph, offline."""

import tempfile
from pathlib import Path

from ...storage.errors import InputError
from ...storage.location import Location, PathLike
from ..results import DemoResult
from ..sources.generator import SHAPES, write_graph
from .outputs import lasting
from .predict import predict
from .preprocess import preprocess
from .train import train

HIDDEN = 128  # a quarter of the default, so that the demo takes seconds


def demo(out: PathLike | None = None) -> DemoResult:
    """Generate a graph, preprocess it, train InfoMLP and a plain MLP, and predict. Files are kept only with `out`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = lasting(out or Path(scratch, "demo"))
        if folder.is_file() or folder.files():
            raise InputError(f"{folder} is not empty. Give a new folder for the demo's files.")
        graph = folder / "generated"
        for file in write_graph(SHAPES["demo"], Path(scratch, "drawn")).iterdir():
            Location.of(file).copy(graph / file.name)
        store = str(folder / "store")
        model = str(folder / "model")
        summary = preprocess(str(graph), store)
        with_graph = train(store, model, hidden=HIDDEN)
        without = train(store, str(folder / "mlp"), method="mlp", hidden=HIDDEN)
        predictions = predict(model, str(graph / "feats.npy"), str(folder / "predictions.csv"))
    kept = None if out is None else str(out)
    return {"store": summary, "infomlp": with_graph, "mlp": without, "predictions": predictions["nodes"], "out": kept}
