"""What a model file says about its weights. It is saved as JSON."""

from typing import NotRequired, TypedDict

from ...storage.manifest import Json
from ..results import ClassName, TrainingResult


class Epoch(TypedDict):
    loss: float
    valid: float | None
    valid_loss: float | None
    seconds: float


class ArchitectureRecord(TypedDict):
    layers: int
    normalisation: str
    residual: bool
    has_embedding: bool
    diffuses: bool


class NetworkRecord(TypedDict):
    """One network that reads edges. The names of its weights begin with its own."""

    architecture: ArchitectureRecord
    sets: list[str]
    history: list[Epoch]


class EdgesRecord(TypedDict):
    """What a hybrid model has beside its graph-free network."""

    networks: dict[str, NetworkRecord]
    sets: Json  # how the neighbour sets were made
    mixture: list[float]  # the weight of the graph-free network's logits, and then of each other's
    shifts: list[float]
    thresholds: list[float]  # wherever edges are used


class ModelDescription(TypedDict):
    options: Json  # every training setting, with its defaults filled in
    architecture: NotRequired[ArchitectureRecord]  # without it, there is one hidden layer or none
    classes: list[ClassName]
    priors: list[float]  # each class's share of the training nodes; for numbers, their mean and their median
    target: NotRequired[Json]  # for numbers, the `TargetScale`. There are then no classes.
    multilabel: bool
    positive: int | None
    thresholds: list[float]
    sets: list[str]  # the feature sets that it reads
    diffusion: Json  # how those were made, where they are not the raw features
    transforms: list[Json]
    columns: Json  # how its table named the ids and the labels
    store: str  # its store's fingerprint
    labels: NotRequired[str]  # a checksum of its labels and split
    edges: NotRequired[EdgesRecord]
    history: list[Epoch]
    result: TrainingResult
    fingerprint: NotRequired[str]  # of all that shaped it
