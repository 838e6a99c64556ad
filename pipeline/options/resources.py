"""The options that say where a job runs."""

from dataclasses import dataclass
from typing import Literal

from .checking import Options, option


@dataclass(frozen=True, kw_only=True)
class Resources(Options):
    """Where and within what a job runs. None of these changes its result beyond rounding."""

    ray: str | None = option(None, "Run on Ray: 'local' or a cluster's address. Automatic under `ray job submit`.")
    memory: str | None = option(None, "Memory for each machine, like 4GiB. Default: 60% of what it allows.")
    device: Literal["auto", "cpu", "cuda"] = option(
        "auto", "auto trains on a GPU if there is one, and diffuses on the CPU."
    )
    wait: float | None = option(
        None, "Seconds to wait for room on Ray. Default: 60 if no node is large enough or starting, else 3600.", 0
    )
    overwrite: bool = option(False, "Replace an output that was made from other input or settings.")


@dataclass(frozen=True, kw_only=True)
class TrainingResources(Resources):
    workers: int = option(1, "Train on this many Ray workers, one for each GPU.", 1, 4096)
    checkpoint_seconds: float = option(
        30.0, "The least time between checkpoints, which fall at the end of an epoch.", 0
    )
