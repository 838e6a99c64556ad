"""`infomlp demo`, or `python jobs/demo.py`."""

from typing import Annotated

from typer import Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import command, run
from infomlp.pipeline.results import DemoResult


@command(show=text.demonstration)
def demo(out: Annotated[str | None, Option(help="A new folder to keep the files in.")] = None) -> DemoResult:
    """Run the whole pipeline on a small generated graph, offline."""
    return pipeline.demo(out)


if __name__ == "__main__":
    run(demo)
