"""`infomlp add`, or `python jobs/add.py`."""

from typing import Annotated, Unpack

from typer import Argument

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Store, command, run
from infomlp.pipeline.keywords import AddOptions
from infomlp.storage.records import StoreSummary


@command(show=text.store)
def add(
    store: Store,
    kind: Annotated[str, Argument(help="hops, aug, ppr, gpca, neighbours or labels.")],
    **options: Unpack[AddOptions],
) -> StoreSummary:
    """Add a feature set, or new labels, to a finished store."""
    return pipeline.add(store, kind, **options)


if __name__ == "__main__":
    run(add)
