"""`infomlp compare`, or `python jobs/compare.py`."""

from typing import Annotated, Unpack

from typer import Argument, Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Store, command, run
from infomlp.pipeline.keywords import CompareOptions
from infomlp.pipeline.results import ComparisonResult, ModelComparison


@command(show=text.comparison)
def compare(
    store: Store,
    models: Annotated[list[str] | None, Argument(help="Saved models, the old one first.")] = None,
    methods: Annotated[
        str, Option(metavar="A,B", help="Default: mlp,infomlp,distill,sgc,sign, and hybrid if it can.")
    ] = "",
    seeds: Annotated[int, Option(help="Runs of each method.")] = 3,
    config: Annotated[list[str] | None, Option(help="A file from `tune`, for its own method. May be repeated.")] = None,
    **options: Unpack[CompareOptions],
) -> ComparisonResult | ModelComparison:
    """Score saved models on the nodes that none learnt from. With no model, train several methods and rank them."""
    return pipeline.compare(store, models or None, methods=methods, seeds=seeds, configs=config or (), **options)


if __name__ == "__main__":
    run(compare)
