"""`infomlp export`, or `python jobs/export.py`."""

from typing import Annotated

from typer import Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import ModelFile, Overwrite, command, run
from infomlp.pipeline.results import ExportResult


@command(show=text.written)
def export(
    model: ModelFile, out: Annotated[str, Option(help="An .onnx file.")], overwrite: Overwrite = False
) -> ExportResult:
    """Write a model as ONNX, with its scaling inside."""
    return pipeline.export(model, out, overwrite=overwrite)


if __name__ == "__main__":
    run(export)
