import numpy as np
import pytest
from helpers import EDGES, NODES

from infomlp.pipeline import preprocess
from infomlp.storage import FeatureStore


@pytest.fixture
def load(tmp_path):
    """Preprocess files given as text or bytes, and return the store as rows by id."""

    def run(nodes=NODES, edges=EDGES, files=None, **options):
        for name, content in {"nodes.csv": nodes, "edges.csv": edges, **(files or {})}.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        paths = {key: tmp_path / options.pop(key) for key in ("features", "labels") if key in options}
        settings = {"k": 1, "max_k": 1, "scale": "none", "setting": "transductive", **options}
        preprocess(
            out=tmp_path / "s",
            nodes=tmp_path / "nodes.csv",
            edges=tmp_path / "edges.csv",
            overwrite=True,
            **paths,
            **settings,
        )
        store = FeatureStore(tmp_path / "s")
        rows = {row.pop("node_id"): row for row in store.to_arrow(["x", "x_aug"]).to_pylist()}
        for row in rows.values():
            row["label"] = None if row["label"] is None else np.array(store.classes)[row["label"]].tolist()
        return rows

    return run
