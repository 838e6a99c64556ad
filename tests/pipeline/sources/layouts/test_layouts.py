import collections
import gzip
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from helpers import by_id, cli, real

from infomlp.pipeline import load_model, preprocess, train
from infomlp.pipeline.graph.edges import store_edges
from infomlp.storage import FeatureStore, InputError

N = 12
X = np.random.default_rng(0).standard_normal((N, 4)).astype(np.float32).astype(float)
X[:, 3], X[2, 0], X[5, 1] = 7, 1e6, -1e5
Y = np.arange(N) % 3
SPLIT = np.array([0, 1, 2, 0, 0, 0, 1, 2, 0, 2, 1, 0])
PAIRS = np.array([[0, 1], [1, 2], [2, 10], [3, 4], [4, 9], [6, 7]])  # node 11 is in none
A = sp.coo_matrix((np.ones(6), PAIRS.T), (N, N))
MEMBERS = [np.flatnonzero(code == SPLIT)[::-1] for code in range(3)]


def check(source, out, labels=Y, split=SPLIT, x=X, **options):
    preprocess(source, out, k=1, scale="none", **options)
    store = FeatureStore(out)
    ids = np.array([int(str(node).removeprefix("n")) for node in store.ids.to_pylist()])
    order = np.argsort(ids)
    assert np.array_equal(store.to_numpy()["x"][order], x)
    assert {tuple(sorted(ids[[a, b]])) for chunk in store_edges(store).chunks() for a, b in zip(*chunk[:2])} == set(
        map(tuple, PAIRS)
    )
    assert np.array_equal(store.labels.dense(order), labels)
    if split is not None:
        assert np.array_equal(store.split_codes[order], np.array([0, 2, 3, 1])[split])
    return store


def zipped(folder, top=""):
    with zipfile.ZipFile(archive := folder.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as opened:
        for file in folder.rglob("*"):
            opened.write(file, top + str(file.relative_to(folder)))
    return archive


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "graph").mkdir()
    return tmp_path / "graph"


def write_reddit(folder, x=X, name="reddit_graph.npz"):
    both, order = (A + A.T).tocoo(), np.random.default_rng(0).permutation(12)
    sp.save_npz(folder / name, sp.coo_matrix((both.data, (both.row[order], both.col[order])), (N, N)))
    np.savez_compressed(folder / "reddit_data.npz", feature=x, label=Y, node_types=SPLIT + 1, node_ids=np.arange(N))


def write_graphsaint(folder, labels=Y, members=MEMBERS):
    sp.save_npz(folder / "adj_full.npz", (A + A.T + sp.identity(N)).tocsr().astype(bool))
    np.save(folder / "feats.npy", np.asfortranarray(X))
    (folder / "class_map.json").write_text(json.dumps({str(n): labels[n].tolist() for n in sorted(range(N), key=str)}))
    (folder / "role.json").write_text(
        json.dumps({role: rows.tolist() for role, rows in zip(("tr", "va", "te"), members)})
    )


def write_gz(file, values, style="%d"):
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(file, values, style, ",")


def write_ogb(folder, pairs=PAIRS, split="time"):
    for name, values in {"edge": pairs, "num-node-list": [N], "num-edge-list": [len(pairs)], "node-label": Y}.items():
        write_gz(folder / f"raw/{name}.csv.gz", values)
    write_gz(folder / "raw/node-feat.csv.gz", X, "%.9g")
    for name, rows in zip(("train", "valid", "test"), MEMBERS):
        write_gz(folder / f"split/{split}/{name}.csv.gz", rows)


@pytest.mark.parametrize("name", ["reddit_graph.npz", "reddit_self_loop_graph.npz"])
def test_reddit_as_a_flat_zip(folder, tmp_path, name):
    write_reddit(folder, name=name)
    assert "Reddit layout" in check(zipped(folder), tmp_path / "s").manifest.source
    assert not (tmp_path / "s" / "_work").exists()


@pytest.mark.parametrize("kind", [int, float, None])
def test_graphsaint(folder, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("infomlp.pipeline.sources.class_map.BLOCK_BYTES", 37)
    labels = Y if kind is None else ((np.arange(N)[:, None] >> np.arange(4)) & 1).astype(kind)
    write_graphsaint(folder, labels)
    assert check(folder, tmp_path / "s", labels).label_details["metric"] == ("accuracy" if kind is None else "micro-f1")


def test_ogb_csv_with_class_names_and_a_reciprocal_pair(folder, tmp_path):
    write_ogb(folder, np.vstack([PAIRS, [1, 0]]))
    (folder / "mapping").mkdir()
    (folder / "mapping/labelidx2arxivcategeory.csv.gz").write_bytes(
        gzip.compress(b"label idx,arxiv category\n0,na\n1,mm\n2,lo\n")
    )
    assert check(zipped(folder, "arxiv/"), tmp_path / "s").classes == ["na", "mm", "lo"]


def test_ogb_products_with_a_loop_and_a_saved_split(folder, tmp_path):
    write_ogb(folder, np.vstack([PAIRS, [3, 3]]), "sales_ranking")
    shutil.rmtree(folder / "split/sales_ranking")
    (folder / "split/sales_ranking").mkdir()
    torch.save(
        {"train": MEMBERS[0].copy(), "valid": torch.tensor(MEMBERS[1].copy()), "test": MEMBERS[2].copy()},
        folder / "split/sales_ranking/split_dict.pt",
    )
    check(folder, tmp_path / "s")


def test_a_split_that_numpy_1_saved(folder, tmp_path):
    write_ogb(folder)
    torch.save(dict(zip(("train", "valid", "test"), map(np.copy, MEMBERS))), tmp_path / "new.pt")
    shutil.rmtree(folder / "split/time")
    (folder / "split/time").mkdir()
    with zipfile.ZipFile(tmp_path / "new.pt") as new, zipfile.ZipFile(folder / "split/time/split_dict.pt", "w") as old:
        assert b"numpy._core" in new.read("new/data.pkl")
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core", b"numpy.core"))
    check(folder, tmp_path / "s")


@pytest.mark.parametrize(("split", "ways"), [("time", [PAIRS]), ("sales_ranking", [PAIRS, PAIRS[:, ::-1]])])
def test_directed_products_has_both_directions_and_arxiv_one(folder, tmp_path, split, ways):
    write_ogb(folder, split=split)
    store = check(folder, tmp_path / "s", directed=True)
    ids = store.ids.to_numpy()
    found = {(ids[a], ids[b]) for chunk in store_edges(store).chunks() for a, b in zip(*chunk[:2])}
    assert found == set(map(tuple, np.vstack(ways)))


def test_ogb_binary_with_unlabelled_nodes(folder, tmp_path):
    write_ogb(folder)
    shutil.rmtree(folder / "raw")
    (folder / "raw").mkdir()
    write_gz(folder / "split/time/train.csv.gz", MEMBERS[0][1:])
    np.savez_compressed(
        folder / "raw/data.npz", edge_index=PAIRS.T.copy(), node_feat=X, num_nodes_list=[N], num_edges_list=[6]
    )
    np.savez_compressed(folder / "raw/node-label.npz", node_label=np.append(Y[:-1], np.nan)[:, None])
    check(folder, tmp_path / "s", np.append(Y[:-1], -1), np.append(SPLIT[:-1], 3))


@pytest.mark.parametrize(
    ("file", "reason"), [("triplet-type-list", "heterogeneous"), ("node_species", "no node features")]
)
def test_ogb_mag_and_proteins_are_refused(folder, tmp_path, file, reason):
    write_ogb(folder)
    write_gz(folder / f"raw/{file}.csv.gz", [0])
    with pytest.raises(InputError, match=reason):
        preprocess(folder, tmp_path / "s")


def test_an_ogb_folder_is_never_asked_about_or_changed(folder, tmp_path):
    write_ogb(folder)
    (folder / "processed").mkdir()
    (folder / "processed/data.npz").write_bytes(b"junk")
    before = {file: file.read_bytes() for file in folder.rglob("*.*")}
    for run in ("first", "second"):
        cli("preprocess", folder, "--out", tmp_path / run)
    assert {file: file.read_bytes() for file in folder.rglob("*.*")} == before


def write_planetoid(folder):
    test, one_hot = [11, 8, 10], np.eye(3, dtype=np.int32)[Y]  # node 9 has no row
    graph = collections.defaultdict(list, {n: [*(A + A.T).tocsr()[n].indices.tolist(), n] for n in range(N)})
    parts = {
        "allx": sp.csr_matrix(X[:8]),
        "ally": one_hot[:8],
        "tx": sp.csr_matrix(X[test]),
        "ty": one_hot[test],
        "y": one_hot[:4],
        "graph": graph,
    }
    for part, value in parts.items():
        (folder / f"ind.tiny.{part}").write_bytes(pickle.dumps(value, 2))
    (folder / "ind.tiny.test.index").write_text("11\n8\n10\n")


def test_planetoid_with_a_gap(folder, tmp_path):
    write_planetoid(folder)
    gap = np.arange(N) == 9
    check(folder, tmp_path / "s", np.where(gap, -1, Y), [0] * 4 + [1] * 4 + [2, 3, 2, 2], X * ~gap[:, None])


def test_a_planetoid_pickle_runs_no_code(folder, tmp_path):
    class Makes:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write_planetoid(folder)
    (folder / "ind.tiny.graph").write_bytes(pickle.dumps(Makes()))
    with pytest.raises(InputError, match=r"ind\.tiny\.graph"):
        preprocess(folder, tmp_path / "s")
    assert not (tmp_path / "made").exists()


def csr(prefix, matrix):
    matrix = sp.csr_matrix(matrix)
    return {f"{prefix}_{key}": getattr(matrix, key) for key in ("data", "indices", "indptr", "shape")}


@pytest.mark.parametrize("sparse", [True, False])
def test_gnn_benchmark(folder, tmp_path, sparse):
    rest = (
        {**csr("attr", X), "labels": Y.astype(np.int8)} if sparse else {"attr_matrix": X, **csr("labels", np.eye(3)[Y])}
    )
    np.savez(folder / "g.npz", **csr("adj", A), **rest, metadata=np.array({"needs": "pickle"}))
    check(folder, tmp_path / "s", Y if sparse else np.eye(3)[Y], None)


def test_heterophilous_npz(folder, tmp_path):
    masks = {
        f"{name}_masks": np.stack([(code + 1) % 3 == SPLIT, code == SPLIT])
        for code, name in enumerate(("train", "val", "test"))
    }
    np.savez(folder / "g.npz", node_features=X, node_labels=Y, edges=PAIRS, **masks)
    check(folder / "g.npz", tmp_path / "s", split_index=1)


@pytest.mark.parametrize("film", [False, True])
def test_geom_gcn(folder, tmp_path, film):
    x = (X > 0).astype(int)
    cells = [",".join(map(str, [*np.flatnonzero(row), 3] if film else row)) for row in x]
    header = "node_id\tfeature(feature_amount:3)\tlabel\n" if film else "node_id\tfeature\tlabel\n"
    (folder / "out1_node_feature_label.txt").write_text(
        header + "".join(f"{n}\t{cells[n]}\t{Y[n]}\n" for n in reversed(range(N)))
    )
    (folder / "out1_graph_edges.txt").write_text("node_id\tnode_id\n" + "".join(f"{a}\t{b}\n" for a, b in PAIRS))
    masks = {f"{name}_mask": (code == SPLIT).astype(np.uint8) for code, name in enumerate(("train", "val", "test"))}
    np.savez(folder / "g_split_0.6_0.2_0.npz", **masks)
    check(folder, tmp_path / "s", x=x)


def test_dgl_csv(folder, tmp_path):
    meta = (
        "dataset_name: g\nseparator: ';'\nnode_data:\n- {file_name: n.csv, node_id_field: "
        "who}\nedge_data:\n- {file_name: e.csv, src_id_field: a, dst_id_field: b}\n"
    )
    (folder / "meta.yaml").write_text(meta)
    rows = [
        f'{n};n{n};"{", ".join(map(str, X[n]))}";{Y[n]};{SPLIT[n] == 0};{SPLIT[n] == 1};{SPLIT[n] == 2}\n'
        for n in reversed(range(N))
    ]
    (folder / "n.csv").write_text(";who;feat;label;train_mask;val_mask;test_mask\n" + "".join(rows))
    (folder / "e.csv").write_text("a;b\n" + "".join(f"n{a};n{b}\n" for a, b in [*PAIRS, PAIRS[0]]))
    check(folder, tmp_path / "s")
    (folder / "meta.yaml").write_text(meta + "- {file_name: e.csv}\n")
    with pytest.raises(InputError, match="several types"):
        preprocess(folder, tmp_path / "t")


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("cora", (2708, 5278, 1433, 140, 500, 1000)),
        ("citeseer", (3327, 4552, 3703, 120, 500, 1000)),
        ("chameleon", (2277, 31_371, 2325, 1092, 729, 456)),
        ("texas", (183, 279, 1703, 87, 59, 37)),
        ("cornell", (183, 277, 1703, 87, 59, 37)),
    ],
)
def test_real_graphs_have_their_published_counts(tmp_path, name, counts):
    found = preprocess(real(name), tmp_path, max_k=1, scale="none")
    assert (
        found["nodes"],
        found["edges"],
        found["features"],
        *(found["splits"][s] for s in ("train", "valid", "test")),
    ) == counts
    if name == "cora":
        store = FeatureStore(tmp_path)
        assert store.labels.counts(store.rows()).tolist() == [351, 217, 418, 818, 426, 298, 180]
        first = pickle.loads((real(name) / "ind.cora.tx").read_bytes(), encoding="latin1")[0].toarray()[0]
        assert np.array_equal(by_id(tmp_path, "x")[2692], first)


def cut(file):
    file.write_bytes(file.read_bytes()[:-30])


BAD = {
    r"feats\.npy is missing": lambda f: (f / "feats.npy").unlink(),
    r"feats\.npy is cut short": lambda f: cut(f / "feats.npy"),
    r"adj_full\.npz is cut short": lambda f: cut(f / "adj_full.npz"),
    r"class_map\.json is cut short": lambda f: cut(f / "class_map.json"),
    r"role\.json is cut short": lambda f: cut(f / "role.json"),
    r"class_map\.json has 1 entries": lambda f: (f / "class_map.json").write_text('{"0": 1}'),
    r"class_map\.json .* at byte 6": lambda f: (f / "class_map.json").write_text('{"0": "a"}'),
    "feature 1 of row 5 .* is nan": lambda f: np.save(f / "feats.npy", np.where(X == -1e5, np.nan, X)),
    "feature 0 of row 2 .* is inf": lambda f: np.save(f / "feats.npy", np.where(X == 1e6, 1e300, X)),
    "names node 12": lambda f: sp.save_npz(f / "adj_full.npz", sp.coo_matrix(([1], ([0], [12])))),
    "node 0 is in both train and test": lambda f: write_graphsaint(f, members=[*MEMBERS[:2], np.array([0])]),
    "no known layout": lambda f: (f / "adj_full.npz").unlink(),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named_and_leaves_nothing(folder, tmp_path, message):
    write_graphsaint(folder)
    BAD[message](folder)
    with pytest.raises(InputError, match=message):
        preprocess(folder, tmp_path / "s")
    assert not (tmp_path / "s").exists()


def test_a_truncated_ogb_table_is_noticed(folder, tmp_path):
    write_ogb(folder)
    write_gz(folder / "raw/edge.csv.gz", PAIRS[:-1])
    with pytest.raises(InputError, match="5 lines, but the dataset lists 6"):
        preprocess(folder, tmp_path / "s")


def test_nan_labels_are_unlabelled_and_reported_in_a_split(tmp_path, caplog):
    graph = {"features": X[:4], "edges": PAIRS[:2].T, "labels": np.array([[0], [np.nan], [1], [np.nan]])}
    summary = preprocess({**graph, "train": [0, 1, 2], "valid": [3]}, tmp_path / "s", setting="transductive")
    assert summary["classes"] == 2
    assert "2 nodes in a split have no label (the first is 1)" in caplog.text
    assert train(tmp_path / "s", tmp_path / "m", epochs=2, hidden=4)["valid"] is None
    assert load_model(tmp_path / "m").description["priors"] == [0.5, 0.5]


def test_an_ogb_dataset_object_scores_as_its_evaluator_says(tmp_path, monkeypatch, pyg_imports):
    pytest.importorskip("ogb")
    from helpers import SMALL
    from ogb.nodeproppred import Evaluator, NodePropPredDataset

    from infomlp.pipeline.sources.generator import write_graph

    folder = write_graph(replace(SMALL, layout="ogb"), tmp_path / "ogbn_arxiv")
    write_gz(folder / "raw/node_year.csv.gz", np.zeros(600))
    (folder / "RELEASE_v1.txt").touch()
    (folder / "processed").mkdir()
    dataset = NodePropPredDataset("ogbn-arxiv", str(tmp_path))
    preprocess(dataset, tmp_path / "object", k=2)
    preprocess(folder, tmp_path / "files", k=2)
    assert by_id(tmp_path / "object", "x_aug") == pytest.approx(by_id(tmp_path / "files", "x_aug"), abs=1e-5)
    ours = train(tmp_path / "object", tmp_path / "m", epochs=10, hidden=16)["test"]
    (graph, labels), test = dataset[0], dataset.get_idx_split()["test"]
    predicted = load_model(tmp_path / "m").predict(graph["node_feat"][test])
    assert Evaluator("ogbn-arxiv").eval({"y_true": labels[test], "y_pred": predicted[:, None]})["acc"] == pytest.approx(
        ours
    )


def test_arrays_with_a_scipy_adjacency_and_text_ids(tmp_path):
    masks = dict(zip(("train", "valid", "test"), MEMBERS))
    check(
        {"features": sp.csr_matrix(X), "edges": A, "labels": Y, "ids": [f"n{n}" for n in range(N)], **masks}, tmp_path
    )


def test_a_broken_dgl_install_affects_nothing(folder, tmp_path):
    write_reddit(folder)
    Path(tmp_path, "dgl.py").write_text("raise FileNotFoundError('Cannot find DGL C++ graphbolt library')")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    assert subprocess.run([sys.executable, "-c", "import dgl"], env=environment, capture_output=True).returncode
    script = (
        "import sys; from infomlp import pipeline as p; p.preprocess(sys.argv[1], 's'); p.train('s', 'm', epochs=1)"
    )
    subprocess.run([sys.executable, "-c", script, folder], cwd=tmp_path, env=environment, check=True)
    with pytest.raises(InputError, match="Give a path, a DGL graph"):
        preprocess(object(), tmp_path / "t")
