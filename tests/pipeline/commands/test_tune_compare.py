import json

import numpy as np
import pytest
from helpers import QUICK, real

from infomlp.pipeline import compare, preprocess, train, tune
from infomlp.pipeline.options import Training
from infomlp.pipeline.training.config_files import training_options
from infomlp.pipeline.training.loop import Trainer
from infomlp.pipeline.training.resolving import resolve
from infomlp.pipeline.training.task import Task
from infomlp.storage import FeatureStore


def test_tune_writes_a_config_that_train_reproduces_on_the_run_off_seeds(shared_store, tmp_path):
    result = tune(shared_store, config := tmp_path / "c.json", trials=8, **QUICK)

    def valid(seed, **options):
        return train(shared_store, tmp_path / "m", seed=seed, overwrite=True, **options)["valid"]

    assert len(result["trials"]) == 8
    assert json.loads(config.read_text())["hidden"] == QUICK["hidden"]
    assert valid(0, config=config, device="cpu") == max(trial["valid"] for trial in result["trials"])
    assert np.mean([valid(seed, config=config, device="cpu") for seed in (1, 2)]) == result["valid"]
    assert np.mean([valid(seed, **QUICK) for seed in (1, 2)]) == result["default_valid"] < result["valid"]


def test_tune_keeps_the_defaults_when_a_trial_was_only_lucky(shared_store, tmp_path, monkeypatch):
    defaults = resolve(Training(), Task(FeatureStore(shared_store)))

    def score(root, settings, seeds, resources):
        return 0.8 if settings == defaults else 0.9 if 0 in seeds else 0.7

    monkeypatch.setattr("infomlp.pipeline.commands.tune._trial", score)
    result = tune(shared_store, tmp_path / "c.json", trials=6)
    assert max(trial["valid"] for trial in result["trials"]) == 0.9
    assert resolve(training_options(tmp_path / "c.json", {}), Task(FeatureStore(shared_store))) == defaults


@pytest.mark.parametrize("trials", [1, 3])
def test_a_tuned_config_may_still_do_without_the_graph(tmp_path, trials):
    preprocess(real("texas"), tmp_path / "s")
    tuned = tune(tmp_path / "s", tmp_path / "c.json", trials=trials, **QUICK)
    scores = [train(tmp_path / "s", tmp_path / f"{n}", config=tmp_path / "c.json", seed=n)["valid"] for n in (1, 2)]
    assert "alpha" not in tuned["config"]
    assert sum(scores) / 2 == pytest.approx(tuned["valid"])


def test_compare_trains_a_plain_mlp_once_for_all_the_methods_that_need_one(tmp_path, monkeypatch):
    preprocess(real("texas"), tmp_path / "s")
    alone = train(tmp_path / "s", tmp_path / "m", method="distill", **QUICK)
    runs = []
    fit = Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda trainer: runs.append(trainer.settings.uses_unlabelled) or fit(trainer))
    result = compare(tmp_path / "s", methods="mlp,infomlp,distill", seeds=1, **QUICK)
    assert runs == [False, True, True]
    assert result["methods"]["distill"]["scores"] == [alone["test"]]


def test_compare_reports_what_train_gives_and_says_when_there_is_no_gain(shared_store, tmp_path):
    result = compare(shared_store, seeds=2, **QUICK)
    scores = [train(shared_store, tmp_path / str(seed), seed=seed, **QUICK)["test"] for seed in (0, 1)]
    assert result["methods"]["infomlp"]["scores"] == scores
    assert [row["needs_graph"] for row in result["methods"].values()] == [False, False, False, True, True]
    off = compare(shared_store, methods="mlp,infomlp", seeds=2, alpha=0, beta=0, learning_rate=0, **QUICK)
    assert "infomlp does not beat mlp" in off["verdict"]
