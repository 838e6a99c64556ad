"""InfoMLP with its classifier on Z_aug, the embedding of the diffused features. It needs a store to predict."""

from torch import Tensor

from ...options import Training
from .. import presets
from ..feed import Batch, Feed
from ..method import TwoViews
from ..network import Weights, new_layers
from ..objective import Objective
from ..task import Task
from . import infomlp

RAW_HEAD = "own_head"


class Zaug(TwoViews):
    def defaults(self, task: Task) -> presets.Defaults:
        return infomlp.METHOD.defaults(task)

    def graph_terms(self, task: Task) -> presets.GraphTerms:
        return infomlp.GRAPH_TERMS

    def model_sets(self, options: Training) -> tuple[str, ...]:
        return options.sets

    def uses_unlabelled(self, options: Training) -> bool:
        return True

    def new_weights(self, objective: Objective, feed: Feed) -> Weights:
        shape = (objective.settings.embedding, objective.task.outputs)
        return objective.new_network(["x"]) | new_layers({RAW_HEAD: shape}) | objective.new_critic()

    def as_saved(self, objective: Objective, weights: Weights) -> Weights:
        return objective.through_basis(weights)

    def two_view_loss(self, objective: Objective, weights: Weights, batch: Batch) -> Tensor:
        """The network learns as in InfoMLP, through a head that is not saved. The saved head only reads Z_aug."""
        raw, diffused = batch.inputs
        network = objective.network(weights, batch)
        hidden = network.hidden([raw], objective.settings.input_dropout)
        hidden_aug = objective.diffused_network(network, batch).hidden([diffused])
        raw_loss = objective.label_loss(network.logits(hidden, RAW_HEAD), batch)
        diffused_loss = objective.label_loss(network.logits(hidden_aug, frozen=True), batch)
        return objective.add_graph_terms(raw_loss + diffused_loss, network, hidden, network, hidden_aug, batch)


METHOD = Zaug()
