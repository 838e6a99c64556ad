import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, cli


def test_json_is_one_object_with_the_fixed_keys(source, tmp_path):
    made = json.loads(
        cli("preprocess", source, "--out", tmp_path / "s", "--max-k", 3, "--no-self-loops", "--json").stdout
    )
    assert (made["nodes"], made["edges"], made["features"], len(made["entropy"])) == (600, 3000, 20, 4)
    assert json.loads(cli("info", tmp_path / "s", "--json").stdout) == made
    script = [sys.executable, ROOT / "jobs/train.py", tmp_path / "s", "--out", tmp_path / "m", "--epochs=2", "--json"]
    trained = json.loads(subprocess.check_output(script))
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


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_demo_runs_when_installed_elsewhere(tmp_path, way):
    checkout = tmp_path / "checkout"
    for name in ("jobs", "pipeline", "storage"):
        shutil.copytree(ROOT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    if way == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--no-isolation", checkout], check=True, capture_output=True)
        (given,) = checkout.glob("dist/*.whl")
    else:
        subprocess.run(
            "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm t",
            shell=True,
            cwd=checkout,
            check=True,
        )
        given = f"git+file://{checkout}"
    site = tmp_path / "site"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--no-index",
            "--no-build-isolation",
            "--target",
            site,
            given,
        ],
        check=True,
    )
    assert {file.relative_to(site / "infomlp") for file in site.rglob("*.py")} == {
        file.relative_to(checkout) for file in checkout.glob("[jps]*/**/*.py")
    }
    output = subprocess.check_output(
        [site / "bin/infomlp", "demo", "--json"], cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)}
    )
    result = json.loads(output)
    assert result["infomlp"]["test"] > result["mlp"]["test"] + 0.05
    assert list(site.rglob("kernels.hop*.nbi")), "the installed copy is the one that ran"
    assert not list((site / "infomlp").rglob("*.nb?")), "pip would leave these behind, to hide the next install"
