"""`infomlp report`, or `python jobs/report.py`."""

from typing import Annotated

from typer import Argument, Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Overwrite, Store, command, run
from infomlp.pipeline.results import ReportResult


@command(show=text.written)
def report(
    store: Store,
    out: Annotated[str, Option(help="An .html file.")],
    models: Annotated[list[str] | None, Argument(help="Models of this or an earlier version of it.")] = None,
    figures: Annotated[str | None, Option(metavar="png|svg", help="Also save each figure beside the page.")] = None,
    overwrite: Overwrite = False,
) -> ReportResult:
    """Write one HTML page about a store and its models."""
    return pipeline.report(store, out, models or (), figures=figures, overwrite=overwrite)


if __name__ == "__main__":
    run(report)
