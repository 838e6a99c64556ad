"""A large file is read by many tasks, and gives the graph or the error that it gives when it is read whole."""

import json
import pickle
from functools import partialmethod

import numpy as np
import pandas as pd
import pytest
from frames import FLAGS, FORMS, random_graph, stored, written

from infomlp.pipeline.options import Preprocessing, Resources, Tables
from infomlp.pipeline.runtime.runner import Runner
from infomlp.pipeline.sources.columns import graph
from infomlp.pipeline.sources.tables import json_files, text, text_file, typed
from infomlp.pipeline.sources.tables.opening import open_tables
from infomlp.storage import InputError
from infomlp.storage.sparse_rows import dense

CUT_FORMS = ["csv", "all quoted", "tsv", "bars", "european", "title and blank rows", "spark csv", "json lines"]


class Remote(Runner):
    """Its tasks share nothing with the driver or with each other, as on a cluster."""

    def __init__(self):
        super().__init__(Resources())
        self.titles = []

    def map(self, title, calls, needs=None):
        self.titles.append(title)
        return [pickle.loads(pickle.dumps(call))() for call in calls]


@pytest.fixture
def cut(monkeypatch):
    def into(section_bytes, block_bytes=700):
        monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
        monkeypatch.setattr(json_files, "BLOCK_BYTES", block_bytes)
        monkeypatch.setattr(text_file, "SECTION_BYTES", section_bytes)
        monkeypatch.setattr(typed, "SECTION_BYTES", section_bytes)

    return into


def outcome(nodes, edges, **options):
    """The graph as plain values and its numbers of parts, or else the error."""
    try:
        source = graph.read(Tables(nodes=nodes, edges=edges, **options), Preprocessing(), Remote())
        features, edges = pickle.loads(pickle.dumps(source.features)), pickle.loads(pickle.dumps(source.edges))
        rows = [
            (nodes, np.hstack([*map(dense, values)])) for part in features for nodes, values in part.read(source.index)
        ]
        ends = [[own for own in chunk if own is not None] for part in edges for chunk in part.read(source.index)]
    except InputError as error:
        return str(error), None
    found = {
        "ids": source.ids.to_pylist(),
        "labels": (source.labels.classes, source.labels.values.to_pylist(), source.split.tolist()),
        "blocks": source.blocks,
        "nodes": np.concatenate([nodes for nodes, _ in rows]).tolist(),
        "values": np.nan_to_num(np.vstack([values for _, values in rows]), nan=-7).tolist(),
        "edges": np.hstack(ends).tolist(),
    }
    return found, (len(features), len(edges))


@pytest.fixture
def both_ways(cut):
    def read(nodes, edges, **options):
        cut(1 << 30)
        whole, _ = outcome(nodes, edges, **options)
        cut(1000)
        found, parts = outcome(nodes, edges, **options)
        assert found == whole
        return found, parts

    return read


@pytest.fixture
def csv_files(tmp_path):
    def write(nodes, edges="src,dst\n0,1\n"):
        (tmp_path / "n.csv").write_bytes(nodes.encode(errors="surrogateescape"))
        (tmp_path / "e.csv").write_text(edges)
        return tmp_path / "n.csv", tmp_path / "e.csv"

    return write


@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS))[:14])
def test_every_form_gives_the_same_graph(tmp_path, both_ways, monkeypatch, seed, form):
    monkeypatch.setattr(pd.DataFrame, "to_parquet", partialmethod(pd.DataFrame.to_parquet, row_group_size=17))
    nodes, edges = random_graph(seed)
    found, parts = both_ways(written(form, nodes, tmp_path / "n"), written(form, edges, tmp_path / "e"), **FLAGS)
    assert found["ids"] == nodes["id"].tolist()
    assert min(parts) > 1 if form in CUT_FORMS or "parquet" in form else parts == (1, 1)


def test_the_store_is_that_of_the_data_frames(tmp_path, cut):
    nodes, edges = random_graph(0)
    clean_rows, clean_values = stored(tmp_path / "clean", nodes, edges, **FLAGS)
    cut(1000)
    files = written("csv", nodes, tmp_path / "n"), written("json lines", edges, tmp_path / "e")
    rows, values = stored(tmp_path / "s", *files, **FLAGS)
    assert rows == clean_rows
    assert values == pytest.approx(clean_values, abs=1e-5)


def test_an_index_that_parquet_holds_as_a_range(tmp_path, both_ways):
    frame = pd.DataFrame({"f": np.sin(range(900))}, pd.RangeIndex(10, 1810, 2, name="id"))
    frame.to_parquet(tmp_path / "n.parquet", row_group_size=100)
    found, parts = both_ways(tmp_path / "n.parquet", {"src": [10], "dst": [12]})
    assert (found["ids"], parts[0] > 1) == (list(frame.index), True)


@pytest.mark.parametrize("seed", range(6))
def test_cells_of_many_lines_that_look_like_rows(tmp_path, cut, seed):
    """A wrong guess at a row's start is put right."""
    rng = np.random.default_rng(seed)
    pieces = ["7,x\n", "7,x\r\n", '"', '""', ",", "\n", 'a,"b"\n', "word " * 30]
    cells = ["".join(rng.choice(pieces, rng.integers(30))) + "." for _ in range(20)]
    frame = pd.DataFrame({"id": [f"n{row}" for row in range(20)], "about": cells})
    frame.to_csv(tmp_path / "n.csv", index=False, lineterminator=["\n", "\r\n"][seed % 2])
    cut(*[(200, 200), (900, 300), (1000, 1000)][seed % 3])
    (table,) = open_tables([tmp_path / "n.csv"], "nodes", Tables(quoting="double"), Remote())
    sections = table.sections()
    assert len(sections) > 1
    assert [cell for own in sections for chunk in own.chunks(["about"]) for cell in chunk["about"].to_pylist()] == cells


def test_usual_cells_of_many_lines_need_no_second_guess(tmp_path, cut):
    lines = 'A line of prose, with a "word".\n' * 4
    pd.DataFrame({"id": range(999), "about": lines, "f": 1}).to_csv(tmp_path / "n.csv", index=False)
    cut(10_000, 10_000)
    runner = Remote()
    (table,) = open_tables([tmp_path / "n.csv"], "nodes", Tables(), runner)
    assert len(table.sections()) > 10
    assert runner.titles == ["Finding the rows"]


NODE_FAULTS = [
    (b"x1,2,3,4,5,6,7,8,9", "cells where"),
    (b",1,1,2020-01-01,north,cat,train,red", "the id is missing"),
    (b"x1,abc,1,2020-01-01,north,cat,train,red", "is not a number"),
    (b'x1,"1,5",1,2020-01-01,north,cat,train,red', "--decimal"),
    (b"x1,1,1,2020-13-01,north,cat,train,red", "is no date"),
    (b'x1,1,1,2020-01-01,north,cat,train,"red', "a quote opens a cell"),
    (b"x1,1,1,2020-01-01,K\xf6ln,cat,train,red", "is not utf-8"),
    (b"x1,1,1,2020-01-01,north,cat,later,red", "later"),
]


@pytest.mark.parametrize(("line", "message"), NODE_FAULTS)
def test_a_bad_node_is_named_by_its_row_in_the_file(tmp_path, both_ways, line, message):
    nodes, edges = random_graph(len(line), line_breaks=False)
    file = written("title and blank rows", nodes, tmp_path / "n")
    lines = file.read_bytes().split(b"\n")
    lines.insert(20, b",,,,,,,")
    lines.insert(100, line)
    file.write_bytes(b"\n".join(lines))
    error, _ = both_ways(file, edges, **FLAGS)
    assert message in error
    assert "utf-8" in error or "csv, row 101:" in error or "data row 97," in error


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("line", ["x,1,2,3", 'x,"open,1', 'x,"two\nlines"'])
def test_a_malformed_row_is_named_by_its_line_as_an_editor_counts(csv_files, both_ways, ending, line):
    above = "id,about,f\n" + "".join(f'{row},"One line,\nand another.",1\n\n' for row in range(200))
    text = f"{above}{line}\n200,Last,1\n".replace("\n", ending)
    error, _ = both_ways(*csv_files(text), text="about")
    assert "n.csv, row 602:" in error


@pytest.mark.parametrize(
    ("faults", "options", "message"),
    [
        ({500: "5,x,1", 900: "y,5,1"}, {}, "2 edges name nodes that are not in --nodes (the first is in data row 501)"),
        ({500: "5,,1"}, {}, "data row 501, column dst: the id is missing"),
        ({900: "5,6,-1"}, {}, "data row 901, column w: the weight is -1"),
        ({500: "5,x,-1"}, {"drop_unknown_edges": True}, None),
        ({500: "5,50,1"}, {"drop_unknown_edges": True}, "count from 0 and the other from 1"),
        ({500: "5,50,1", 900: "0,1,1"}, {"drop_unknown_edges": True}, None),
        ({500: "5,50,1", 900: "x,1,1"}, {"drop_unknown_edges": True}, None),
    ],
)
def test_bad_edges_are_judged_by_the_whole_file(csv_files, both_ways, faults, options, message):
    nodes = "id,f\n" + "".join(f"{node},{node % 3}\n" for node in range(50))
    edges = "src,dst,w\n" + "".join(faults.get(row, f"{1 + row % 49},7,1") + "\n" for row in range(1000))
    found, parts = both_ways(*csv_files(nodes, edges), weight_column="w", **options)
    assert message in found if message else parts[1] > 1


@pytest.mark.parametrize(
    ("usual", "odd", "last"),
    [
        ("1.234", {0: "1.234,5"}, 1234),
        ("1.234", {0: "1,5", 400: "0.5"}, "data row 401"),
        ("7", {300: "1,234.5", 599: "1,234"}, 1234),
        ("7", {300: "1 000", 599: "1,234.5"}, "data row 600"),
        ("[1.234 7]", {0: "[1,5 7]"}, 1234),
        ("01/02/1970", {0: "31/01/1970"}, 31),
        ("01/02/1970", {0: "01/31/1970"}, 1),
        ("1970-01-01", {300: "31/01/1970", 599: "01/02/1970"}, "data row"),
        ("", {0: "1970-01-01", 300: "31/01/1970", 599: "01/02/1970"}, 31),
        ("", {0: "1970-01-01", 300: "31/01/1970", 599: "01/31/1970"}, "data row 600"),
    ],
)
def test_the_first_rows_decide_how_numbers_and_dates_are_read(csv_files, both_ways, usual, odd, last):
    nodes = "id;f\n" + "".join(f"{row};{odd.get(row, usual)}\n" for row in range(600))
    found, _ = both_ways(*csv_files(nodes))
    assert last in found if isinstance(last, str) else found["values"][-1][0] == last


def test_lines_of_text_and_of_neighbours(csv_files, both_ways, caplog):
    nodes = "".join(f"{node} word{node % 9} text\n" + "# note\n" * (node % 100 == 0) for node in range(300))
    edges = "".join(f"{node} {node // 2} {node // 3}\n" for node in range(300))
    _, parts = both_ways(*csv_files(nodes, edges), text_lines=True, adjacency_list=True)
    assert min(parts) > 1
    assert caplog.text.count("skipped 3 line(s)") == 2


@pytest.mark.parametrize(
    ("line", "is_cut"),
    [
        ('{"id": 900, "f": 0.5, "late": 3, "v": [1.5, 2]}', True),
        ('{"id": 900, "f": null, "v": null}', True),
        ('{"id": 900,\n "f": 1}', True),
        ('{"id": "x", "f": 1}', False),
        ('{"id": 123456789012345678901, "f": 1}', False),
        ('{"id": 900, "f": true}', False),
        ('{"id": 900, "f": 1, "f": 2}', None),
        ('{"id": 900, "f": 1', None),
        ("[900, 1]", None),
        ("null", None),
    ],
)
def test_json_lines_are_streamed_only_where_that_changes_nothing(tmp_path, both_ways, line, is_cut):
    lines = [json.dumps({"id": row, "f": row % 7, "day": "2020-01-31", "v": [row % 2, 3]}) for row in range(100)]
    lines.insert(77, line)
    (tmp_path / "n.jsonl").write_text("\n".join(lines))
    _, parts = both_ways(tmp_path / "n.jsonl", {"src": [0], "dst": [1]})
    assert (parts and parts[0] > 1) == is_cut
