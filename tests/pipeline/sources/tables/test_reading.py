"""Every row and column is used, reported or refused; rows meet by id; and labels mean what the user meant."""

import decimal
import gzip
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from helpers import EDGES, NODES, arrays, by_id, cli

from infomlp.pipeline import preprocess
from infomlp.pipeline.preprocessing import stages
from infomlp.storage import FeatureStore, InputError, ResourceError

BARE = "id,age,score,split\na,31,0.5,train\nb,45,12.25,test\nc,22,-2.5,val\nd,22,3.5,train\n"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1,234", "2", "-0,25"], [1.5, 1.234, 2, -0.25]),
        (["1.234,5", "1.234", "2", "1 000"], [1234.5, 1234, 2, 1000]),
        (["1,234.5", "1,234", "2", "1'000"], [1234.5, 1234, 2, 1000]),
        (["1.234", "2.500", "2", "t"], [1.234, 2.5, 2, 1]),
    ],
)
def test_the_decimal_mark_is_the_one_that_the_cells_show(load, cells, values):
    rows = load("id;f\n" + "".join(f"{node};{cell}\n" for node, cell in zip("abcd", cells)))
    assert [rows[node]["x"][0] for node in "abcd"] == pytest.approx(values)


@pytest.mark.parametrize("cells", [["1,234", "2", "3", "4"], ["1,5", "2.5", "3", "4"]])
def test_numbers_that_read_two_ways_stop_the_run(load, cells):
    with pytest.raises(InputError, match="--decimal"):
        load("id;f\n" + "".join(f"{node};{cell}\n" for node, cell in zip("abcd", cells)))


@pytest.mark.parametrize(
    "cell", ["[0,5 3,25]", "0.5|3.25", "{0.5,3.25}", "[np.float64(0.5), np.float64(3.25)]", "tensor([0.5, 3.25])"]
)
def test_lists_as_tools_print_them(load, cell):
    assert load("id;v\n" + "".join(f"{node};{cell}\n" for node in "abcd"))["a"]["x"] == [0.5, 3.25]


def test_ids_that_start_like_comments_are_rows_and_comments_are_counted(load, caplog):
    nodes, expected = NODES.replace("a,", "#a,", 1), load()["b"]
    assert load(nodes, "# a crawl\n#a,b\nb,c\n#a,d\n", no_header="edges")["b"] == expected
    assert "edges.csv: skipped 1 line(s)" in caplog.text
    assert load(nodes, "#a b d\n# two\n# comments\nb c\n", adjacency_list=True)["b"] == expected
    assert "edges.csv: skipped 2 line(s)" in caplog.text


def test_a_cell_that_spells_a_column_name_is_no_header(load):
    rows = load(BARE, files={"y.csv": "who,language\na,en\nb,id\nc,en\nd,id\n"}, labels="y.csv")
    assert [rows[node]["label"] for node in "abcd"] == ["en", "id", "en", "id"]


def test_other_names_for_the_ends_and_ids_that_became_floats(load):
    expected = load("id,f\n1,1\n2,2\n100000,4\n", "src,dst\n1,2\n2,100000\n")
    for edges in ("from,to\n1,2.0\n2.0,1e+05\n", "caller,callee\n1,2\n2,100000\n"):
        assert load("id,f\n1,1\n2,2\n100000,4\n", edges) == expected
    with pytest.raises(InputError, match="starts with the id a, not a column name"):
        load(edges="a,b\nb,c\n")


def test_dropping_edges_is_not_advised_or_done_where_ids_are_only_spelt_otherwise(load):
    with pytest.raises(InputError, match="The nodes have 'a'"):
        load(edges=EDGES.replace("a,", "A,"))
    with pytest.raises(InputError, match="none of the 1 edges"):
        load(edges="src,dst\nA,B\n", drop_unknown_edges=True)
    with pytest.raises(InputError, match="count from 0 and the other from 1"):
        load("id,f\n0,1\n1,2\n2,3\n", "src,dst\n1,2\n2,3\n", drop_unknown_edges=True)
    with pytest.raises(InputError, match="Matrix Market"):
        load(edges="%%MatrixMarket matrix coordinate pattern general\n4 4 1\n1 2\n", no_header="edges")


def test_rows_that_edges_name_by_position_need_no_ids(load):
    rows = load("0.5,7\n1.5,8\n", "0,1\n", no_header="nodes,edges", positions=True)
    assert (rows[0]["x"], rows[1]["x"]) == ([0.5, 7], [1.5, 8])


def test_repeated_flags_take_every_file_and_labels_may_be_in_some(tmp_path):
    files = {
        "a.csv": "id,f\nx,1\ny,2\n",
        "b.csv": "id,f,label\nz,3,cat\n",
        "c.csv": "src,dst\nx,y\n",
        "d.csv": "to,from\ny,z\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    cli(
        *["preprocess", "--nodes", "a.csv", "--nodes", "b.csv", "--edges", "c.csv", "--edges", "d.csv", "--out", "s"],
        cwd=tmp_path,
    )
    store = FeatureStore(tmp_path / "s")
    assert (len(store), store.manifest.edges, store.lookup(["x", "z"])["label"].tolist()) == (3, 2, [-1, 0])


@pytest.mark.parametrize("log", ["_delta_log/0.json", "_temporary/0/part", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("given", ["t", "t/*.csv"])
def test_a_folder_whose_files_are_not_the_table_is_refused(tmp_path, log, given):
    (tmp_path / "t" / log).parent.mkdir(parents=True)
    (tmp_path / "t" / log).write_text("{}")
    (tmp_path / "t" / "part.csv").write_text(NODES)
    with pytest.raises(InputError, match=log.partition("/")[0]):
        preprocess(out=tmp_path / "s", nodes=tmp_path / given, edges=[{"src": "a", "dst": "b"}])


def test_tensors_spark_vectors_and_decimal_ids(tmp_path):
    values = np.array([[0, 2.5, 0], [1, 2, 3]])
    spark = [
        {"type": 0, "size": 3, "indices": [1], "values": [2.5]},
        {"type": 1, "size": None, "indices": None, "values": [1.0, 2, 3]},
    ]
    ids = pa.array([decimal.Decimal(7), decimal.Decimal(9)], pa.decimal128(38, 0))
    table = pa.table({"id": ids, "a": pa.FixedShapeTensorArray.from_numpy_ndarray(values), "b": spark})
    pq.write_table(table, tmp_path / "n.parquet")
    preprocess(out=tmp_path / "s", nodes=tmp_path / "n.parquet", edges={"src": [7.0], "dst": [9.0]}, scale="none")
    assert FeatureStore(tmp_path / "s").lookup([7, 9])["x"].tolist() == np.hstack([values, values]).tolist()


def test_a_long_line_is_read_and_what_is_past_a_limit_is_refused(load, tmp_path):
    assert len(load("id,about\na,ab\nb," + "ab cd " * 1_700_000 + "\nc,ab\nd,ab\n", text="about")) == 4
    with pytest.raises(InputError, match="over 200,000 columns"):
        load("id," + "f," * 250_000 + "\n")
    (tmp_path / "line.csv.gz").write_bytes(gzip.compress(b"a" * (1 << 24)) * 1000)
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"id,f\n") + gzip.compress(b"n1,1\n" * 1_000_000) * 1000)
    options = {"out": tmp_path / "t", "edges": tmp_path / "edges.csv", "memory": "400MiB"}
    with pytest.raises(InputError, match="a line of over 16 MB"):
        preprocess(nodes=tmp_path / "line.csv.gz", **options)
    with pytest.raises(ResourceError, match="Raise --memory"):
        preprocess(nodes=tmp_path / "rows.csv.gz", **options)


def test_weights_of_objects_are_used_or_reported(tmp_path, caplog, pyg_imports):
    from torch_geometric.data import Data
    from torch_geometric.transforms import ToSparseTensor

    graph = arrays()
    x, edges = torch.tensor(graph["features"]), torch.tensor(graph["edges"]).long()
    weights = torch.rand(edges.shape[1]) + 0.5
    preprocess({"features": x, "edges": edges, "weights": weights}, tmp_path / "expected", k=1, max_k=1)
    for given, options in [
        (Data(x=x, edge_index=edges, weight=weights), {}),
        (Data(x=x, edge_index=edges, edge_attr=weights[:, None]), {"weight_column": "edge_attr"}),
        (ToSparseTensor()(Data(x=x, edge_index=edges, edge_weight=weights)), {}),
    ]:
        preprocess(given, tmp_path / "s", k=1, max_k=1, overwrite=True, **options)
        assert np.array_equal(by_id(tmp_path / "s", "x_aug"), by_id(tmp_path / "expected", "x_aug"))
    preprocess(Data(x=x, edge_index=edges, edge_attr=weights), tmp_path / "s", k=1, max_k=1, overwrite=True)
    assert "edge_attr is not used" in caplog.text


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ("user_id,label\nd,dog\nb,dog\nc,cat\na,cat\n", {}),
        (",kind,who\n0,dog,d\n1,dog,b\n2,cat,c\n3,cat,a\n", {"label_column": "kind"}),
        ("d dog\nb dog\nc cat\na cat\n", {"no_header": "labels"}),
        ("id,who,label\n1,d,dog\n2,b,dog\n3,c,cat\n4,a,cat\n", {"id_column": "who"}),
        ('{"d": "dog", "b": "dog", "c": "cat", "a": "cat"}', {}),
        ("label\ncat\ndog\ncat\ndog\n", {"by_position": True}),
        ("cat\ndog\ncat\ndog\n", {"no_header": "labels"}),
    ],
)
def test_labels_meet_the_nodes_by_id_whatever_its_name(load, labels, options):
    assert load(BARE, files={"y.txt": labels}, labels="y.txt", **options) == load()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("label\ncat\ndog\ncat\ndog\n", {}, "--by-position"),
        ("D dog\nB dog\nC cat\nA cat\n", {"no_header": "labels", "label_column": "1"}, "--by-position"),
        ("buyer,seller,label\na,b,x\nb,c,y\nc,d,x\nd,a,y\n", {}, "buyer and seller each hold"),
        ("a,cat\nb,dog\nc,cat\nd,dog\n", {}, "starts with the id a"),
    ],
)
def test_a_join_that_is_in_doubt_stops_the_run(load, labels, options, message):
    with pytest.raises(InputError, match=message):
        load(BARE, files={"y.txt": labels}, labels="y.txt", **options)


def test_node2vec_output_meets_the_nodes_by_id(load):
    vectors = "4 2\nd 22 3.5\nb 45 12.25\na 31 0.5\nc 22 -2.5\n"
    nodes = "id,label,split\na,cat,train\nb,dog,test\nc,cat,val\nd,dog,train\n"
    assert load(nodes, files={"f.emb": vectors}, features="f.emb") == load()


def test_a_file_that_is_replaced_during_the_run_is_caught(load, tmp_path, monkeypatch):
    header, *lines = NODES.splitlines(keepends=True)
    (tmp_path / "next.csv").write_text("".join([header, *lines[::-1]]))
    row_order = stages.row_order
    monkeypatch.setattr(
        stages,
        "row_order",
        lambda *given: (os.replace(tmp_path / "next.csv", tmp_path / "nodes.csv"), row_order(*given))[1],
    )
    with pytest.raises(InputError, match=r"nodes\.csv changed while it was being read"):
        load()
    assert not (tmp_path / "s").exists()


def labelled(labels):
    rows = (f'{name},{n % 7},"{labels[n % len(labels)]}"\n' for n, name in enumerate([*"abcd", *range(200)]))
    return "id,f,label\n" + "".join(rows)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        *((["a", "b", marker], f"is '{marker}' a class") for marker in ("unknown", "None", "Unlabeled", "<NA>")),
        *(([0, 1, marker], f"is '{int(marker)}' a class") for marker in (-100, -1.0, 255)),
        ([0.25, 0.5, 1], "0.25 is a number"),
        ([f"Shop {n}" for n in range(204)], "204 different labels for 204 nodes"),
        (range(18, 58), "look like names or amounts"),
        (["a", "b", "a;b"], "--label-separator ';'"),
    ],
)
def test_what_is_probably_no_class_is_questioned(load, labels, message):
    with pytest.raises(InputError, match=message):
        load(labelled(labels))
    assert len({row["label"] for row in load(labelled(labels), keep="label").values()}) == len(labels)


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["a", "b", "UNKNOWN", "-1.0"], {"missing_label": "unknown,-1"}, ["a", "b", None, None]),
        ([-2, -1, 0, 1], {}, [-2, -1, 0, 1]),
        (["[1, 0, 0]", "[0, 0, 1]", "[0, 1, 0]", ""], {}, [0, 2, 1, None]),
        (['[""it\'s""]', "['a', 'b']", "[null]", "[]"], {}, [["it's"], ["a", "b"], None, []]),
    ],
)
def test_labels_that_are_read_as_meant(load, labels, options, expected):
    rows = load(labelled(labels), **options)
    assert [rows[node]["label"] for node in "abcd"] == expected


def test_labels_in_arrays_are_questioned_too(tmp_path):
    graph = arrays()
    plain = {"features": graph["features"], "edges": graph["edges"]}

    def classes(labels, **options):
        preprocess({**plain, "labels": labels}, tmp_path, max_k=1, overwrite=True, **options)
        return FeatureStore(tmp_path).classes, FeatureStore(tmp_path).labels.multilabel

    assert classes(np.eye(3)[graph["labels"]]) == ([0, 1, 2], False)
    for labels in (graph["labels"] - 1, np.array(["a", "b", "unknown"])[graph["labels"]]):
        with pytest.raises(InputError, match="a class"):
            classes(labels)
    assert classes(graph["labels"] - 1, keep="label")[0] == [-1, 0, 1]
    assert classes(graph["labels"] - 1, missing_label=-1)[0] == [0, 1]
    assert classes(np.array(["a", "b", "unknown"])[graph["labels"]], missing_label="unknown")[0] == ["a", "b"]
