"""`infomlp demo`, or `python jobs/demo.py`."""

from typing import Annotated, Any

from typer import Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import command, run


@command(show=text.demonstration)
def demo(out: Annotated[str | None, Option(help="A new folder to keep the files in.")] = None) -> Any:
    """Run the whole pipeline on a small generated graph, offline."""
    return pipeline.demo(out)


if __name__ == "__main__":
    run(demo)
