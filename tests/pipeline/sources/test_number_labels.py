import numpy as np
import pandas as pd
import pytest
import torch
from helpers import arrays

from infomlp.jobs import text
from infomlp.pipeline import add, info, preprocess
from infomlp.storage import FeatureStore, InputError
from infomlp.storage.labels import Labels

EDGES = pd.DataFrame({"src": [0, 1], "dst": [1, 2]})
EXPECTED = [1234.5, -2, np.nan, 0, 7e6]
GRAPH = {"features": np.arange(10.0).reshape(5, 2), "edges": np.array([[0, 1], [1, 2]])}


def labels_of(store, label_set=None):
    data = FeatureStore(store, label_set).to_numpy()
    return data["label"][np.argsort(data["node_id"])]


def from_cells(folder, cells, task="regression", **options):
    rows = "".join(f"{node};{node % 2};{cell}\n" for node, cell in enumerate(cells.split("|")))
    (folder / "nodes.csv").write_text("id;size;label\n" + rows)
    preprocess(out=folder / "s", nodes=folder / "nodes.csv", edges=EDGES, task=task, max_k=1, **options)
    return labels_of(folder / "s")


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ("1234.5|-2||0|7e6", {}),
        ("1,234.50| \u22122 |NA|0.0|7,000,000", {}),
        ("1.234,5|-2|#N/A|0|7.000.000", {}),
        ("1234.5|-2|Unknown|0|7000000", {"missing_label": "unknown"}),
        ("1234,5|-2|-999,00|0|7000000", {"missing_label": "-999", "decimal": ","}),
    ],
)
def test_numbers_as_people_write_them_give_the_same_labels(tmp_path, cells, options):
    np.testing.assert_array_equal(from_cells(tmp_path, cells, **options), EXPECTED)


@pytest.mark.parametrize(
    ("cells", "options", "words"),
    [
        ("1|2|high|4|5", {}, "row 3, column label: 'high' is not a number.*--missing-label"),
        ("1|2|3|inf|5", {}, "row 4, column label: the number is infinite"),
        ("1.5|2|-1|4|5", {}, "--missing-label=-1 .* --keep label"),
        ("1.5|-2|-999|4|5", {}, "--missing-label=-999"),
        ("1.5|2|9999|4|5", {}, "--missing-label=9999"),
        ("1|2|3|4|5", {"label_column": "size..label"}, "one number a node, not 2"),
        ("1|2|3|4|5", {"label_separator": ","}, "does not apply to regression"),
        ("1.5|2|3|4|5", {"task": "classification"}, "--task regression"),
    ],
)
def test_doubtful_labels_are_refused_with_their_remedy(tmp_path, cells, options, words):
    with pytest.raises(InputError, match=words):
        from_cells(tmp_path, cells, **options)


def test_a_usual_marker_may_be_a_true_value(tmp_path):
    assert from_cells(tmp_path, "1.5|2|-1|4|5", keep="label")[2] == -1
    assert from_cells(tmp_path, "1|-0.5|-1|0|0.5", overwrite=True)[2] == -1


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (torch.tensor(EXPECTED)[:, None], {}),
        ([1234.5, -2, None, 0, 7e6], {}),
        (pd.Series(EXPECTED, dtype="Float64"), {}),
        (np.array(["1234.5", "-2", "?", "0", "7e6"]), {"missing_label": "?"}),
        (np.array([1234.5, -2, 0.1, 0, 7e6], np.float32), {"missing_label": "0.1"}),
    ],
)
def test_objects_give_the_same_labels(tmp_path, labels, options):
    summary = preprocess(GRAPH | {"labels": labels}, tmp_path, task="regression", max_k=1, **options)
    np.testing.assert_array_equal(labels_of(tmp_path), EXPECTED)
    assert summary["task"] == "regression" and "a number to predict" in text.store(summary)
    batch = next(iter(FeatureStore(tmp_path).dataset(split=None)))
    assert batch["label"].dtype == batch["x"].dtype


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (np.ones((5, 2)), "not 2"),
        (list("abcde"), "not all numbers"),
        ([1, 2, np.inf, 4, 5], "row 2"),
        (None, "no labels"),
    ],
)
def test_objects_that_are_no_numbers_are_refused(tmp_path, labels, words):
    with pytest.raises(InputError, match=words):
        preprocess(GRAPH | {"labels": labels}, tmp_path, task="regression")


@pytest.mark.parametrize("copy", [np.log, np.negative, lambda price: 0.9 * price])
def test_the_target_in_other_units_is_no_feature(tmp_path, copy):
    price, size = np.random.default_rng(0).lognormal(size=(2, 60))
    nodes = pd.DataFrame({"id": range(60), "size": size + price, "other": copy(price), "label": price})
    with pytest.raises(InputError, match="other is a copy of the labels"):
        preprocess(out=tmp_path, nodes=nodes, edges=EDGES, task="regression")
    assert (
        preprocess(out=tmp_path, nodes=nodes, edges=EDGES, task="regression", ignore="other", max_k=1)["features"] == 1
    )


def test_numbers_are_added_beside_classes(store):
    values = np.random.default_rng(0).standard_normal(600)
    table = pd.DataFrame({"id": range(600), "price": values}).sample(frac=1, random_state=0)
    assert add(store, "labels", name="price", labels=table, task="regression")["task"] == "regression"
    np.testing.assert_array_equal(labels_of(store, "price"), values)
    assert info(store)["task"] == "classification"
    with pytest.raises(InputError, match="--task does not apply"):
        add(store, "labels", seed=1, task="regression")


def test_the_probe_finds_the_depth_that_a_number_needs(tmp_path):
    graph = arrays()
    summary = preprocess(graph | {"labels": graph["labels"] * 10.5}, tmp_path / "numbers", task="regression", max_k=3)
    assert summary["probe"] == preprocess(graph, tmp_path / "classes", max_k=3)["probe"]
    assert add(tmp_path / "numbers", "hops", k=1)["chosen_by"] == "validation"


@pytest.mark.parametrize(("values", "sizes"), [(range(8), [2] * 4), ([0] * 7 + [9], [7, 1]), ([0] + [9] * 7, [1, 7])])
def test_ranges_are_even_and_part_what_differs(values, sizes):
    rows = np.arange(8)
    counts = Labels.of_numbers(np.array(values, float)).in_ranges(4, rows).counts(rows)
    assert counts[counts > 0].tolist() == sizes
