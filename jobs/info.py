"""`infomlp info`, or `python jobs/info.py`."""

from typing import Annotated, Any

from typer import Argument, Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import command, run


@command(show=text.store_or_model)
def info(
    store: Annotated[str, Argument(help="A feature store or a model.")],
    verify: Annotated[bool, Option("--verify", help="Check every shard's checksum.")] = False,
) -> Any:
    """Show what a store or a model holds."""
    return pipeline.info(store, verify=verify)


if __name__ == "__main__":
    run(info)
