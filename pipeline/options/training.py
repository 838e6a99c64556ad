"""The options that say what to train."""

from dataclasses import dataclass
from typing import Literal

from .checking import Options, option

Metric = Literal["accuracy", "macro-f1", "micro-f1", "roc-auc", "average-precision", "r2", "rmse", "mae"]


@dataclass(frozen=True, kw_only=True)
class Training(Options):
    """An option left at None takes the method's default, or one that suits the store."""

    method: str | None = option(None, "What to train. Default: hybrid if the store has neighbour sets, else infomlp.")
    epochs: int | None = option(None, "The most passes over the visible nodes.", 1)
    patience: int | None = option(None, "Stop after this many epochs with no better validation score.", 1)
    batch_size: int | None = option(None, "Rows in a batch, on each worker.", 2)
    hidden: int | None = option(None, "The width of a hidden layer; 0 for a linear model.", 0, 65_536)
    layers: int = option(1, "The number of hidden layers.", 1, 64)
    normalisation: Literal["none", "layer"] = option("none", "Normalise each hidden layer before its ReLU.")
    residual: bool = option(False, "Add each hidden layer after the first to the one before it.")
    embedding: int | None = option(None, "The width of Z, the layer between those and the classes.", 1, 65_536)
    ensemble: int = option(1, "Train this many networks, and save their mean as one wider MLP.", 1, 16)
    learning_rate: float | None = option(None, "Adam's step size.", 0)
    weight_decay: float | None = option(None, "The L2 penalty.", 0)
    dropout: float | None = option(None, "Dropout on the hidden layers.", 0, 0.95)
    input_dropout: float | None = option(None, "Dropout on the features.", 0, 0.95)
    label_smoothing: float | None = option(None, "The share of each label that is spread over all classes.", 0, 0.9)
    averaging: float | None = option(None, "The decay of the running average of weights; 0 for none.", 0, 0.9999)
    alpha: float | None = option(
        None, "The weight of agreement between the raw and the diffused view. gpcanet: of the graph.", 0
    )
    beta: float | None = option(None, "The weight of decorrelation. gpcanet: of the training labels.", 0)
    information: Literal["decorrelation", "infonce", "mine"] = option(
        "decorrelation", "The estimator of mutual information."
    )
    renormalise: bool | None = option(
        None, "infomlp, distill: where rows have unit length, give the diffused rows unit length too."
    )
    teacher_weight: float | None = option(None, "distill: how closely the teacher fits the labels.", 0)
    soft_weight: float | None = option(None, "distill: the weight of the teacher's answers.", 0)
    temperature: float | None = option(None, "distill: below 1 sharpens the teacher's answers.", 0.01)
    diffusion_steps: int = option(10, "gpcanet: the rounds of diffusion before each layer.", 1, 1000)
    edge_learning_rate: float | None = option(None, "hybrid: the step size of the main network that reads edges.", 0)
    edge_dropout: float | None = option(None, "hybrid: dropout on that network's hidden layer.", 0, 0.95)
    edge_input_dropout: float | None = option(None, "hybrid: dropout on its features and its neighbours'.", 0, 0.95)
    sets: tuple[str, ...] = option((), "The diffused feature sets to use. Default: the method's own.")
    label_set: str | None = option(None, "Labels and splits from `add labels`, in place of the store's own.")
    metric: Metric | None = option(
        None, "The score for early stopping and reports. Default: one that suits the labels."
    )
    class_weights: Literal["none", "balanced"] = option("none", "Weigh classes by their rarity.")
    calibrate: bool = option(True, "Fit the probabilities, or a heavy-tailed number's mean, to the validation nodes.")
    refit: bool = option(False, "Once the scores are taken, train again on every label, and save that model.")
    precision: Literal["auto", "float32", "bf16"] = option("auto", "auto is bf16 where the processor has it.")
    seed: int = option(0, "Seeds every random choice.", 0, 2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "method", self.method and self.method.lower())
