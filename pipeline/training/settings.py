"""All that decides one training run."""

from dataclasses import dataclass

from ..models.architecture import Architecture


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `Training` with every default filled in, and then what the method makes of them."""

    method: str
    epochs: int
    patience: int
    batch_size: int
    hidden: int
    layers: int
    normalisation: str
    residual: bool
    embedding: int
    ensemble: int
    learning_rate: float
    weight_decay: float
    dropout: float
    input_dropout: float
    label_smoothing: float
    averaging: float
    alpha: float
    beta: float
    information: str
    renormalise: bool
    teacher: str
    teacher_weight: float
    soft_weight: float
    temperature: float
    diffusion_steps: int
    sets: tuple[str, ...]
    label_set: str | None
    metric: str
    class_weights: str
    precision: str
    seed: int

    architecture: Architecture
    training_sets: tuple[str, ...]  # the feature sets in a batch
    model_sets: tuple[str, ...]  # those that the saved model reads
    uses_unlabelled: bool  # whether an epoch covers every visible node, or only the labelled ones
