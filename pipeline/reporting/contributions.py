"""How much of a score is owed to each block of features, and to the graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...storage.store import FeatureStore
from ..models.metrics import ClassMap, Outcome, merit
from ..models.model import Model
from ..models.scoring import sample_of
from ..nodes.transforms import Block, Transforms
from .candidates import Leaders, Sample
from .names import IN_A_CHART, short_name

SHUFFLES = 3
FEW_COLUMNS = 16  # a block of so few named numbers is also taken column by column
# The sample shrinks with the model, so that it takes seconds and little memory, but stays within these bounds.
ROW_BOUNDS = (500, 5000)
MULTIPLICATIONS = 10**11
VALUES = 1 << 24
KINDS = {"matrix": "features", "missing": "missing values", "tfidf": "text", "embedding": "text"}


@dataclass(frozen=True)
class Contribution:
    name: str
    gain: float  # in the metric's own units, and positive for an error that is saved


def _block_name(block: Block) -> str:
    kind = KINDS.get(block.kind, block.kind)
    if len(block.columns) == 1:
        name = short_name(block.columns[0], IN_A_CHART)
        return name if name == kind else f"{name} ({kind})"
    if block.kind == "missing":
        return f"gaps in {block.width:,} columns"
    return f"all {block.width:,} {kind}"


def column_groups(transforms: Transforms) -> list[tuple[str, slice]]:
    groups = []
    for block, span in zip(transforms.blocks, transforms.spans):
        groups.append((_block_name(block), span))
        if block.kind == "numbers" and 1 < block.width <= FEW_COLUMNS:
            for place, column in enumerate(block.columns, span.start):
                groups.append((f"{short_name(column, IN_A_CHART)} (number)", slice(place, place + 1)))
    return groups


def can_ablate(model: Model, store: FeatureStore) -> bool:
    """Whether a column of each of its inputs is one feature. Components mix them, and GPCANet reads the graph."""
    details = [store.feature_table(name).details for name in model.sets]
    is_mixed = any(one["kind"] not in ("x", "x_aug", "hop", "aug") or "basis" in one for one in details)
    return not (is_mixed or model.architecture.diffuses)


class Ablation:
    """Scores one model on some of a sample's nodes, with its inputs changed."""

    def __init__(self, model: Model, store: FeatureStore, sample: Sample) -> None:
        self.model = model
        self.store = store
        self.groups = column_groups(model.transforms)
        work = SHUFFLES * len(self.groups) * sum(weight.size for weight in model.weights.values())
        affordable = min(MULTIPLICATIONS // work, VALUES // (model.transforms.width * len(model.sets)))
        rows = sample_of(sample.rows, int(np.clip(affordable, *ROW_BOUNDS)))
        self.sample = Sample(sample.split, rows, sample.total)
        self._classes = ClassMap(model.classes, store.classes)
        self._truth = self._classes.truth(store.labels, rows)
        self._inputs = [self._read(name) for name in model.sets]
        self._whole = self._score(self._inputs)

    def _read(self, name: str) -> np.ndarray:
        return self.store.read(name, self.sample.rows).astype(np.float32, copy=False)

    def _score(self, inputs: Sequence[np.ndarray]) -> float:
        """More is better. An undefined score counts as 0, so that nothing contributes to it."""
        model = self.model
        metric = model.description["result"]["metric"]
        outcome = Outcome(self._truth, model.answers(model.hidden(inputs)), len(self._classes.names))
        return merit(metric, outcome.score(metric, model.decider) or 0)

    def _shuffled_score(self, columns: slice, order: np.ndarray) -> float:
        saved = [values[:, columns].copy() for values in self._inputs]
        for values, part in zip(self._inputs, saved):
            values[:, columns] = part[order]
        score = self._score(self._inputs)
        for values, part in zip(self._inputs, saved):
            values[:, columns] = part
        return score

    def of_features(self) -> list[Contribution]:
        """What is lost when nodes swap a group's values, in their own and their diffused features. Largest first."""
        generator = np.random.default_rng(0)
        orders = [generator.permutation(len(self._truth)) for _ in range(SHUFFLES)]
        found = []
        for name, columns in self.groups:
            shuffled = np.mean([self._shuffled_score(columns, order) for order in orders])
            found.append(Contribution(name, self._whole - float(shuffled)))
        return sorted(found, key=lambda contribution: -contribution.gain)

    def of_diffusion(self) -> float:
        """What is lost when a node's own features stand in for its diffused ones."""
        return self._whole - self._score([self._read("x")] * len(self._inputs))


def of_graph(leaders: Leaders) -> list[Contribution]:
    """The differences on validation between candidates that use more and less of the graph."""
    pairs = {
        "learning from the graph": (leaders.taught, leaders.plain),
        "reading the edges": (leaders.with_edges, leaders.graph_free),
    }
    found = []
    for what, (more, less) in pairs.items():
        if more and less and more.valid is not None and less.valid is not None:
            gain = merit(more.metric, more.valid - less.valid)
            names = f"{short_name(more.name, IN_A_CHART)} over {short_name(less.name, IN_A_CHART)}"
            found.append(Contribution(f"{what}:\n{names}", gain))
    vote = leaders.vote
    if vote and vote.valid is not None and vote.valid_baseline is not None:
        found.append(
            Contribution(
                "neighbours' labels alone:\nthe vote over one answer",
                merit(vote.metric, vote.valid - vote.valid_baseline),
            )
        )
    return found
