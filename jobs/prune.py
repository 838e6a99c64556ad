"""`infomlp prune`, or `python jobs/prune.py`."""

from typing import Annotated

from typer import Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Store, command, run
from infomlp.pipeline.results import PruningResult


def _remains(result: PruningResult) -> str | None:
    """A script that must erase something has to learn that it is still there."""
    return "Not all was deleted, as said above." if result["held_bytes"] or result["work_bytes"] else None


@command(show=text.pruning, failure=_remains)
def prune(
    store: Store,
    keep: Annotated[int, Option(help="How many versions stay, with the current one.")] = 1,
    always: Annotated[bool, Option("--always", help="Keep that many after every later commit too.")] = False,
    force: Annotated[bool, Option("--force", help="Also delete what another program may be using.")] = False,
) -> PruningResult:
    """Delete a store's earlier versions, and the unfinished work of jobs."""
    return pipeline.prune(store, keep=keep, always=always, force=force)


if __name__ == "__main__":
    run(prune)
