"""`infomlp tune`, or `python jobs/tune.py`."""

from typing import Annotated, Unpack

from typer import Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Config, Store, command, run
from infomlp.pipeline.keywords import TuneOptions
from infomlp.pipeline.results import TuningResult


@command(show=text.tuning)
def tune(
    store: Store,
    out: Annotated[str, Option(help="A .json file for `train --config`.")],
    trials: Annotated[int, Option(help="Settings to try.")] = 30,
    repeats: Annotated[int, Option(help="Seeds for each trial.")] = 1,
    config: Config = None,
    **options: Unpack[TuneOptions],
) -> TuningResult:
    """Search a method's settings on validation. Options that are given stay fixed."""
    return pipeline.tune(store, out, trials=trials, repeats=repeats, config=config, **options)


if __name__ == "__main__":
    run(tune)
