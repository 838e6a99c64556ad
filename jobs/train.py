"""`infomlp train`, or `python jobs/train.py`."""

from typing import Annotated, Unpack

from typer import Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Config, Store, command, run
from infomlp.pipeline.keywords import TrainOptions
from infomlp.pipeline.results import TrainingResult


@command(show=text.training)
def train(
    store: Store,
    out: Annotated[str, Option(help="The model file.")],
    config: Config = None,
    **options: Unpack[TrainOptions],
) -> TrainingResult:
    """Train a model on a store."""
    return pipeline.train(store, out, config=config, **options)


if __name__ == "__main__":
    run(train)
