"""`infomlp update`, or `python jobs/update.py`."""

from typing import Unpack

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Store, command, run
from infomlp.pipeline.keywords import UpdateOptions
from infomlp.pipeline.results import UpdateResult


@command(show=text.update)
def update(store: Store, **options: Unpack[UpdateOptions]) -> UpdateResult:
    """Add, change and remove a store's nodes, edges and labels. Its models keep working."""
    return pipeline.update(store, **options)


if __name__ == "__main__":
    run(update)
