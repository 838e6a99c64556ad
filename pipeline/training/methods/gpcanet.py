"""GPCANet (Zhao and Akoglu): each layer centres its input, diffuses it as GPCA does, and applies a linear map.

It needs the graph, in training and in prediction, and holds all the features in memory. The graph's code loads
Numba, and every run of `train` imports every method, so that code is imported where it is used.
"""

import torch

from ....storage.errors import InputError
from ...models.architecture import Architecture
from ...options import Training
from .. import presets
from ..device import Device
from ..feed import Feed
from ..method import Method
from ..network import Weights
from ..objective import Objective
from ..presets import Defaults, Range
from ..settings import Settings
from ..task import Task

# The paper's, for Cora. A graph with more nodes than a batch is fine-tuned by clusters.
DEFAULTS: Defaults = {
    "hidden": 256,
    "alpha": 10.0,
    "dropout": 0.5,
    "learning_rate": 1e-3,
    "weight_decay": 5e-3,
    "averaging": 0.0,
    "epochs": 500,
    "patience": 100,
    "batch_size": 100_000,
}


class GpcaNet(Method):
    own_options = frozenset({"alpha", "beta", "diffusion_steps"})
    search_space = presets.LINEAR_SPACE | {
        "learning_rate": Range(3e-4, 1e-2, log=True),
        "dropout": Range(0.0, 0.8),
        "alpha": Range(1, 50, log=True),
    }
    is_portable = False

    def defaults(self, task: Task) -> Defaults:
        return DEFAULTS

    def architecture(self, options: Training) -> Architecture:
        return Architecture(
            layers=options.layers,
            normalisation=options.normalisation,
            residual=options.residual,
            has_embedding=False,
            diffuses=True,
        )

    def check(self, settings: Settings, task: Task) -> None:
        from ...models.whole_graph import require_symmetric_graph

        require_symmetric_graph(task.store)
        if settings.beta and task.target:
            raise InputError(
                "--beta draws the nodes of one class together, and these labels are numbers. Leave it out."
            )
        if not settings.hidden or settings.ensemble > 1 or settings.beta > 1:
            raise InputError("--method gpcanet needs a hidden layer, one network, and a --beta of at most 1.")

    def feed(self, settings: Settings, task: Task, device: Device, memory: int, rank: int, world: int) -> Feed:
        from ..graph_feed import GraphFeed

        return GraphFeed(settings, task, device, memory)

    def new_weights(self, objective: Objective, feed: Feed) -> Weights:
        """Every layer but the head starts from GPCA's components of its input."""
        from ..graph_feed import GraphFeed

        assert isinstance(feed, GraphFeed)
        weights = objective.new_network()
        for depth, pretrained in enumerate(feed.pretrained):
            layer = f"hidden{depth}" if depth else "input0"
            weights[f"{layer}.weight"] = torch.tensor(pretrained).contiguous()
            weights[f"{layer}.bias"].zero_()
        return weights


METHOD = GpcaNet()
