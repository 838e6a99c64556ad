"""`infomlp restore`, or `python jobs/restore.py`."""

from typing import Annotated

from typer import Argument

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Store, command, run
from infomlp.pipeline.results import StoreInfo


@command(show=text.restoring)
def restore(store: Store, version: Annotated[int, Argument(help="A number that `info` lists.")]) -> StoreInfo:
    """Make an earlier version of a store the current one again."""
    return pipeline.restore(store, version)


if __name__ == "__main__":
    run(restore)
