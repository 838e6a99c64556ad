"""`infomlp evaluate`, or `python jobs/evaluate.py`."""

from typing import Annotated, Unpack

from typer import Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Input, ModelFile, StoreOfEdges, command, run
from infomlp.pipeline.keywords import EvaluateOptions
from infomlp.pipeline.options import Metric, choices
from infomlp.pipeline.results import EvaluationResult


@command(show=text.evaluation)
def evaluate(
    model: ModelFile,
    input: Input,
    store: StoreOfEdges = None,
    metric: Annotated[str | None, Option(help="Default: the model's own.", metavar="|".join(choices(Metric)))] = None,
    split: Annotated[
        str | None,
        Option(
            help="unseen (by the model; a table's default) or all; of a store also test (its default), valid or train."
        ),
    ] = None,
    **options: Unpack[EvaluateOptions],
) -> EvaluationResult:
    """Score a model on labelled nodes."""
    return pipeline.evaluate(model, input, store=store, metric=metric, split=split, **options)


if __name__ == "__main__":
    run(evaluate)
