"""All that decides one training run."""

from dataclasses import dataclass

from ..models.architecture import Architecture
from ..options import Metric, Training

EDGE = "edge_"  # begins the name of an option that only a method's companions read


@dataclass(frozen=True, kw_only=True)
class Settings(Training):
    """The options of `Training` with every default filled in, and what the method makes of them."""

    architecture: Architecture
    training_sets: tuple[str, ...]  # the feature sets in a batch
    model_sets: tuple[str, ...]  # those that the saved model reads
    uses_unlabelled: bool  # whether an epoch covers every visible node, or only the labelled ones
    rival: "Settings | None" = None  # the same network without the graph, where validation is to choose between them
    companions: tuple["Settings", ...] = ()  # those of the method's further networks
    companion: str = ""  # the name of the one that these are for, if they are for one

    # The options that a user may leave at None. They are declared again so that mypy knows that they have values.
    method: str
    epochs: int
    patience: int
    batch_size: int
    hidden: int
    embedding: int
    learning_rate: float
    weight_decay: float
    dropout: float
    input_dropout: float
    label_smoothing: float
    averaging: float
    alpha: float
    beta: float
    renormalise: bool
    teacher_weight: float
    soft_weight: float
    temperature: float
    metric: Metric

    def __post_init__(self) -> None:
        """The values were checked as options."""
