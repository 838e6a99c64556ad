"""Every option, once: its type, default, bounds and help. Commands and Python calls are both built from these."""

from collections.abc import Sequence
from dataclasses import Field, fields

from .checking import Inputs, Options, as_inputs, base_type, choices, flag, parse_size, refuse_unknown, show_size
from .preprocessing import MAX_K, Adding, HopWeights, Preprocessing, Spreading
from .resources import Resources, TrainingResources
from .tables import (
    LABEL_OPTIONS,
    TABLE_ROLES,
    ArrowStream,
    EdgeTable,
    NodeTable,
    Relabelling,
    SplitTable,
    TableFormat,
    TableInput,
    Tables,
    Updating,
)
from .training import Metric, Training

__all__ = [
    "COMMANDS",
    "FITTING_OPTIONS",
    "LABEL_OPTIONS",
    "MAX_K",
    "TABLE_ROLES",
    "Adding",
    "ArrowStream",
    "EdgeTable",
    "HopWeights",
    "Inputs",
    "Metric",
    "NodeTable",
    "Options",
    "Preprocessing",
    "Relabelling",
    "Resources",
    "SplitTable",
    "Spreading",
    "TableFormat",
    "TableInput",
    "Tables",
    "Training",
    "TrainingResources",
    "Updating",
    "as_inputs",
    "base_type",
    "choices",
    "flag",
    "options_of",
    "parse_size",
    "refuse_unknown",
    "show_size",
]

# They decided what a store was fitted to, so they cannot differ later.
FITTING_OPTIONS = ("categorical", "text", "index_lists", "vocabulary", "text_model", "split_by_time", "split_by_group")

# For each command that has them: its option classes, and those of their options that it does not take.
COMMANDS: dict[str, tuple[list[type[Options]], Sequence[str]]] = {
    "preprocess": ([Preprocessing, Resources, Spreading, Tables], []),
    "add": ([Adding, Relabelling, Resources], ["positions", "by_position"]),
    "update": ([Updating, Resources, Spreading], [*FITTING_OPTIONS, "positions", "overwrite"]),
    "train": ([Training, TrainingResources], []),
    "tune": ([Training, Resources], ["refit"]),
    "compare": ([Training, Resources], ["method", "refit", "ray", "wait", "overwrite"]),
    "predict": ([NodeTable, EdgeTable], LABEL_OPTIONS),
    "evaluate": ([NodeTable, EdgeTable], []),
}


def options_of(command: str) -> list[Field]:
    classes, left_out = COMMANDS[command]
    return [declared for cls in classes for declared in fields(cls) if declared.name not in left_out]
