"""`infomlp info`, or `python jobs/info.py`."""

from typing import Annotated

from typer import Argument, Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import command, run
from infomlp.pipeline.results import StoreInfo, TrainingResult


def _damage(result: StoreInfo | TrainingResult) -> str | None:
    damaged = result.get("damaged")
    if not isinstance(damaged, list) or not damaged:
        return None
    remedy = (
        "Run the command that made them again to repair them, or on an updated store `infomlp update` with no change. "
        "Or `infomlp restore` a sound version."
    )
    return f"{len(damaged)} damaged shard(s): {', '.join(damaged)}. {remedy}"


@command(show=text.store_or_model, failure=_damage)
def info(
    store: Annotated[str, Argument(help="A feature store or a model.")],
    verify: Annotated[bool, Option("--verify", help="Check every shard's checksum.")] = False,
) -> StoreInfo | TrainingResult:
    """Show what a store or a model holds."""
    return pipeline.info(store, verify=verify)


if __name__ == "__main__":
    run(info)
