"""`infomlp train`, or `python jobs/train.py`."""

from typing import Annotated, Any

from typer import Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Config, Store, command, run
from infomlp.pipeline.options import Training, TrainingResources


@command(Training, TrainingResources, show=text.training)
def train(
    store: Store, out: Annotated[str, Option(help="The model file.")], config: Config = None, **options: Any
) -> Any:
    """Train a model on a store."""
    return pipeline.train(store, out, config=config, **options)


if __name__ == "__main__":
    run(train)
