"""`infomlp preprocess`, or `python jobs/preprocess.py`."""

from typing import Annotated, Unpack

from typer import Argument, Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import command, run
from infomlp.pipeline.keywords import PreprocessOptions
from infomlp.storage.records import PlanSummary, StoreSummary


@command(show=text.preprocessing)
def preprocess(
    out: Annotated[str, Option(help="The store: a folder or an s3:// address.")],
    source: Annotated[
        str | None, Argument(help="A dataset's name, folder, zip or address. Or give --nodes and --edges.")
    ] = None,
    like: Annotated[
        str | None, Option(help="A store whose scaling, K, splits and sets to keep, so that its models work here too.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the memory, disk and task plan, and stop.")] = False,
    **options: Unpack[PreprocessOptions],
) -> StoreSummary | PlanSummary:
    """Diffuse a graph's features, choose K and write a feature store."""
    return pipeline.preprocess(source, out, like=like, dry_run=dry_run, **options)


if __name__ == "__main__":
    run(preprocess)
