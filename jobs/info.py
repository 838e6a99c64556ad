"""`infomlp info`, or `python jobs/info.py`."""

from typing import Annotated

from typer import Argument, Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import command, run
from infomlp.pipeline.results import StoreInfo, TrainingResult


@command(show=text.store_or_model)
def info(
    store: Annotated[str, Argument(help="A feature store or a model.")],
    verify: Annotated[bool, Option("--verify", help="Check every shard's checksum.")] = False,
) -> StoreInfo | TrainingResult:
    """Show what a store or a model holds."""
    return pipeline.info(store, verify=verify)


if __name__ == "__main__":
    run(info)
