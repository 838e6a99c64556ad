"""Every `sh` and `python` block of the docs is run. `console` blocks install, benchmark or need Docker."""

import re
import subprocess
import sys

import pytest
from helpers import ROOT, blocks, real, run_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page.name != "cluster.md"], ids=lambda page: page.name
)
def test_the_page_runs(page, tmp_path):
    printed = run_page(page, tmp_path)
    if page.name == "store.md":
        assert [float(output.split()[0]) > 0.8 for output in printed[-3:]] == [True] * 3
    if page.name == "tutorial.md":
        assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 21


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_exist(page):
    from infomlp.pipeline import options

    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        assert not anchor or anchor in [
            title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", linked.read_text(), re.M)
        ]
    source = "".join(
        file.read_text() for file in [*ROOT.glob("jobs/*.py"), *ROOT.glob("benchmarks/*.py"), ROOT / options.__file__]
    )
    for flag in set(re.findall(r"`--(?:no-(?=self))?([a-z-]+)", text)) - {"help", "gpus", "runtime-env"}:
        assert f"--{flag}" in source or f"{flag.replace('-', '_')}:" in source, flag


@pytest.mark.parametrize(
    "words",
    [
        "accuracy.py texas --seeds 0 --columns mlp infomlp --results {}",
        "rules.py texas --seeds 0 --results {}",
        "gpca.py --graphs cora --parts sgc --results {}",
        "run_speed.py hop --graphs cora --repeats 1",
    ],
)
def test_each_benchmark_prints_a_table(words, tmp_path, monkeypatch):
    real("texas"), real("cora"), pytest.importorskip("dgl")
    monkeypatch.setenv("INFOMLP_BENCHMARK_DIR", str(tmp_path))
    script, *arguments = words.format(tmp_path / "results").split()
    assert re.search(
        r"^\| (texas|cora) .*\d",
        subprocess.check_output([sys.executable, ROOT / "benchmarks" / script, *arguments], text=True),
        re.M,
    )
