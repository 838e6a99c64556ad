"""Numbers as targets, through every method and command."""

import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import ROOT, arrays, assert_close, dense_operator, real
from scipy.stats import spearmanr
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from infomlp.jobs import text
from infomlp.pipeline import add, compare, evaluate, export, info, load_model, predict, preprocess, report, train
from infomlp.pipeline.models.number_metrics import number_scores
from infomlp.pipeline.nodes.targets import TargetScale
from infomlp.pipeline.results import VOTE
from infomlp.pipeline.training.calibrating_numbers import fit_shift
from infomlp.pipeline.training.methods import method_names
from infomlp.storage import FeatureStore, InputError

GRAPH = arrays()
FEATURES, TRAIN, TEST = GRAPH["features"], GRAPH["train"], GRAPH["test"]
# Partly a node's own features and partly its neighbours', so that every method has something to find.
SIGNAL = (FEATURES + 2 * dense_operator(600, GRAPH["edges"]) @ FEATURES)[:, :5].sum(1)
SIGNAL = (SIGNAL - SIGNAL.mean()) / SIGNAL.std()
NOISE = np.random.default_rng(0).standard_normal(600)
TARGETS = {"plain": -3e9 + 40 * (SIGNAL + 0.2 * NOISE), "heavy": np.round(500 * np.exp(1.5 * SIGNAL + 0.5 * NOISE))}
ORACLES = {"r2": r2_score, "rmse": root_mean_squared_error, "mae": mean_absolute_error}
FAST = {"epochs": 25, "hidden": 16, "learning_rate": 0.02, "device": "cpu", "precision": "float32"}


def stored(folder, values, **options):
    preprocess(GRAPH | {"labels": values}, folder / "s", task="regression", max_k=1, setting="transductive", **options)
    return folder / "s"


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    found = {kind: stored(tmp_path_factory.mktemp(kind), values) for kind, values in TARGETS.items()}
    add(found["plain"], "gpca", components=20, alpha=1)
    return found


def predicted(model, given, folder, name="p.parquet"):
    predict(model, given, folder / name, overwrite=True)
    table = pd.read_csv(folder / name) if name.endswith("csv") else pd.read_parquet(folder / name)
    assert list(table) == ["node_id", "prediction"]
    return table.sort_values("node_id")["prediction"].to_numpy()


@pytest.mark.parametrize("seed", range(3))
def test_the_scores_agree_with_scikit_learn_and_scipy(seed):
    truth, answers = np.random.default_rng(seed).integers(9, size=(2, 50)) + 1e9
    expected = {name: oracle(truth, answers) for name, oracle in ORACLES.items()}
    assert number_scores(truth, answers) == pytest.approx(expected | {"rank_correlation": spearmanr(truth, answers)[0]})
    assert number_scores(truth[:1], answers[:1])["r2"] is None


@pytest.mark.parametrize("method", method_names())
def test_every_method_learns_a_number_and_predicts_in_its_units(stores, tmp_path, method):
    result = train(stores["plain"], tmp_path / "m", method=method, **FAST | ({"hidden": 0} if method == "sgc" else {}))
    answers = predicted(tmp_path / "m", stores["plain"], tmp_path)
    truth = TARGETS["plain"][TEST]
    assert (result["metric"], result["log_scale"]) == ("r2", False)
    assert result["test"] == pytest.approx(r2_score(truth, answers[TEST]), abs=1e-5)
    assert result["baseline"] == pytest.approx(r2_score(truth, np.full(len(truth), TARGETS["plain"][TRAIN].mean())))
    assert result["test"] > 0.5


@pytest.mark.parametrize(("kind", "metric"), [("plain", "rmse"), ("heavy", "r2"), ("heavy", "mae")])
def test_every_way_to_predict_and_to_score_agrees(stores, tmp_path, kind, metric):
    truth = TARGETS[kind]
    result = train(stores[kind], path := tmp_path / "m", method="infomlp", metric=metric, ensemble=2, **FAST)
    answers = load_model(path).predict(FEATURES)
    centre = truth.mean()
    np.save(tmp_path / "x.npy", FEATURES)
    export(path, tmp_path / "m.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"features": FEATURES})
    for found in (
        exported,
        predicted(path, stores[kind], tmp_path),
        predicted(path, tmp_path / "x.npy", tmp_path, "p.csv"),
    ):
        assert_close(found - centre, answers - centre, 1e-4)

    for name, oracle in ORACLES.items():
        expected = pytest.approx(oracle(truth[TEST], answers[TEST]), rel=1e-4)
        assert evaluate(path, stores[kind], metric=name)["score"] == result["numbers"][name] == expected
    constant = np.full(TEST.sum(), (np.median if metric == "mae" else np.mean)(truth[TRAIN]))
    assert result["baseline"] == pytest.approx(ORACLES[metric](truth[TEST], constant))
    assert result["log_scale"] == (kind == "heavy")
    assert ("calibrated_on" in result) == (metric == "r2")
    assert result["numbers"]["rank_correlation"] > 0.75
    assert truth.min() <= answers.min() or kind == "plain"
    assert "RMSE" in text.store_or_model(info(path)) and "probabilit" not in text.training(result)


def test_the_units_of_the_target_change_nothing_else(stores, tmp_path):
    for kind, values in TARGETS.items():
        (tmp_path / kind).mkdir()
        train(stores[kind], tmp_path / "a", overwrite=True, **FAST | {"epochs": 3})
        train(stored(tmp_path / kind, 1e-9 * values + 7), tmp_path / "b", overwrite=True, **FAST | {"epochs": 3})
        ours, theirs = (load_model(tmp_path / name).predict(FEATURES) for name in "ab")
        assert_close((theirs - 7) * 1e9 - values.mean(), ours - values.mean(), 1e-3)


def test_test_targets_shape_no_prediction(stores, tmp_path):
    train(stores["heavy"], tmp_path / "a", **FAST | {"epochs": 3})
    train(stored(tmp_path, np.where(TEST, -1e12 * NOISE, TARGETS["heavy"])), tmp_path / "b", **FAST | {"epochs": 3})
    assert np.array_equal(*(load_model(tmp_path / name).predict(FEATURES) for name in "ab"))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_shift_turns_typical_values_into_the_means_of_a_lognormal(sign):
    signal, noise = np.random.default_rng(0).standard_normal((2, 20_000))
    values = sign * np.exp(signal + noise)
    scale = TargetScale.fit(values)
    assert scale.is_logarithmic
    assert scale.unscaled(scale.scaled(values)) == pytest.approx(values, rel=1e-4, abs=1e-5)
    outputs = scale.scaled(sign * np.exp(signal))
    means = scale.unscaled(outputs + fit_shift(outputs, values, scale))
    assert means.sum() == pytest.approx(values.sum(), rel=0.05)
    assert (
        r2_score(sign * np.exp(signal + 0.5), means)
        > 0.95
        > r2_score(sign * np.exp(signal + 0.5), scale.unscaled(outputs))
    )
    assert np.array_equal(scale.unscaled(np.array([-1e9, 1e9])), [values.min(), values.max()])


def test_one_missed_giant_does_not_inflate_every_prediction():
    signal, noise = np.random.default_rng(0).standard_normal((2, 20_000))
    values = np.exp(3 * signal + 0.3 * noise)
    scale = TargetScale.fit(values)
    outputs = scale.scaled(np.exp(3 * signal[:500]))
    truth = values[:500].copy()
    truth[outputs.argmax()] *= 20
    assert truth.sum() > 3 * scale.unscaled(outputs).sum()
    assert 0 <= scale.stretch * fit_shift(outputs, truth, scale) < np.log(1.2)


def test_compare_ranks_errors_upwards_beside_the_neighbours_mean(stores):
    result = compare(stores["plain"], methods="mlp,infomlp,sign", seeds=1, metric="rmse", **FAST)
    valid = {name: row["valid"] for name, row in (result["methods"] | {VOTE: result["vote"]}).items()}
    assert result["ranking"] == sorted(valid, key=valid.get)
    links = dense_operator(600, GRAPH["edges"], loops=False)[:, TRAIN] > 0
    known = TARGETS["plain"][TRAIN]
    means = (links @ known + known.mean()) / (links.sum(1) + 1)
    assert result["vote"]["test"] == pytest.approx(root_mean_squared_error(TARGETS["plain"][TEST], means[TEST]))
    assert "in rmse" in text.comparison(result)


@pytest.mark.parametrize(("kind", "metric"), [("plain", "rmse"), ("heavy", "r2")])
def test_the_report_recommends_the_model_that_learnt(stores, tmp_path, kind, metric):
    good = train(stores[kind], tmp_path / "good", method="sign", metric=metric, **FAST)
    train(stores[kind], tmp_path / "idle", method="sign", metric=metric, **FAST | {"learning_rate": 0, "epochs": 1})
    result = report(stores[kind], tmp_path / "r.html", [tmp_path / "idle", tmp_path / "good"], figures="svg")
    assert result["verdict"].startswith("Use good")
    assert (f"{good['test']:.3f}" if metric == "r2" else f"{good['test']:.4g}") in result["verdict"]
    assert str(tmp_path / "r-predictions.svg") in result["figures"]
    assert "probabilit" not in (tmp_path / "r.html").read_text()


def test_what_is_only_for_classes_or_only_for_numbers_is_refused(stores, shared_store, model, tmp_path):
    store, out = stores["plain"], tmp_path / "other"
    train(store, path := tmp_path / "m", **FAST | {"epochs": 1})
    constant = stored(tmp_path, np.where(TRAIN, 2.5, NOISE))
    for words, call in [
        ("Give r2, rmse or mae", lambda: train(store, out, metric="accuracy")),
        ("Give r2, rmse or mae", lambda: evaluate(path, store, metric="roc-auc")),
        ("--task regression", lambda: train(shared_store, out, metric="r2")),
        ("--class-weights does not apply", lambda: train(store, out, class_weights="balanced")),
        ("--label-smoothing does not apply", lambda: train(store, out, label_smoothing=0.1)),
        ("these labels are numbers", lambda: train(store, out, method="gpcanet", beta=0.5)),
        ("one class each", lambda: add(store, "gpca", beta=0.5, name="labelled")),
        ("one class for each node", lambda: add(store, "labels", labels_per_class=5)),
        ("no probabilities", lambda: predict(path, store, tmp_path / "p.csv", probabilities=True)),
        ("no probabilities", lambda: load_model(path).predict_proba(FEATURES)),
        ("are classes", lambda: evaluate(path, shared_store)),
        ("are numbers", lambda: evaluate(model, store)),
        ("has the label 2.5", lambda: train(constant, out)),
    ]:
        with pytest.raises(InputError, match=words):
            call()
    assert not out.exists() and not (tmp_path / "p.csv").exists()


def test_a_frozen_store_and_model_predict_as_they_did(tmp_path):
    """Format 2 wrote these from a generated table with a heavy tail. Never write them again."""
    folder = shutil.copytree(ROOT / "tests/storage/version_2_numbers", tmp_path / "frozen")
    expected = pd.read_csv(folder / "predictions.csv").sort_values("node_id")["prediction"].to_numpy()
    for given in ("nodes.csv", "store"):
        assert predicted(folder / "model", folder / given, tmp_path) == pytest.approx(expected, rel=1e-4, abs=1e-3)
    assert evaluate(folder / "model", folder / "store")["score"] == pytest.approx(
        info(folder / "model")["test"], abs=1e-5
    )


def test_real_counties_beat_a_linear_model(tmp_path):
    folder = real("us-county")
    files = {"nodes": folder / "nodes.csv", "edges": folder / "edges.csv"}
    preprocess(
        out=tmp_path / "s", id_column="FIPS", label_column="gop_margin_2016", task="regression", max_k=1, **files
    )
    result = train(tmp_path / "s", tmp_path / "m", method="mlp", **FAST | {"hidden": 64, "epochs": 40})
    known, tested = (FeatureStore(tmp_path / "s").to_numpy("x", split) for split in ("train", "test"))
    assert result["test"] > LinearRegression().fit(known["x"], known["label"]).score(tested["x"], tested["label"])
    assert evaluate(tmp_path / "m", files["nodes"])["score"] == pytest.approx(result["test"], abs=1e-5)
