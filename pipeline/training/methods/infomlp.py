"""InfoMLP: one MLP learns the labels from the raw features, and to embed them as it embeds the diffused ones."""

from torch import Tensor

from .. import presets
from ..feed import Batch
from ..method import TwoViews
from ..network import Weights
from ..objective import Objective
from ..presets import Defaults, GraphTerms, position
from ..task import Task

LEARNING_RATE = 3e-3
GRAPH_TERMS = GraphTerms(agreement=1.3, decorrelation=2.0)
FEW_LABELS: Defaults = {**presets.FEW, "input_dropout": 0.15, "label_smoothing": 0.1}
MANY_LABELS: Defaults = {**presets.MANY, "input_dropout": 0.25}
# A small graph gains points from a wide Z. A large one does not, and the cost grows with the square of the width.
NODE_RANGE = (3000, 10_000)
NARROWING = 4  # from the widest Z, over that range
# Where training sees the scored nodes, they gain from a network that remembers each one's neighbours. That takes width,
# inputs that are left nearly whole, and patience.
TRANSDUCTIVE_NARROWING = 2
TRANSDUCTIVE_MANY_LABELS: Defaults = {**presets.MANY, "input_dropout": 0.1}
TRANSDUCTIVE_PATIENCE = 2  # times the usual


def _embedding_units(task: Task, narrowing: float) -> int:
    least = presets.WIDEST_EMBEDDING / narrowing ** position(task.visible_nodes, NODE_RANGE)
    return presets.embedding_units(least, task.outputs)


def _for_new_nodes(task: Task) -> Defaults:
    embedding = _embedding_units(task, NARROWING)
    return {
        **presets.by_labels(FEW_LABELS, MANY_LABELS, len(task.train)),
        **presets.short_schedule(task.visible_nodes),
        "hidden": max(embedding, presets.hidden_units(task.visible_nodes)),
        "embedding": embedding,
    }


def _for_seen_nodes(task: Task) -> Defaults:
    return {
        **presets.by_labels(FEW_LABELS, TRANSDUCTIVE_MANY_LABELS, len(task.train)),
        **presets.short_schedule(task.visible_nodes, TRANSDUCTIVE_PATIENCE),
        "embedding": _embedding_units(task, TRANSDUCTIVE_NARROWING),
    }


class InfoMlp(TwoViews):
    own_options = TwoViews.own_options | {"renormalise"}
    search_space = presets.TWO_VIEW_SPACE | {"renormalise": [False, True]}
    may_ignore_graph = True

    def defaults(self, task: Task) -> Defaults:
        own = _for_seen_nodes(task) if task.sees_scored_nodes else _for_new_nodes(task)
        return own | {"learning_rate": LEARNING_RATE}

    def graph_terms(self, task: Task) -> GraphTerms:
        return GRAPH_TERMS

    def two_view_loss(self, objective: Objective, weights: Weights, batch: Batch) -> Tensor:
        raw, diffused = batch.inputs
        objective.renormalise(diffused)
        network = objective.network(weights, batch)
        hidden = network.hidden([raw], objective.settings.input_dropout)
        hidden_aug = objective.diffused_network(network, batch).hidden([batch.own_rows(diffused)])
        label_loss = objective.label_loss(network.logits(hidden), batch)
        return objective.add_graph_terms(label_loss, network, hidden, network, hidden_aug, batch)


METHOD = InfoMlp()
