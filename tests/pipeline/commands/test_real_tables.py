import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import assert_close, real, write_tables

from infomlp.pipeline import predict, preprocess, train
from infomlp.pipeline.serving.predictor import Predictor
from infomlp.storage import FeatureStore


def test_cora_as_shuffled_tables_gives_the_planetoid_x_aug(tmp_path):
    from infomlp.pipeline.graph.edges import store_edges

    preprocess(real("cora"), tmp_path / "raw", k=0, max_k=1, scale="none")
    raw = FeatureStore(tmp_path / "raw")  # its rows are in shuffled order
    pairs = np.hstack([np.stack(chunk[:2]) for chunk in store_edges(raw).chunks()])
    files = write_tables(
        tmp_path, {"features": raw.to_numpy()["x"], "labels": raw.labels.dense(raw.rows()), "edges": pairs}
    )
    preprocess(out=tmp_path / "tables", k=3, setting="transductive", neighbours=False, **files)
    preprocess(real("cora"), tmp_path / "planetoid", k=3)
    found = FeatureStore(tmp_path / "tables").lookup([f"n{row}" for row in range(2708)], "x_aug")["x_aug"]
    assert_close(found, FeatureStore(tmp_path / "planetoid").lookup(raw.ids.to_pylist(), "x_aug")["x_aug"])


def linqs(folder):
    name = folder.name.partition("-")[0]
    reading = {"no_header": "nodes,edges", "label_column": "-1"}
    return reading, {
        "nodes": folder / f"{name}.content",
        "edges": folder / f"{name}.cites",
        "drop_unknown_edges": name == "citeseer",
    }


def humloc(folder):
    reading = {"id_column": "uniprot", "features": folder / "features.csv", "no_header": "features,labels"}
    labels = {
        "labels": folder / "labels.csv",
        "label_column": "0..13",
        "split_files": f"train={folder}/train.txt,test={folder}/test.txt",
    }
    edges = {"edges": folder / "edge_list.csv", "source_column": "prot1", "target_column": "prot2", "positions": True}
    return reading, {"nodes": folder / "nodes.csv", **labels, **edges}


def facebook(folder):
    edges = {"edges": folder / "facebook_edges.csv", "source_column": "id_1", "target_column": "id_2"}
    nodes = {"nodes": folder / "facebook_target.csv", "label_column": "page_type", "ignore": "facebook_id,page_name"}
    return {"features": folder / "facebook.json"}, {**nodes, **edges}


def dblp(folder):
    labels = {"labels": folder / "dblp_label.txt", "no_header": "labels", "id_column": "0", "vocabulary": 1000}
    return {"text_lines": True}, {
        "nodes": folder / "dblp_docs.txt",
        "edges": folder / "dblp_adjlist.txt",
        "adjacency_list": True,
        **labels,
    }


@pytest.mark.parametrize(
    ("name", "flags", "nodes", "edges", "epochs", "least"),
    [
        ("cora-linqs", linqs, 2708, 5278, 40, 0.65),
        ("citeseer-linqs", linqs, 3312, 4536, 30, 0.65),
        ("humloc", humloc, 3106, 15_978, 150, 0.4),
        ("facebook", facebook, 22_470, 170_823, 8, 0.83),
        ("dblp-text", dblp, 60_744, 52_867, 4, 0.7),
    ],
)
def test_real_tables_go_to_predictions_with_flags_alone(tmp_path, name, flags, nodes, edges, epochs, least):
    reading, others = flags(real(name))
    summary = preprocess(out=tmp_path / "s", max_k=2, neighbours=False, **reading, **others)
    assert (summary["nodes"], summary["edges"]) == (nodes, edges)
    assert train(tmp_path / "s", tmp_path / "m", hidden=64, epochs=epochs)["test"] > least
    predict(tmp_path / "m", others["nodes"], tmp_path / "table.parquet", **reading)
    predict(tmp_path / "m", tmp_path / "s", tmp_path / "store.parquet")
    served = Predictor(tmp_path / "m", tmp_path / "s")
    assert len(served.predict(served.example())["predictions"]) == 1
    from_table, from_store = (
        pq.read_table(tmp_path / f"{way}.parquet").sort_by("node_id") for way in ("table", "store")
    )
    assert from_table.select(["node_id", "prediction"]) == from_store.select(["node_id", "prediction"])
