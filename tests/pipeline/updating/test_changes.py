"""What a change may look like, and what is refused."""

import shutil

import numpy as np
import pandas as pd
import pytest
from changing import edge_set, node_table
from helpers import arrays, assert_close, by_id, contents

from infomlp.pipeline import preprocess, prune, update
from infomlp.storage import FeatureStore, InputError

QUICK = {"k": 1, "max_k": 1, "neighbours": False}
NODES = pd.DataFrame(
    {"id": range(40), "age": np.arange(40) % 7 + 0.5, "city": ["Oslo", "Rome"] * 20, "label": ["a", "b"] * 20}
)
EDGES = pd.DataFrame({"src": range(39), "dst": range(1, 40)})


def new_node(name, **columns):
    return [{"id": name, "age": 2.5, "city": "Rome", **columns}]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    path = tmp_path_factory.mktemp("first") / "store"
    preprocess(out=path, nodes=NODES, edges=EDGES, categorical="city", **QUICK)
    return path


@pytest.fixture
def small(first, tmp_path):
    return shutil.copytree(first, tmp_path / "small")


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_whole_number_ids_stay_so_until_one_is_text(small, tmp_path):
    update(small, nodes=written(tmp_path, "a.csv", "ID;Age;City\n3.0;1,5;Oslo\n40.0;2,5;Rome\n"), edges=[("40", 3)])
    assert sorted(FeatureStore(small).ids.to_pylist()) == list(range(41))
    assert (3, 40) in edge_set(small)
    splits = node_table(small)["split"]
    update(small, nodes=new_node("007"), edges=[("007", 7)])
    assert ("007", "7") in edge_set(small)
    assert node_table(small)["split"][splits.index.astype(str)].equals(splits.set_axis(splits.index.astype(str)))


@pytest.mark.parametrize(
    "text", ["3\n4\n99\n", "id\n3\n4\n", "Gone this week\nnode_id,why\n3,left\n4,left\n", "who\n3\n4\n"]
)
def test_nodes_to_remove_may_be_a_list_or_a_table(small, tmp_path, text):
    result = update(small, remove_nodes=written(tmp_path, "gone.txt", text))
    assert (result["nodes"], result["change"]["edges_removed"]) == (38, 3)


def test_a_change_that_changes_nothing_makes_no_version(small, tmp_path):
    before = contents(small)
    empty = {"labels": written(tmp_path, "labels.csv", "id,label\n"), "remove_edges": written(tmp_path, "none.csv", "")}
    assert not update(small, nodes=NODES, edges=[(1, 0), (5, 5)], remove_nodes=[77], **empty)["is_changed"]
    assert not update(small, remove_edges=[(0, 9), (0, 77)], edges=[])["is_changed"]
    assert contents(small) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "Give --nodes, --edges"),
        ({"nodes": [{"id": 50, "age": 1.0}]}, "the node 50 has no column city. Only a stored node"),
        ({"nodes": [{"id": 50, "label": "a"}]}, "the node 50 has no column age"),
        ({"nodes": [{"age": 1.0, "city": "Oslo"}]}, "A change names its nodes by id"),
        ({"nodes": new_node(50) * 2}, "the id 50 is in data rows 1 and 2"),
        ({"nodes": new_node("5") + new_node("5.0")}, "both name the node 5"),
        ({"nodes": new_node(50, age="old")}, "data row 1, column age"),
        ({"nodes": new_node(5), "remove_nodes": [5]}, "is in --remove-nodes too"),
        ({"edges": [(1, 40)]}, "not in --nodes or the store.*'40'. Add the nodes, or give --drop-unknown-edges"),
        ({"edges": [(1, 5)], "remove_nodes": [5]}, "less --remove-nodes"),
        ({"edges": [(1, 5, 2.0)]}, r"An edge of this store is \(source, target\)"),
        ({"edges": EDGES.assign(w=1), "weight_column": "w"}, "a store whose edges have no weights"),
        ({"labels": {"id": [77], "label": ["a"]}}, "not among the nodes"),
        ({"labels": {"label": ["a"] * 40}, "by_position": True}, "a store's rows are shuffled"),
        ({"labels": {"id": [1], "label": ["unknown"]}}, "is 'unknown' a class"),
        ({"labels": {"id": [1], "label": ["a;b"]}}, "several labels"),
        ({"labels": {"id": [1], "label": [["a", "b"]]}}, "the store's have one each"),
        ({"labels": {"id": [1], "label": [2.5]}, "task": "regression"}, "--task differs"),
        ({"nodes": new_node(50), "categorical": "age"}, "--categorical does not apply to an update"),
        ({"nodes": new_node(5), "ignore": "Age"}, "that is a feature"),
        ({"remove_nodes": {"user": [77], "merged_into": [5]}}, "Name the ids with --id-column"),
        ({"remove_nodes": range(40)}, "has 0 nodes"),
    ],
)
def test_a_bad_change_is_named_and_leaves_nothing(small, change, message):
    before = contents(small)
    with pytest.raises(InputError, match=message):
        update(small, **change)
    assert contents(small) == before


def test_one_edge_with_no_header_is_not_taken_for_an_empty_file(tmp_path):
    nodes, edges = NODES.assign(id=[f"n{n}" for n in range(40)]), pd.DataFrame({"src": ["n0"], "dst": ["n1"]})
    preprocess(out=tmp_path / "s", nodes=nodes, edges=edges, categorical="city", **QUICK)
    with pytest.raises(InputError, match="Give --no-header edges"):
        update(tmp_path / "s", edges=written(tmp_path, "one.csv", "n2,n3\n"))


def test_only_a_file_with_a_label_column_changes_labels(small):
    files = [pd.DataFrame({"id": [0, 1, 2], "label": [None, "A", "c"]}), pd.DataFrame({"id": [3], "age": [9.0]})]
    result = update(small, nodes=files)
    assert node_table(small)["label"][:4].fillna("-").tolist() == ["-", "a", "c", "b"]
    assert (result["new_classes"], FeatureStore(small).classes) == (["c"], ["a", "b", "c"])
    counts = {name: count for name, count in result["change"].items() if count}
    assert counts == {"nodes_changed": 1, "labels_changed": 2, "labels_removed": 1}


def test_a_store_with_no_labels_takes_some_and_may_lose_every_edge(tmp_path):
    store = tmp_path / "s"
    preprocess(out=store, nodes=NODES.drop(columns="label"), edges=EDGES, categorical="city", k=1, max_k=1)
    result = update(store, labels=NODES[["id", "age"]], task="regression", remove_edges=EDGES)
    assert (result["task"], result["edges"], result["sets"]["neighbour_labels"]) == ("regression", 0, 4)
    assert_close(by_id(store, "x_aug"), by_id(store, "x"))


def test_a_removed_node_is_gone_from_the_disk_with_the_old_versions(tmp_path):
    from pyarrow.parquet import read_table

    def holders():
        tables = {file: read_table(file) for file in (tmp_path / "s").rglob("*.parquet")}
        return [
            file
            for file, table in tables.items()
            if "node_id" in table.schema.names and 3 in table["node_id"].to_pylist()
        ]

    preprocess(out=tmp_path / "s", nodes=NODES, edges=EDGES, categorical="city", k=1, max_k=1)
    update(tmp_path / "s", remove_nodes=[3])
    assert holders() and all("_retired" in file.parts for file in holders())
    prune(tmp_path / "s")
    assert holders() == []


def test_the_flags_of_the_first_run_are_remembered(tmp_path):
    nodes = "".join(f"u{node}|{node % 5}.5|x|{'ab'[node % 2] if node % 9 else 'é'}\n" for node in range(40))
    (tmp_path / "nodes").write_bytes(f"user|age|note|topic\n{nodes}".encode("cp1252"))
    (tmp_path / "more").write_bytes("user|age|note|topic\nuß|1.5|y|é\n".encode("cp1252"))
    (tmp_path / "edges").write_text("u1|u2|2\nu2|u3|1\n")
    (tmp_path / "links").write_bytes("uß|u2|3\nu2|u1|0.5\nu2|u3|0\nu2|nobody|1\n".encode("cp1252"))
    flags = {"id_column": "user", "label_column": "topic", "missing_label": "é", "ignore": "note", "encoding": "cp1252"}
    flags |= {"no_header": "edges", "weight_column": 2, "drop_unknown_edges": True}
    preprocess(out=tmp_path / "s", nodes=tmp_path / "nodes", edges=tmp_path / "edges", **flags, **QUICK)
    result = update(tmp_path / "s", nodes=tmp_path / "more", edges=tmp_path / "links")
    assert edge_set(tmp_path / "s") == {("u1", "u2"): [0.5], ("u2", "uß"): [3]}
    assert (result["change"]["labels_added"], result["classes"]) == (0, 2)


def test_edges_by_position_are_not_taken_for_ids(tmp_path):
    preprocess(out=tmp_path / "s", nodes=NODES[::-1], edges=EDGES, positions=True, categorical="city", **QUICK)
    with pytest.raises(InputError, match="give --edges-by-id"):
        update(tmp_path / "s", edges=[(0, 5)])
    update(tmp_path / "s", edges=[(0, 5)], edges_by_id=True)
    assert (0, 5) in edge_set(tmp_path / "s")


def test_kinds_of_node_keep_their_columns(tmp_path):
    users, items = NODES.drop(columns="city"), pd.DataFrame({"id": [100, 101], "genre": ["jazz", "folk"]})
    preprocess(out=tmp_path / "s", nodes=[users, items], edges=EDGES, categorical="genre", **QUICK)
    first = shutil.copytree(tmp_path / "s", tmp_path / "first")
    more = pd.DataFrame({"id": [101, 102], "genre": ["jazz", "folk"]})
    update(tmp_path / "s", nodes=[more, pd.DataFrame({"id": [4], "label": ["b"]})], edges=[(102, 4)])
    merged = [users.assign(label=users["label"].mask(users["id"] == 4, "b")), pd.concat([items[:1], more])]
    preprocess(out=tmp_path / "like", like=first, nodes=merged, edges=[*EDGES.to_numpy().tolist(), (102, 4)])
    assert_close(by_id(tmp_path / "s", "x_aug"), by_id(tmp_path / "like", "x_aug"))
    with pytest.raises(InputError, match="the stored node 4 is of another"):
        update(tmp_path / "s", nodes=[{"id": 4, "genre": "jazz"}])


def test_features_with_a_file_of_their_own(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(42, 3))

    def table(ids):
        return pd.DataFrame({"id": ids, "vector": list(vectors[ids])})

    store, nodes = tmp_path / "s", pd.concat([NODES, pd.DataFrame(new_node(40))])
    preprocess(out=store, nodes=NODES, edges=EDGES, features=table(list(range(40))), categorical="city", **QUICK)
    first = shutil.copytree(store, tmp_path / "first")
    with pytest.raises(InputError, match="the node 40 has no column vector"):
        update(store, nodes=new_node(40))
    vectors[7] = vectors[41]
    assert update(store, nodes=new_node(40), features=table([40, 7]))["change"]["nodes_changed"] == 1
    preprocess(out=tmp_path / "like", like=first, nodes=nodes, edges=EDGES, features=table(list(range(41))))
    assert_close(by_id(store, "x_aug"), by_id(tmp_path / "like", "x_aug"))


def test_a_store_of_arrays_takes_tables_arrays_and_a_whole_graph(tmp_path):
    graph = arrays()
    is_old = (graph["edges"] < 590).all(axis=0)
    old = {name: values[:, is_old] if name == "edges" else values[:590] for name, values in graph.items()}
    preprocess(old, store := tmp_path / "s", **QUICK)
    first = shutil.copytree(store, tmp_path / "first")
    split = np.select([graph["train"], graph["valid"]], ["train", "valid"], "test")
    nodes = pd.DataFrame({"id": range(600), "label": graph["labels"], "split": split})
    np.save(tmp_path / "new.npy", graph["features"][590:595])
    update(store, nodes=nodes[590:595], features=tmp_path / "new.npy")
    update(store, nodes=nodes[595:].assign(x=list(graph["features"][595:])), edges=graph["edges"][:, ~is_old].T)
    preprocess(graph, tmp_path / "like", like=first)
    assert node_table(store)["split"].tolist() == node_table(tmp_path / "like")["split"].tolist() == split.tolist()
    assert_close(by_id(store, "x_aug"), by_id(tmp_path / "like", "x_aug"))
    with pytest.raises(InputError, match="has 19 features a row, and the store takes 20"):
        preprocess({**graph, "features": graph["features"][:, 1:]}, tmp_path / "narrow", like=first)
