"""A request gets what `predict` writes for the same nodes as files, and a bad one an error that names its field."""

import json
import random

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import QUICK, ROOT, arrays
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from infomlp.pipeline import load_model, predict, preprocess, train
from infomlp.pipeline.serving.openapi import describe_api
from infomlp.pipeline.serving.predictor import Predictor
from infomlp.pipeline.serving.request import Request, RequestError
from infomlp.storage import FeatureStore, InputError

FROZEN = ROOT / "tests/storage"
TINY = {**QUICK, "epochs": 1}
ODD_VALUES = [
    *(None, True, "", " ", "x", "1,5", "NA", "7.0", "2024-02-30", "1/2/2024", "[1, 2]", "\0", "é" * 300),
    *(0, -1, 2.5, 1e39, 1e300, -3e38, 10**30, 10**400, 2**63, float("nan"), float("inf")),
    *([], [None], [1], [[1]], ["a"], [1, "2", None], [10**400] * 3, [3e38] * 3, [{}], {}, {"a": 1}),
    {"type": 0, "size": 10**12, "indices": [], "values": []},
]


def records(frame):
    return json.loads(frame.to_json(orient="records", double_precision=15))


def written(model, given, folder, **options):
    predict(model, given, folder / "out.parquet", overwrite=True, **options)
    return pq.read_table(folder / "out.parquet").to_pylist()


def assert_same(found, expected):
    assert [one["node_id"] for one in found] == [one["node_id"] for one in expected]
    for ours, theirs in zip(found, expected):
        assert ours.keys() - {"probabilities"} == {key for key in theirs if not key.startswith("p_")}
        is_number = "confidence" not in theirs
        assert ours["prediction"] == (pytest.approx(theirs["prediction"], 1e-4) if is_number else theirs["prediction"])
        assert ours.get("confidence", 0) == pytest.approx(theirs.get("confidence", 0), abs=1e-5)
        for name, chance in ours.get("probabilities", {}).items():
            assert chance == pytest.approx(theirs[f"p_{name}"], abs=1e-5)


def every_kind_of_column(count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(count) + 1000 * seed,
            "age": np.where(rng.random(count) < 0.2, np.nan, rng.integers(18, 80, count)),
            "member": rng.random(count) < 0.5,
            "city": rng.choice(["Oslo", "Lima", "Köln", None], count),
            "about": rng.choice(["red wine", "green tea", "東京 tea", None], count),
            "joined": [f"2023-{month:02}-15" for month in rng.integers(1, 13, count)],
            "taste": rng.normal(size=(count, 3)).tolist(),
            "tags": [rng.choice(9, size, replace=False).tolist() for size in rng.integers(1, 4, count)],
            "label": rng.choice(["a;b", "b", "c", "a;c"], count),
        }
    )


def typed_edges(sources, targets, count):
    rng = np.random.default_rng(0)
    ends = {"src": rng.choice(sources, count), "dst": rng.choice(targets, count)}
    return pd.DataFrame(ends | {"weight": rng.uniform(0.5, 2, count), "kind": rng.choice(["buys", "sells"], count)})


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """Multi-label, with numbers as ids, and directed edges that have weights and types."""
    folder = tmp_path_factory.mktemp("rich")
    nodes = every_kind_of_column(200, seed=0)
    columns = {"categorical": "city", "text": "about", "index_lists": "tags", "label_separator": ";"}
    edges = {"edges": typed_edges(nodes["id"], nodes["id"], 900), "weight_column": "weight", "type_column": "kind"}
    preprocess(out=folder / "store", nodes=nodes, k=1, max_k=1, directed=True, **columns, **edges)
    train(folder / "store", folder / "model", **TINY)
    return Predictor(folder / "model", folder / "store")


@pytest.fixture
def request_for_rich():
    nodes = records(every_kind_of_column(2, seed=1))
    return {"nodes": nodes, "edges": [[1000, 5, 1.0, "buys"], [1001, 1000, 2, "sells"]]}


@pytest.mark.parametrize("memory", [None, "1KiB"])
def test_new_nodes_with_edges_get_what_predict_writes(rich, tmp_path, memory):
    new = every_kind_of_column(30, seed=1)
    new.loc[0, "id"] = 7  # a stored node, with new features
    edges = typed_edges(new["id"][:25], [*range(40), *new["id"][:25]], 120)
    new.to_parquet(tmp_path / "new.parquet")
    edges.to_csv(tmp_path / "edges.csv", index=False)
    options = {"edges": tmp_path / "edges.csv", "store": rich.store, "probabilities": True}
    expected = written(rich.model, tmp_path / "new.parquet", tmp_path, **options)
    nodes = [dict(reversed(node.items()), note=[{}]) if place % 3 else node for place, node in enumerate(records(new))]
    request = {"nodes": nodes, "edges": edges.values.tolist(), "probabilities": True}
    assert_same(Predictor(rich.model, rich.store, memory=memory).predict(request)["predictions"], expected)


def test_one_node_gets_the_same_answer_alone_and_however_it_is_spelt(rich, request_for_rich):
    node = request_for_rich["nodes"][0] | {"age": 31, "city": "Köln", "member": True, "taste": [1, 2, 3]}
    edges = [[1000, 5, 1.5, "buys"], [9, 1000, 1, "sells"]]
    other = request_for_rich["nodes"][1]
    (expected, _) = rich.predict({"nodes": [node, other], "edges": edges, "probabilities": True})["predictions"]
    respelt = node | {"id": 1000.0, "age": "31", "city": " ko\u0308ln", "member": "yes", "taste": "[1, 2, 3]"}
    spellings = [
        (node, edges),
        (
            {key.upper(): value for key, value in respelt.items()},
            [["1000", 5.0, "1.5", "BUYS"], ["9.0", 1000, 1, "sells"]],
        ),
    ]
    for own, own_edges in spellings:
        (found,) = rich.predict({"nodes": [own], "edges": own_edges, "probabilities": True})["predictions"]
        assert found["node_id"] == 1000
        assert found["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-5)


def test_requests_that_are_answered_together_do_not_see_each_other(rich, request_for_rich):
    first, second = request_for_rich["nodes"]
    bodies = [
        request_for_rich,
        {"nodes": [second | {"id": 1000}, {"id": 3}], "edges": [[1000, 8, 1, "buys"]], "probabilities": True},
        {"nodes": [first], "edges": [[1000, 1001, 1, "buys"]]},  # only the first request has that node
        {"nodes": [first | {"id": 5}], "edges": [[5, 9, 1, "sells"]]},  # and it has an edge to the stored 5
        {"nodes": [first, second], "edges": [[1001, 1000, 1, "buys"], [5, 1001, 3, "buys"]]},
        {"nodes": [first], "edges": [[5, 9, 1, "buys"]]},
        {"nodes": [{"id": 5}], "edges": [[6, 9, 1, "buys"]]},
    ]
    answers = rich.answer_together([*map(Request.of, bodies)])
    assert [answer is None for answer in answers] == [False, False, True, False, False, False, False]
    assert [len(answer.get("notes", [])) for answer in answers[4:]] == [0, 1, 0]
    for body, answer in zip(bodies, answers):
        for found, alone in (
            zip(answer["predictions"], rich.predict(body)["predictions"], strict=True) if answer else ()
        ):
            assert (found["node_id"], found["prediction"]) == (alone["node_id"], alone["prediction"])
            assert found["confidence"] == pytest.approx(alone["confidence"], abs=1e-5)
            assert found.get("probabilities", {}) == pytest.approx(alone.get("probabilities", {}), abs=1e-5)


def test_stored_and_new_nodes_are_answered_in_the_order_given(rich, request_for_rich, tmp_path):
    stored = {row["node_id"]: row for row in written(rich.model, rich.store.root.path, tmp_path)}
    first, second = request_for_rich["nodes"]
    new = rich.predict(request_for_rich)["predictions"]
    answer = rich.predict(request_for_rich | {"nodes": [{"id": 150}, first, {"id": 5}, second, {"id": 150}]})
    assert_same(answer["predictions"], [stored[150], new[0], stored[5], new[1], stored[150]])
    assert "answered from the store" in answer["notes"][-1]


@pytest.mark.parametrize("name", ["version_1_tables", "version_2", "version_2_numbers"])
def test_frozen_models_answer_as_they_did(name, tmp_path):
    folder = FROZEN / name
    nodes = records(pd.read_csv(folder / "nodes.csv", dtype={"region": str}))
    expected = pd.read_csv(folder / "predictions.csv").to_dict("records")
    assert_same(Predictor(folder / "model").predict({"nodes": nodes})["predictions"], expected)
    stored = written(folder / "model", folder / "store", tmp_path)[::-7]
    request = {"nodes": [{"id": row["node_id"]} for row in stored]}
    assert_same(Predictor(folder / "model", folder / "store").predict(request)["predictions"], stored)


def test_features_with_no_names_come_as_a_list_or_as_keys_in_order(model):
    features = arrays()["features"][:3].astype(float)
    expected = load_model(model).predict_proba(features).max(axis=1)
    predictor = Predictor(model)
    by_key = [{f"f{place}": value for place, value in enumerate(row)} for row in features.tolist()]
    for nodes in ([{"features": row} for row in features.tolist()], by_key):
        found = predictor.predict({"nodes": nodes})["predictions"]
        assert [one["node_id"] for one in found] == [0, 1, 2]
        assert [one["confidence"] for one in found] == pytest.approx(expected, abs=1e-5)
    with pytest.raises(RequestError, match=r"nodes\[1\]: .* out of order"):
        predictor.predict({"nodes": [by_key[0], dict(sorted(by_key[1].items()))]})
    with pytest.raises(RequestError, match="edges: only a hybrid model"):
        predictor.predict({"nodes": [by_key[0] | {"id": 1}], "edges": [[1, 2]]})
    with pytest.raises(RequestError, match=r"nodes\[0\].id: the server has no store"):
        predictor.predict({"nodes": [{"id": 1}]})


@pytest.mark.parametrize("method", ["sign", "gpcanet"])
def test_a_model_of_diffused_features_answers_for_stored_nodes_alone(shared_store, tmp_path, method):
    train(shared_store, tmp_path / "model", method=method, **TINY)
    expected = written(tmp_path / "model", shared_store, tmp_path)[::-50]
    predictor = Predictor(tmp_path / "model", shared_store)
    assert_same(predictor.predict({"nodes": [{"id": row["node_id"]} for row in expected]})["predictions"], expected)
    with pytest.raises(RequestError, match="only for stored nodes"):
        predictor.predict({"nodes": [{"features": [0] * 20}]})
    with pytest.raises(InputError, match="Give --store"):
        Predictor(tmp_path / "model")


def test_kinds_of_node_share_a_request(tmp_path):
    users = every_kind_of_column(90, seed=0)[["id", "age", "label"]].rename(columns={"id": "key"})
    items = pd.DataFrame({"key": range(100, 110)})
    edges = typed_edges(users["key"], items["key"], 200)[["src", "dst"]]
    store, model = tmp_path / "store", tmp_path / "model"
    preprocess(out=store, nodes=[users, items], edges=edges, id_column="key", label_separator=";", k=1, max_k=1)
    train(store, model, **TINY)
    new = [pd.DataFrame({"key": [500], "age": [40]}), pd.DataFrame({"key": [501]})]
    pairs = [[500, 501], [500, 100]]
    predictor = Predictor(model, store)
    found = predictor.predict({"nodes": [{"id": 500, "age": 40}, {"key": 501}], "edges": pairs})
    assert_same(found["predictions"], written(model, new, tmp_path, edges=pairs, store=store))
    assert "Not used: agee" in predictor.predict({"nodes": [{"id": 500, "agee": 40}]})["notes"][0]
    assert {"NewNode1", "NewNode2"} < describe_api(predictor, "1", False, "")["components"]["schemas"].keys()


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"age": "old"}, "nodes[1].age", "'old' is not a number"),
        ({"age": float("inf")}, "nodes[1].age", "infinite"),
        ({"age": [1]}, "nodes[1].age", "single value"),
        ({"city": ["Oslo"]}, "nodes[1].city", "single value"),
        ({"about": {"a": 1}}, "nodes[1].about", "object"),
        ({"joined": "2024-13-01"}, "nodes[1].joined", "no date"),
        ({"taste": [1, 2]}, "nodes[1].taste", "2 numbers where 3"),
        ({"tags": [-1]}, "nodes[1].tags", "no index"),
        ({"age": ...}, "nodes[1].age", "needs it"),
        ({"id": ...}, "nodes[1].id", "missing"),
        ({"id": None}, "nodes[1].id", "null"),
        ({"id": 1.5}, "nodes[1].id", "no exact id"),
        ({"id": "1000"}, "nodes[1].id", "nodes[0] has the id"),
        ({"nodes": [{"id": 5}, {"id": "nobody"}]}, "nodes[1].id", "not in the store"),
        ({"nodes": []}, "nodes", "none"),
        ({"nodes": [5]}, "nodes[0]", "an object"),
        ({"nodes": [{"id": 5}] * 10_001}, "nodes", "limit of 10,000"),
        ({"nodes": [{"id": 5, str(key): 0} for key in range(101)]}, "nodes", "limit of 100"),
        ({"edges": [[1000, 5, 1, "buys"], [1000, 999, 1, "buys"]]}, "edges[1][1]", "'999' is not in"),
        ({"edges": [[1000, 5]]}, "edges[0]", "[source, target, weight, type]"),
        ({"edges": [[1000, 5, -1, "buys"]]}, "edges[0][2]", "0 or more"),
        ({"edges": [[1000, 5, None, "buys"]]}, "edges[0][2]", "missing"),
        ({"edges": [[True, 5, 1, "buys"]]}, "edges[0][0]", "whole number"),
        ({"edges": "/etc/passwd"}, "edges", "a list"),
        ({"edges": [[]] * 100_001}, "edges", "limit of 100,000"),
        ({"store": "elsewhere"}, "store", "no such field"),
    ],
)
def test_an_error_names_the_field(rich, request_for_rich, change, field, words):
    if change.keys() & {"nodes", "edges", "store"}:
        request_for_rich |= change
    else:
        node = request_for_rich["nodes"][1] | change
        request_for_rich["nodes"][1] = {key: value for key, value in node.items() if value is not ...}
    with pytest.raises(RequestError) as caught:
        rich.predict(request_for_rich)
    assert caught.value.field == field
    assert words in str(caught.value)
    assert "--" not in str(caught.value)


@pytest.mark.filterwarnings("error")
def test_any_value_anywhere_is_answered_in_finite_numbers_or_refused(rich, request_for_rich):
    rng = random.Random(0)
    answered = 0
    for _ in range(1000):
        request = json.loads(json.dumps(request_for_rich))
        for _ in range(rng.randint(1, 3)):
            holder = rng.choice([*request["nodes"], *request["edges"]])
            holder[rng.choice(list(holder) if isinstance(holder, dict) else range(4))] = rng.choice(ODD_VALUES)
        try:
            json.dumps(rich.predict(request), allow_nan=False)
            answered += 1
        except RequestError as error:
            assert error.field.startswith(("nodes", "edges"))
    assert 100 < answered < 900


def test_odd_input_is_noted_and_not_logged(rich, request_for_rich, caplog):
    request_for_rich["nodes"][0]["city"] = "Atlantis"
    request_for_rich["edges"][0][3] = "steals"
    notes = rich.predict(request_for_rich)["notes"]
    assert ["column city" in notes[0], "'steals'" in notes[1]] == [True, True]
    assert not caplog.records


def test_the_openapi_description_fits_real_requests_and_answers(rich, request_for_rich):
    api = describe_api(rich, "1", has_token=True, root_path="")
    validate(api)
    assert set(api["components"]["schemas"]["NewNode"]["properties"]) == request_for_rich["nodes"][0].keys() - {"label"}

    def fits(name, value):
        return Draft202012Validator(api | {"$ref": f"#/components/schemas/{name}"}).is_valid(value)

    for request in (rich.example(), request_for_rich, {"nodes": [{"id": 5}], "probabilities": True}):
        assert fits("Request", request)
        assert fits("Answer", rich.predict(request))
    assert not fits("Request", {"nodes": [{"id": 5, "age": 3}]})


def test_many_python_calls_stop_reading_the_store(rich, request_for_rich, monkeypatch):
    monkeypatch.setattr("infomlp.pipeline.models.hybrid.HOLD_AFTER", 2)
    store = FeatureStore(rich.store.root)
    given = {"data": request_for_rich["nodes"], "edges": request_for_rich["edges"], "store": store}
    expected = rich.model.predict_proba(**given)
    rich.model.predict_proba(**given)
    monkeypatch.delattr(FeatureStore, "read")
    assert np.array_equal(rich.model.predict_proba(**given), expected)
