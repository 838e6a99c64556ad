"""Training a hybrid model: what it gains, what it must never see, and how it is resumed, refitted and tuned."""

import json

import numpy as np
import pytest
from helpers import QUICK, arrays, weights

from infomlp.jobs import text
from infomlp.pipeline import compare, evaluate, export, load_model, preprocess, report, train, tune
from infomlp.pipeline.neighbours.arriving import Neighbourhoods
from infomlp.pipeline.neighbours.input_store import stored_rows
from infomlp.pipeline.training.loop import Trainer
from infomlp.pipeline.training.thinning import Thinner
from infomlp.storage import FeatureStore
from infomlp.storage.errors import InputError

LEARNS = {**QUICK, "epochs": 10, "batch_size": 64}


def store_of(graph, path, **options):
    preprocess(graph, path, k=1, max_k=1, **options)
    return path


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    return store_of(arrays(), tmp_path_factory.mktemp("linked") / "store")


@pytest.fixture(scope="module")
def hybrid(linked, tmp_path_factory):
    return train(linked, tmp_path_factory.mktemp("hybrid") / "model", **LEARNS)


def test_with_no_edge_it_is_distill_and_other_methods_say_what_they_miss(tmp_path, linked, hybrid):
    plain = train(linked, tmp_path / "plain", method="distill", **LEARNS)
    assert hybrid["without_edges"] == {"valid": plain["valid"], "test": plain["test"]}
    assert weights(tmp_path / "plain").items() < weights(hybrid["model"]).items()
    assert 1 - hybrid["test"] < (1 - plain["test"]) / 2
    assert f"A vote of neighbours would score {hybrid['vote']:.4f}" in text.training(hybrid)
    assert f"Without their edges, the model scores {plain['test']:.4f}" in text.training(hybrid)
    assert "train with --method hybrid" in text.training(train(linked, tmp_path / "weak", method="infomlp", **LEARNS))
    for name, model in [("plain.onnx", plain["model"]), ("hybrid.onnx", hybrid["model"])]:
        export(model, tmp_path / name)
    assert (tmp_path / "plain.onnx").read_bytes() == (tmp_path / "hybrid.onnx").read_bytes()


def test_worthless_edges_cost_little_and_bring_no_advice(tmp_path):
    graph = arrays()
    graph["features"] = graph["features"] + 1.5 * np.eye(20, dtype=np.float32)[graph["labels"]]
    graph["edges"] = np.random.default_rng(0).integers(0, 600, (2, 3000))
    store = store_of(graph, tmp_path / "store")
    result = train(store, tmp_path / "hybrid", **LEARNS)
    assert result["test"] > result["without_edges"]["test"] - 0.04
    assert train(store, tmp_path / "plain", method="mlp", **LEARNS)["notes"] == []


def test_a_store_without_the_sets_is_told_how_to_get_them(shared_store, tmp_path):
    with pytest.raises(InputError, match=r"infomlp add .* neighbours"):
        train(shared_store, tmp_path / "model", method="hybrid")
    with pytest.raises(InputError, match="--edge-dropout does not apply to infomlp"):
        train(shared_store, tmp_path / "model", edge_dropout=0.1)


@pytest.mark.parametrize("setting", ["transductive", "inductive"])
def test_test_labels_change_no_weight_and_validation_labels_no_loss(tmp_path, setting):
    graph = arrays()
    models = {}
    for name, changed in [("same", False), ("test", graph["test"]), ("valid", graph["valid"])]:
        labels = np.where(changed, (graph["labels"] + 1) % 3, graph["labels"])
        store = store_of({**graph, "labels": labels}, tmp_path / name, setting=setting)
        models[name] = train(store, tmp_path / f"{name}.model", **QUICK)["model"]
    assert weights(models["test"]) == weights(models["same"])
    records = {name: load_model(model).description["edges"] for name, model in models.items()}
    assert records["test"]["mixture"] == records["same"]["mixture"]

    def losses(name):
        return [[epoch["loss"] for epoch in one["history"]] for one in records[name]["networks"].values()]

    assert losses("valid") == losses("same")


def test_random_labels_cannot_be_learnt_even_on_the_training_nodes(tmp_path):
    """A label that came back to its node would be easy to find. Four units a group are too few to learn by heart."""
    generator = np.random.default_rng(0)
    nodes = 4000
    graph = {
        "features": generator.normal(size=(nodes, 2)).astype(np.float32),
        "edges": generator.integers(0, nodes, (2, nodes)),
        "labels": generator.integers(0, 3, nodes),
    }
    store = store_of(graph, tmp_path / "store", setting="transductive")
    result = train(store, tmp_path / "model", **{**LEARNS, "batch_size": 256}, edge_dropout=0)
    assert result["test"] < 0.41
    for network in load_model(result["model"]).description["edges"]["networks"].values():
        assert min(epoch["loss"] for epoch in network["history"]) > np.log(3) - 0.03


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_thinned_node_does_not_hear_its_own_label(tmp_path, dtype):
    graph = arrays()
    graph["weights"] = np.random.default_rng(0).uniform(0.1, 5, graph["edges"].shape[1]).astype(np.float32)
    node = next(node for node in graph["edges"][0] if graph["train"][node])
    drawn = []
    for shift in (0, 1):
        labels = np.where(np.arange(600) == node, (graph["labels"] + shift) % 3, graph["labels"])
        store = FeatureStore(store_of({**graph, "labels": labels}, tmp_path / f"{shift}", directed=True, dtype=dtype))
        neighbourhoods = Neighbourhoods(store, everything=False)
        rows = store.labelled_rows("train")
        whole = stored_rows(neighbourhoods, np.arange(0), rows)
        drawn.append(Thinner(neighbourhoods, rows, whole, np.random.default_rng(0)).draw().labels)
    changes = np.abs(drawn[0] - drawn[1]).max(axis=1)
    assert changes[store.ids.take(rows).to_pylist().index(node)] < 10 * np.finfo(dtype).eps
    assert changes.max() > 0.1


@pytest.mark.parametrize("stop_in", ["smooth", "deep"])
def test_it_resumes_in_any_network_with_the_same_weights(tmp_path, linked, hybrid, monkeypatch, stop_in):
    run_epoch = Trainer.train_epoch
    ran = []

    def stop_once(trainer, epoch):
        ran.append((trainer.settings.companion, epoch))
        if ran[-1] == (stop_in, 3) and ran.count(ran[-1]) == 1:
            raise KeyboardInterrupt
        return run_epoch(trainer, epoch)

    monkeypatch.setattr(Trainer, "train_epoch", stop_once)
    with pytest.raises(KeyboardInterrupt):
        train(linked, tmp_path / "model", checkpoint_seconds=0, **LEARNS)
    train(linked, tmp_path / "model", checkpoint_seconds=0, **LEARNS)
    assert len(ran) == len(set(ran)) + 1
    assert weights(tmp_path / "model") == weights(hybrid["model"])


def test_it_streams_rows_that_do_not_fit(tmp_path, small_shards, monkeypatch, hybrid):
    monkeypatch.setattr("infomlp.pipeline.training.session.stream_budget", lambda *_: 40_000)
    result = train(store_of(arrays(), tmp_path / "store"), tmp_path / "model", **LEARNS)
    assert result["test"] > hybrid["test"] - 0.05


@pytest.mark.parametrize("method", ["hybrid", "mlp"])
def test_refit_keeps_the_scores_and_learns_from_every_label(tmp_path, linked, method):
    first = train(linked, tmp_path / "first", method=method, **LEARNS)
    again = train(linked, tmp_path / "again", method=method, refit=True, **LEARNS)
    assert (again["valid"], again["test"], again["refitted_on"]) == (first["valid"], first["test"], 600)
    assert evaluate(again["model"], linked, split="all")["seen"] == 600
    assert (
        evaluate(again["model"], linked, split="all")["score"] > evaluate(first["model"], linked, split="all")["score"]
    )
    with pytest.raises(InputError, match="With --refit"):
        evaluate(again["model"], linked)
    with pytest.raises(InputError, match="without --refit"):
        report(linked, tmp_path / "report.html", [again["model"]])


def test_compare_includes_it_and_tune_searches_its_networks_with_edges(tmp_path, linked, hybrid, monkeypatch):
    compared = compare(linked, seeds=1, **LEARNS)["methods"]
    assert compared["hybrid"]["scores"] == [hybrid["test"]]
    assert compared["hybrid"]["needs_graph"]

    fitted = []
    fit = Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda self, *rest: fitted.append(self.settings.companion) or fit(self, *rest))
    tuned = tune(linked, tmp_path / "tuned.json", trials=3, **QUICK)
    assert (fitted.count(""), fitted.count("deep")) == (3, 7)  # the graph-free network, once for each seed
    assert len({trial["edge_dropout"] for trial in tuned["trials"]}) > 1
    assert json.loads((tmp_path / "tuned.json").read_text())["method"] == "hybrid"
    config = tmp_path / "other.json"
    config.write_text(json.dumps({**tuned["config"], "edge_dropout": 0.123}))
    changed = weights(train(linked, tmp_path / "model", config=config, **LEARNS)["model"])
    differing = {name.partition(".")[0] for name, values in weights(hybrid["model"]).items() if changed[name] != values}
    assert differing == {"shallow", "deep"}


def test_the_report_weighs_it_with_edges_and_without(tmp_path, linked, hybrid):
    verdict = report(linked, tmp_path / "report.html", [hybrid["model"]])["verdict"]
    assert "--edges" in verdict.splitlines()[0]
    assert "A graph-free model falls short" in verdict


@pytest.mark.gpu
def test_it_trains_on_a_gpu(tmp_path, linked, hybrid):
    result = train(linked, tmp_path / "model", **{**LEARNS, "device": "cuda"}, refit=True)
    assert result["device"].startswith("cuda")
    assert result["test"] > hybrid["test"] - 0.05


def test_tune_takes_the_lowest_error_of_a_regression(tmp_path):
    graph = arrays()
    store = store_of(
        {**graph, "labels": 10.0 * graph["labels"] + graph["features"][:, 0]}, tmp_path / "s", task="regression"
    )
    tuned = tune(store, tmp_path / "tuned.json", trials=3, metric="rmse", **QUICK)
    assert 0 < tuned["valid"] <= tuned["default_valid"]
    assert len({trial["valid"] for trial in tuned["trials"]}) == 3
