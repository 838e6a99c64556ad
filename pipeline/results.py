"""What the public calls return. Each is a plain dict, which `--json` prints."""

from typing import Literal, NotRequired, TypedDict

from ..storage.records import StoreSummary, VersionSummary

ClassName = str | int | bool
Setting = bool | int | float | str | tuple[str, ...] | None

VOTE = "neighbour vote"  # the name of that baseline, among those of methods

ClassScore = TypedDict("ClassScore", {"class": ClassName, "nodes": int, "recall": float, "precision": float | None})


class GroupScore(TypedDict):
    nodes: int
    score: float | None


class Threshold(TypedDict, total=False):
    """For two classes: `positive` is predicted where its probability is above `threshold`."""

    positive: ClassName
    threshold: float
    threshold_without_edges: float  # of a hybrid model that reads edges, for a node that has none


class CalibrationScore(TypedDict):
    """How far probabilities are from the shares that came true."""

    error: float  # the expected calibration error: the mean gap over bins of probability
    by_chance: float  # the error that exact probabilities would show on so few nodes
    claimed: float  # the mean probability
    came_true: float


class NumberScores(TypedDict):
    """Of a regression, whatever its metric. Each is None where it is undefined."""

    r2: float | None
    rmse: float | None
    mae: float | None
    rank_correlation: float | None


class Breakdown(TypedDict, total=False):
    numbers: NumberScores
    calibration: CalibrationScore
    by_class: list[ClassScore]
    isolated: GroupScore
    connected: GroupScore


class Scores(Breakdown):
    """A score is None where its metric is undefined, as a ranking is on nodes of one class."""

    score: float | None
    baseline: float | None
    nodes: int


class ScorePair(TypedDict):
    valid: float | None
    test: float | None


class TrainingResult(Breakdown, Threshold):
    model: NotRequired[str]
    method: str
    source: str
    setting: str
    metric: str
    valid: float | None
    test: float | None
    baseline: float | None
    test_nodes: NotRequired[int]
    # A hybrid model's scores are with edges. These are its scores without, and the test score of a vote of neighbours.
    without_edges: NotRequired[ScorePair]
    vote: NotRequired[float | None]
    refitted_on: NotRequired[int]  # the labelled nodes that it learnt from, after its scores were taken
    notes: NotRequired[list[str]]
    calibrated_on: NotRequired[int]  # validation nodes; absent where the probabilities are as training left them
    log_scale: NotRequired[bool]  # of a regression: whether the target has a heavy tail, and was learnt on that scale
    epochs: int
    best_epoch: int
    seconds: float
    rows_per_second: float
    device: str


class EvaluationResult(Scores, Threshold):
    metric: str
    setting: NotRequired[str]
    split: NotRequired[str]
    seen: NotRequired[int]  # scored nodes that the model has learnt from
    left_out: NotRequired[int]  # such nodes that were not scored
    notes: NotRequired[list[str]]


class PredictionResult(Threshold):
    out: str
    nodes: int
    notes: list[str]


class ExportResult(TypedDict):
    out: str
    features: int
    classes: list[ClassName]


class Difference(TypedDict):
    """A model's score less the first model's, on the same nodes. It has no `error` if it rests on one node."""

    gap: float
    error: float | None  # the standard error over nodes, paired
    margin: float | None  # the largest gap that is put down to chance
    finding: Literal["better", "worse", "unclear"]


class ModelScore(TypedDict):
    method: str
    needs_graph: bool
    score: float
    against_first: NotRequired[Difference]


class ModelComparison(TypedDict):
    """Of saved models, on the labelled nodes that none of them was trained or validated on."""

    store: str
    version: int
    setting: str
    metric: str
    nodes: int
    splits: dict[str, int]  # those nodes, by their split in the store
    left_out: int  # the other labelled nodes
    baseline: float
    models: dict[str, ModelScore]  # in the order given
    ranking: list[str]  # best first
    choice: str  # the best of those that are better than the first, or else the first
    verdict: str
    notes: list[str]


class ReportResult(TypedDict):
    out: str
    figures: list[str]
    verdict: str
    comparison: NotRequired[ModelComparison]


class TuningResult(TypedDict):
    out: str
    metric: str
    valid: float
    default_valid: float | None  # None, as a trial's `valid` is, where the loss became infinite
    config: dict[str, Setting]
    trials: list[dict[str, Setting]]


class MethodScores(TypedDict):
    """`mean`, `spread` and `scores` are of the test nodes. `valid` is None where there is no validation score."""

    mean: float
    spread: float
    scores: list[float]
    valid: float | None
    valid_scores: list[float]
    training_seconds: float
    latency_seconds: float
    needs_graph: bool


class VoteScores(TypedDict):
    valid: float | None
    test: float | None
    needs_graph: bool


class ComparisonResult(TypedDict):
    setting: str
    metric: str
    seeds: int
    baseline: float | None
    methods: dict[str, MethodScores]
    vote: VoteScores | None  # None where the scored nodes have no edges to use
    ranking: list[str]  # the methods and `VOTE`, best on validation first; empty with no such score
    verdict: str


class StoreHistory(TypedDict):
    """A store's versions, and all else that it has on the disk."""

    versions: list[VersionSummary]  # oldest first
    keep: int  # how many versions the store's rule keeps
    held_bytes: int  # of removed versions, which wait for their readers
    work_bytes: int  # of jobs that are running or were cut short
    unfinished_commit: bool  # if so, other tools cannot read the folders that it was changing


class ChangeCounts(TypedDict, total=False):
    """After `preprocess --like`, changed nodes and the edges are not counted."""

    nodes_added: int
    nodes_changed: int  # in their features
    nodes_removed: int
    labels_added: int
    labels_changed: int
    labels_removed: int
    edges_added: int
    edges_changed: int  # in weight or in types
    edges_removed: int
    nodes_split: int  # were in the store in no split, and now have one


class UnknownValues(TypedDict):
    """Words or categories that have no feature of their own."""

    column: str
    what: str  # words, categories or indices
    share: float
    usual_share: float | None  # in nodes like the fitted ones. A store of format 1 does not know it.
    commonest: list[str]


class ShiftedColumn(TypedDict):
    column: str
    shift: float  # of its mean, in deviations


class Novelty(TypedDict):
    """How far new and changed nodes are from the fitted ones."""

    nodes: int
    unknown: list[UnknownValues]
    shifted: list[ShiftedColumn]  # the furthest first
    notes: list[str]


class UpdateResult(StoreSummary):
    is_changed: bool  # if not, there is no new version
    change: ChangeCounts
    new_splits: dict[str, int]  # of the nodes that were added or got a split
    new_classes: list[ClassName]
    novelty: Novelty
    preprocess_afresh: list[str]  # the reasons to, if there are any


class StoreInfo(StoreSummary, StoreHistory):
    damaged: NotRequired[list[str]]


class PruningResult(StoreHistory):
    store: str
    removed: list[int]
    freed_bytes: int


class DemoResult(TypedDict):
    store: StoreSummary
    infomlp: TrainingResult
    mlp: TrainingResult
    predictions: int
    out: str | None
