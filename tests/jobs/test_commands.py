import json
import os
import re
import shutil
import subprocess
import sys

import forking
import pytest
from helpers import QUICK, ROOT, cli

from infomlp import pipeline
from infomlp.jobs import text


def test_json_is_one_object_with_the_fixed_keys(source, tmp_path):
    made = json.loads(
        cli("preprocess", source, "--out", tmp_path / "s", "--max-k", 3, "--no-self-loops", "--json").stdout
    )
    assert (made["nodes"], made["edges"], made["features"], len(made["entropy"])) == (600, 3000, 20, 4)
    shown = json.loads(cli("info", tmp_path / "s", "--json").stdout)
    assert made.items() < shown.items() and [one["note"] for one in shown["versions"]] == ["preprocess"]
    words = tmp_path / "s", "--out", tmp_path / "m", "--epochs=2", "--json"
    trained = json.loads(forking.python(ROOT / "jobs/train.py", *words).stdout)
    assert (trained["setting"], trained["metric"]) == ("transductive", "accuracy")
    assert 0 < trained["valid"] <= 1 and 0 < trained["test"] <= 1 and trained["rows_per_second"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("preprocess nowhere --out s", "neither a path that exists"),
        ("preprocess --out s", "Give a SOURCE"),
        ("preprocess . --out s --scale log", "--scale must be one of auto, none, l2, standard"),
        ("preprocess . --out s --max-k 1000", "--max-k must be from 1 to 64"),
        ("train . --out m", "is not a finished store"),
        ("predict m x.npy --out p.csv", "is not a model file"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(tmp_path, words, message):
    failed = cli(*words.split(), cwd=tmp_path, fails=True)
    assert message in failed.stderr and failed.stderr.count("\n") == 1
    assert not failed.stdout and not list(tmp_path.iterdir())


def test_text_leads_with_the_answer_in_a_users_words(source, shared_store, model, tmp_path):
    trained = pipeline.info(model)
    compared = pipeline.compare(shared_store, methods="mlp,infomlp", seeds=2, **QUICK)
    tuned = pipeline.tune(shared_store, tmp_path / "tuned.json", trials=1, **QUICK)
    score = f"{trained['test']:.4f} on {trained['test_nodes']} nodes"
    first_lines = {
        text.store(pipeline.preprocess(source, tmp_path / "s", dry_run=True)): "The job fits.",
        text.store(pipeline.info(shared_store)): "holds 600 nodes, 3,000 edges",
        text.store_or_model(pipeline.info(shared_store, verify=True)): "The store is sound",
        text.store_or_model(trained): f"Test accuracy {score}",
        text.evaluation(pipeline.evaluate(model, shared_store)): score,
        text.written(pipeline.predict(model, shared_store, tmp_path / "p.csv")): "Wrote 600 predictions",
        text.comparison(compared): compared["verdict"],
        text.tuning(tuned): f"{tuned['valid']:.4f}",
    }
    for printed, answer in first_lines.items():
        assert answer in printed.splitlines()[0]
        assert not re.search(r"\bnats\b|probe|in none|None", printed)


def test_the_demo_shows_that_the_graph_helps(demo_run):
    _, result = demo_run
    assert result["infomlp"]["test"] > result["mlp"]["test"] + 0.05
    assert f"{result['infomlp']['test']:.4f}" in text.demonstration(result).splitlines()[1]


def install(given, site):
    """Install into a folder of its own, and return the source files that arrived, by name."""
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, given], check=True)
    assert (site / "bin/infomlp").is_file()
    return {file.relative_to(site / "infomlp"): file.read_bytes() for file in site.rglob("*.py")}


def test_an_install_has_every_file_and_runs_elsewhere(source, tmp_path):
    checkout = tmp_path / "checkout"
    for name in ("jobs", "pipeline", "storage"):
        shutil.copytree(ROOT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    sources = {file.relative_to(checkout): file.read_bytes() for file in checkout.rglob("*.py")}

    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm t"
    subprocess.run(commit, shell=True, cwd=checkout, check=True)
    assert install(f"git+file://{checkout}", tmp_path / "from-git") == sources

    subprocess.run([sys.executable, "-m", "build", "--no-isolation", checkout], check=True, capture_output=True)
    (wheel,) = checkout.glob("dist/*.whl")
    site = tmp_path / "from-wheel"
    assert install(wheel, site) == sources

    # The two installs hold the same source, so one run speaks for both.
    words = "preprocess", source, "--out", tmp_path / "s", "--max-k", "1"
    subprocess.run(
        [site / "bin/infomlp", *words], cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)}, check=True
    )
    assert list(site.rglob("kernels.hop*.nbi")), "the installed copy is the one that ran"
    assert not list((site / "infomlp").rglob("*.nb?")), "pip would leave these behind, to hide the next install"
