"""`infomlp info`, or `python jobs/info.py`."""

from typing import Annotated, Any

from typer import Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Store, command, run


@command(show=text.store)
def info(
    store: Store, verify: Annotated[bool, Option("--verify", help="Check every shard's checksum.")] = False
) -> Any:
    """Show what a store holds."""
    return pipeline.info(store, verify=verify)


if __name__ == "__main__":
    run(info)
