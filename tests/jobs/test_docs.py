"""Every `sh` and `python` block of the docs is run. `console` blocks install, benchmark or need Docker."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import forking
import pytest
import typer
from helpers import ROOT, real
from loopback import free_port
from pages import blocks, run_page

from infomlp.jobs import cli
from infomlp.storage import FeatureStore

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = [command.__name__ for command in cli.COMMANDS]
WITH_OWN_TESTS = ("cluster.md", "two-weeks.md")
OTHER_PROGRAMS_FLAGS = ("--gpus", "--runtime-env")  # of `docker run` and `ray job submit`


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page.name not in WITH_OWN_TESTS], ids=lambda page: page.name
)
def test_the_page_runs(page, demo_run, tmp_path):
    printed = run_page(page, tmp_path, demo_run[0])
    if page.name == "store.md":
        _, earlier, *scores = [text.split()[0] for (kind, _), text in zip(blocks(page), printed) if kind == "python"]
        assert earlier == "False"
        assert [float(score) > 0.8 for score in scores] == [True] * 3
    if page.name == "tutorial.md":
        assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 21


@pytest.mark.skipif(not shutil.which("curl"), reason="the page asks the server with curl")
def test_a_graph_goes_through_two_weeks(tmp_path):
    *_, compared, served = run_page(ROOT / "docs/two-weeks.md", tmp_path, PORT=str(free_port()))
    assert len((tmp_path / "scored.csv").read_text().splitlines()) == 101
    store = FeatureStore(tmp_path / "store")
    assert (store.version, len(store)) == (2, 497)
    assert "that no model has learnt from" in compared
    answers = {answer["node_id"]: answer["prediction"] for answer in json.loads(served)["predictions"]}
    assert answers.keys() == {"new", "c0500"}
    assert answers["new"] == "travel"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.fixture(scope="module")
def flags():
    """Each command's flags, as its parser has them, and each benchmark script's."""
    app = typer.Typer(add_completion=False)
    for name in COMMANDS:
        app.command()(getattr(cli, name))
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        found[name] = {"--help", *(flag for option in command.params for flag in option.opts + option.secondary_opts)}
    for script in ROOT.glob("benchmarks/*.py"):
        found[script.name] = set(re.findall(r'add_argument\("(--[\w-]+)"', script.read_text()))
    return found


def unknown_flags(text, flags):
    """A flag after the name of a command must be that command's. One that stands alone must be some command's."""
    fenced = re.findall(r"^```(?:sh|console)\n(.*?)^```", text, re.M | re.S)
    lines = "".join(fenced).replace("\\\n", " ").splitlines()
    prose = re.sub(r"^```.*?^```", "", text, flags=re.M | re.S)
    any_command = {"--version", *OTHER_PROGRAMS_FLAGS}.union(*(flags[name] for name in COMMANDS))
    unknown = []
    for snippet in lines + re.findall(r"`([^`]+)`", prose):
        allowed = any_command if snippet.startswith("--") else None  # None: another program's command line
        for word in snippet.split():
            name = word.strip('"').rpartition("/")[2]
            if name in flags and name.endswith(".py"):
                allowed = flags[name]
            elif allowed is None and name.removesuffix(".py") in COMMANDS:
                allowed = flags[name.removesuffix(".py")]
            elif allowed is not None and (flag := re.match(r"--[\w-]+", word)) and flag[0] not in allowed:
                unknown.append(flag[0])
    return unknown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_flags_exist(page, flags):
    assert unknown_flags(page.read_text(), flags) == []


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("Give `--max`.", "--max"),
        ("Give `--no-directed`.", "--no-directed"),
        ("Give `train --max-k 3`.", "--max-k"),
        ("```console\ninfomlp predict m n.csv \\\n    --epochs 3\n```", "--epochs"),
        ("Run `python benchmarks/rules.py --tune 3`.", "--tune"),
    ],
)
def test_a_wrong_flag_is_noticed(text, flag, flags):
    assert unknown_flags(text, flags) == [flag]


def test_benchmarks_forget_what_other_code_measured(tmp_path):
    for name in ("jobs", "pipeline", "storage"):
        shutil.copytree(ROOT / name, tmp_path / "infomlp" / name, ignore=shutil.ignore_patterns("__pycache__"))
    script = """
import pathlib, graphs, infomlp.pipeline
from records import Records

def fake_preprocess(source, path):
    path.mkdir(parents=True)
    (path / "manifest.json").touch()
    made.append(path)

made, graphs.preprocess = [], fake_preprocess
Records("results").add(score=1)
assert len(Records("results").where(score=1)) == 1
assert graphs.store("cora") == graphs.store("cora") and len(made) == 1

package = pathlib.Path(infomlp.pipeline.__file__).parent
assert package.is_relative_to(pathlib.Path.cwd())
with (package / "diffusion" / "weights.py").open("a") as file:
    file.write("# an edit")
assert Records("results").rows == []
assert graphs.store("cora") == made[1] and not made[0].exists()
"""
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "benchmarks"), "INFOMLP_BENCHMARK_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize(
    "words",
    [
        "accuracy.py suite --graphs texas --regimes most --seeds 0 --columns mlp distill --results {}",
        "rules.py texas --seeds 0 --variants 'K by entropy' --results {}",
        "gpca.py --graphs cora --parts sgc --seeds 1 --results {}",
        "run_speed.py hop --graphs cora --repeats 1",
        "years.py --start 2011 --end 2013 --epochs 2",
    ],
)
def test_each_benchmark_prints_a_table(words, tmp_path, monkeypatch):
    real("texas"), real("cora"), real("arxiv-2023"), pytest.importorskip("dgl")
    monkeypatch.setenv("INFOMLP_BENCHMARK_DIR", str(tmp_path))
    script, *arguments = shlex.split(words.format(tmp_path / "results"))
    done = forking.python(ROOT / "benchmarks" / script, *arguments)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^\| (texas|cora|2013) .*\d", done.stdout, re.M)
