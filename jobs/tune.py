"""`infomlp tune`, or `python jobs/tune.py`."""

from typing import Annotated, Any

from typer import Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Config, Store, command, run
from infomlp.pipeline.options import Resources, Training


@command(Training, Resources, show=text.tuning)
def tune(
    store: Store,
    out: Annotated[str, Option(help="A .json file for `train --config`.")],
    trials: Annotated[int, Option(help="Settings to try.")] = 30,
    repeats: Annotated[int, Option(help="Seeds for each trial.")] = 1,
    config: Config = None,
    **options: Any,
) -> Any:
    """Search a method's settings on validation. Options that are given stay fixed."""
    return pipeline.tune(store, out, trials=trials, repeats=repeats, config=config, **options)


if __name__ == "__main__":
    run(tune)
