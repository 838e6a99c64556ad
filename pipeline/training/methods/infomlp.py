"""InfoMLP: one MLP learns the labels from the raw features, and to embed them as it embeds the diffused ones."""

from torch import Tensor

from .. import presets
from ..feed import Batch
from ..method import TwoViews
from ..network import Weights
from ..objective import Objective
from ..task import Task

FEW: presets.Defaults = {**presets.FEW, "input_dropout": 0.15, "label_smoothing": 0.1, "alpha": 3e-3, "beta": 6e-6}
MANY: presets.Defaults = {**presets.MANY, "input_dropout": 0.25, "alpha": 1.8e-3, "beta": 1e-5}


class InfoMlp(TwoViews):
    own_options = TwoViews.own_options | {"renormalise"}
    search_space = presets.TWO_VIEW_SPACE | {"renormalise": [False, True]}
    may_ignore_graph = True

    def defaults(self, task: Task) -> presets.Defaults:
        return presets.by_labels(FEW, MANY, len(task.train))

    def two_view_loss(self, objective: Objective, weights: Weights, batch: Batch) -> Tensor:
        raw, diffused = batch.inputs
        objective.renormalise(diffused)
        network = objective.network(weights, batch)
        hidden = network.hidden([raw], objective.settings.input_dropout)
        hidden_aug = objective.diffused_network(network, batch).hidden([batch.own_rows(diffused)])
        label_loss = objective.label_loss(network.logits(hidden), batch)
        return objective.add_graph_terms(label_loss, network, hidden, network, hidden_aug, batch)


METHOD = InfoMlp()
