import gzip
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from helpers import EDGES, NODES, QUICK, assert_close, by_id, write_tables

from infomlp.pipeline import predict, preprocess, train
from infomlp.pipeline.nodes.ids import IdIndex
from infomlp.storage import FeatureStore, InputError


def column(rows, name):
    return {node: row[name] for node, row in rows.items()}


AS_SAVED = {
    "semicolons": lambda t: t.replace(",", ";"),
    "tabs": lambda t: t.replace(",", "\t"),
    "spaces": lambda t: t.replace(",", " "),
    "spaces after commas": lambda t: t.replace(",", ", "),
    "windows": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "old mac": lambda t: t.replace("\n", "\r"),
    "quoted": lambda t: re.sub(r"[^,\n]+", r'"\g<0>"', t),
    "capitals": lambda t: t.partition("\n")[0].upper() + "\n" + t.partition("\n")[2],
    "empty rows": lambda t: t.replace("\nb", "\n\n  \nb") + "," * t.partition("\n")[0].count(",") + "\n\n",
    "a title": lambda t: "Export of 3 May\n\n" + t,
    "a title padded with commas": lambda t: "My graph" + "," * t.partition("\n")[0].count(",") + "\n" + t,
    "a hint for Excel": lambda t: "sep=;\n" + t.replace(",", ";"),
    "a separator at each end": lambda t: t.replace("\n", ",\n"),
    "lined up with spaces": lambda t: re.sub(r"[^,\n]+,?", lambda cell: cell[0].rstrip(",").rjust(8), t),
    "quotes after spaces": lambda t: re.sub(r",([^,\n]+)", r', "\1"', t),
    "a header as a comment": lambda t: "# " + t,
    "two files joined": lambda t: t.replace("\nb", "\n" + t.partition("\n")[0] + "\nb"),
    "a code fence": lambda t: f"```csv\n{t}```\n",
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_files_as_people_save_them_read_alike(load, form):
    clean = load()
    assert clean["b"] == {"split": "test", "label": "dog", "x": [45, 12.25], "x_aug": clean["b"]["x_aug"]}
    assert load(AS_SAVED[form](NODES), AS_SAVED[form](EDGES)) == clean


def test_decimal_commas_are_read_and_other_encodings_need_their_flag(load):
    german = NODES.replace(",", ";").replace(".", ",").replace("cat", "Kätzchen").encode("cp1252")
    with pytest.raises(InputError, match="--encoding"):
        load(german)
    assert load(german, encoding="cp1252") == load(german, encoding="cp1252", decimal=",")
    assert load(german, encoding="cp1252") == load(NODES.replace("cat", "Kätzchen"))


REFUSED = {
    "data row 2, column score: the number is infinite": NODES.replace("12.25", "inf"),
    "data row 3, column age: 'old' is not a number": NODES.replace("c,22", "c,old"),
    "thousands separators": 'id,f\na,"1,234"\nb,2\nc,3\nd,4\n',
    "row 5: 6 cells where the table has 5": NODES[:-1] + ",\n",
    "the id 'a' is in data rows 1 and 4": NODES.replace("d,22", "a,22"),
    "data row 4, column id: the id is missing": NODES.replace("d,22", ",22"),
    "'tset' is no split": NODES.replace("test", "tset"),
    "'Dog' and 'dog' differ only": NODES.replace("dog", "Dog", 1),
    "is 'NA' a class": NODES.replace("dog", "NA", 1),
    "row of totals": NODES + "Total,120,13.75,,\n",
    "--ignore user_id": NODES.replace("age", "user_id"),
    "two columns named age": NODES.replace("score", "age"),
    "--split-column part": NODES.replace("split", "part"),
    "is_test looks like a split": NODES.replace("age", "is_test"),
    "no column id or node_id": NODES.replace("id", "key", 1),
    "no rows below its header": "id,age\n",
    "is empty": "",
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_wrong_or_ambiguous_is_named(load, tmp_path, message):
    with pytest.raises(InputError, match=rf"nodes\.csv.*{message}"):
        load(REFUSED[message])
    assert not (tmp_path / "s").exists()


def test_each_refusal_has_a_way_through(load):
    assert load(NODES.replace("12.25", ""), fill_missing=-1)["b"]["x"] == [45, -1]
    assert load(NODES.replace("dog", "NA", 1), missing_label="NA")["b"]["label"] is None
    assert load(NODES.replace("dog", "NA", 1), keep="label")["b"]["label"] == "NA"
    assert load(NODES.replace("age", "user_id"), ignore="USER_ID")["b"]["x"] == [12.25]
    assert load(NODES.replace("age", "user_id"), keep="user_id")["b"]["x"] == [45, 12.25]


def test_nothing_is_guessed_from_the_first_rows(load):
    late = {"007": 2.7, "7": 0, "NA": 0, "1001.1": 0, "1001.10": 0}
    lines = [f"{n + 10},0" for n in range(60_000)] + [f"{node},{value}" for node, value in late.items()]
    rows = load("id,f\n" + "\n".join(lines), "src,dst\n007,1001.10\n")
    assert {node: rows[node]["x"][0] for node in late} == pytest.approx(late)
    assert (rows["1001.10"]["x_aug"][0], rows["1001.1"]["x_aug"][0], rows["7"]["x_aug"][0]) == pytest.approx(
        (1.35, 0, 0)
    )


def test_a_column_of_distinct_integers_looks_like_an_id(load):
    with pytest.raises(InputError, match="account looks like an id"):
        load("id,f,account\n" + "".join(f"n{n},{n % 7},{n * 7919 % 100_003}\n" for n in range(300)), "src,dst\nn0,n1\n")


def test_a_headerless_file_never_loses_its_first_edge(load):
    nodes = "id,f\n0,1\n1,2\n2,4\n"
    with pytest.raises(InputError, match="--no-header edges"):
        load(nodes, "0,1\n1,2\n")
    assert load(nodes, "# from a crawl\n0\t1\n1\t2\n", no_header="edges") == load(nodes, "src,dst\n0,1\n1,2\n")


def test_eight_thousand_columns(load):
    values = np.random.default_rng(0).integers(9, size=(4, 8000))
    lines = [
        ",".join(["id", *(f"w{n}" for n in range(8000))]),
        *(",".join([n, *map(str, v)]) for n, v in zip("abcd", values)),
    ]
    assert load("\n".join(lines))["c"]["x"] == values[2].tolist()


def test_unknown_ids_stop_the_run_with_a_count_examples_and_the_flag(load):
    with pytest.raises(
        InputError, match=r"edges\.csv: 2 edges .* data row 4\), such as 'y', 'x'.*--drop-unknown-edges"
    ):
        load(edges=EDGES + "a,x\ny,a\n")
    assert load(edges=EDGES + "a,x\ny,a\n", drop_unknown_edges=True) == load()


def test_other_forms_of_edges(load):
    expected = load()
    assert load(edges="a b d\nb: c\nc\n", adjacency_list=True) == expected
    assert (
        load(edges="p,q,other\n0.0,1.0,9\n1,2,9\n0,3,9\n", positions=True, source_column="p", target_column="q")
        == expected
    )
    assert load(edges="Source,Target,w\na,b,1\nb,c,1\na,d,1\nc,d,0\n", weight_column="w") == expected
    assert load(edges="src,dst,w\na,d,3\n", weight_column="w")["a"]["x_aug"][0] == pytest.approx((31 + 3 * 22) / 4)


def test_large_integer_ids_in_parquet_come_back_exactly(tmp_path):
    ids = [2**53 + 1, 2**53, 5, -(2**62)]
    columns = {
        "node_id": ids,
        "on": [True, False, True, False],
        "v": [[1.0, 2]] * 4,
        "label": [1, 2, 1, 2],
        "split": ["train", "train", "valid", "test"],
    }
    pq.write_table(pa.table(columns), tmp_path / "n.parquet")
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(f"src,dst\n{2**53 + 1},5\n".encode()))
    preprocess(out=tmp_path / "s", nodes=tmp_path / "n.parquet", edges=tmp_path / "e.csv.gz", scale="none")
    store = FeatureStore(tmp_path / "s")
    assert store.setting == "inductive"
    assert store.lookup(ids[:2])["x"].tolist() == [[1, 1, 2], [0, 1, 2]]
    assert dict(zip(store.ids.to_pylist(), store.column("degree").to_pylist())) == dict(zip(ids, [1, 0, 1, 0]))
    train(tmp_path / "s", tmp_path / "m", **QUICK)
    predict(tmp_path / "m", tmp_path / "n.parquet", tmp_path / "p.parquet")
    assert pq.read_table(tmp_path / "p.parquet")["node_id"].to_pylist() == ids


def test_each_kind_of_column_is_its_own_block(load, tmp_path):
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = ["Graph neural nets", "graph graph theory", "Deep nets", ""]
    cells = zip("abcd", ["TRUE", "false"] * 2, ["Rome", "Oslo", "Rome", "Bern"], texts, ["0 2", "1", "", "2 2"])
    nodes = "id,on,city,title,words,vector\n" + "".join(f'{",".join(row)},"[1, {n}]"\n' for n, row in enumerate(cells))
    x = np.array(
        [
            row["x"]
            for _, row in sorted(
                load(nodes, categorical="city", text="title", index_lists="words", scale="auto").items()
            )
        ]
    )
    blocks = FeatureStore(tmp_path / "s").manifest.transforms
    assert [(b["kind"], b["scale"]) for b in blocks] == [
        ("numbers", "standard"),
        ("categorical", "none"),
        ("tfidf", "l2"),
        ("indices", "l2"),
        ("vector", "standard"),
    ]
    assert x[:, :4].tolist() == [[1, 0, 0, 1], [-1, 0, 1, 0], [1, 0, 0, 1], [-1, 1, 0, 0]]
    assert_close(x[:, 4:9], TfidfVectorizer().fit_transform(texts).toarray())
    assert_close(x[:, 9:12], np.array([[0.5**0.5, 0, 0.5**0.5], [0, 1, 0], [0, 0, 0], [0, 0, 1]]))


def test_hidden_nodes_add_nothing_to_a_vocabulary(load, tmp_path):
    load(NODES.replace("31", "apple").replace("45", "secret").replace("22", "pear"), text="age", setting="inductive")
    assert FeatureStore(tmp_path / "s").manifest.transforms[1]["vocabulary"] == ["apple", "pear"]


def test_features_and_labels_in_their_own_files(load, tmp_path, caplog):
    expected, bare = load(), "id,split\na,train\nb,test\nc,val\nd,train\n"
    files = {
        "f.csv": "id,age,score\nd,22,3.5\nc,22,-2.5\nb,45,12.25\na,31,0.5\n",
        "y.csv": "id,kind\nb,dog\na,cat\nd,dog\nc,cat\n",
    }
    assert load(bare, files=files, features="f.csv", labels="y.csv") == expected
    matrix = np.array([expected[node]["x"] for node in "abcd"])
    np.save(tmp_path / "f.npy", matrix)
    sp.save_npz(tmp_path / "f.npz", sp.coo_matrix(matrix))
    for name in ("f.npy", "f.npz"):
        assert load(bare, features=name, labels="y.csv") == expected
        assert f"{name} is joined to the nodes by position" in caplog.text
    np.save(tmp_path / "f.npy", matrix[:3])
    with pytest.raises(InputError, match="3 rows for 4 nodes"):
        load(bare, features="f.npy")
    with pytest.raises(InputError, match="lacks 1 of the nodes, such as 'a'"):
        load(bare, files={"f.csv": files["f.csv"].removesuffix("a,31,0.5\n")}, features="f.csv")


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("label", ["x;y", "y", "", "x; x"], {"label_separator": ";"}),
        ("label", ['"[""x"", ""y""]"', "['y']", "", "['x']"], {}),
        ("x,y", ["1,1", "0,1", ",", "1,0"], {"label_column": "x..y"}),
    ],
)
def test_several_labels_for_a_node(load, header, cells, options):
    rows = load(f"id,f,{header}\n" + "".join(f"{node},1,{cell}\n" for node, cell in zip("abcd", cells)), **options)
    assert column(rows, "label") == {"a": ["x", "y"], "b": ["y"], "c": None, "d": ["x"]}
    assert rows["a"]["x"] == [1]


def numbered(count, extra=lambda n: ""):
    return "".join(f"n{n},{n % 5},{n % 2 if n % 10 else ''}{extra(n)}\n" for n in range(count))


def test_a_generated_split_holds_still_as_the_graph_grows(load):
    small, large = (
        column(load("id,f,label\n" + numbered(count), "src,dst\nn0,n1\n"), "split") for count in (1000, 3000)
    )
    assert small.items() <= large.items()
    shares = [list(large.values()).count(name) / 2700 for name in ("train", "valid", "test")]
    assert shares == pytest.approx([0.8, 0.1, 0.1], abs=0.025)
    assert large["n10"] is None


def test_splits_by_time_by_group_and_with_no_validation(load):
    edges = "src,dst\nn0,n1\n"
    rows = load("id,f,label,seen\n" + numbered(1000, lambda n: f",{3000 - n}-01-31"), edges, split_by_time="seen")
    assert [rows[f"n{n}"]["split"] for n in (1, 99, 101, 199, 201, 999)] == ["test"] * 2 + ["valid"] * 2 + ["train"] * 2
    assert rows["n1"]["x"] == [1]
    rows = load("id,f,label,firm\n" + numbered(1000, lambda n: f",g{n // 10}"), edges, split_by_group="firm")
    groups = [{rows[f"n{10 * group + n}"]["split"] for n in range(1, 10)} for group in range(100)]
    assert {len(group) for group in groups} == {1}
    assert set.union(*groups) == {"train", "valid", "test"}
    found = list(
        column(
            load("id,f,label,split\n" + numbered(1000, lambda n: ",test" if n < 200 else ",train"), edges), "split"
        ).values()
    )
    assert (found.count("test"), found.count("valid")) == (200, pytest.approx(120, abs=30))


def test_a_graph_with_no_labels_makes_a_store_that_cannot_train(load, tmp_path):
    assert set(column(load("id,f\na,1\nb,2\nc,3\nd,4\n"), "label").values()) == {None}
    with pytest.raises(InputError, match="no labelled training node"):
        train(tmp_path / "s", tmp_path / "m")


def test_a_folder_of_parts_gives_the_same_store_as_one_file(tmp_path):
    files = write_tables(tmp_path)
    for role, file in files.items():
        header, *lines = file.read_text().splitlines(keepends=True)
        (tmp_path / role).mkdir()
        (tmp_path / role / "_SUCCESS").touch()
        for part, chosen in enumerate(np.array_split(lines, 11)):
            (tmp_path / role / f"part-{part}.csv").write_text(header + "".join(chosen))
    preprocess(out=tmp_path / "one", **files)
    preprocess(out=tmp_path / "many", nodes=tmp_path / "nodes", edges=tmp_path / "edges/part-*.csv")
    assert FeatureStore(tmp_path / "one").ids == FeatureStore(tmp_path / "many").ids
    assert_close(by_id(tmp_path / "many", "x_aug"), by_id(tmp_path / "one", "x_aug"))


@pytest.mark.parametrize("seed", range(3))
def test_the_id_index_agrees_with_a_dict(seed):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("ab0é"), rng.integers(0, 9))) for _ in range(6000)]
    places = {word: place for place, word in enumerate(dict.fromkeys(words[:3000]))}
    assert IdIndex(pa.array(list(places))).find(pa.array(words)[5:]).tolist() == [
        places.get(word, -1) for word in words[5:]
    ]
