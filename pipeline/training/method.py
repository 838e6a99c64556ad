"""What a method is. Each lives in one file of `methods/`, and overrides what differs from a plain MLP."""

from collections.abc import Mapping

from torch import Tensor

from ...storage.errors import InputError
from ...storage.store import FeatureStore
from ..models.architecture import Architecture
from ..options import Training
from . import presets
from .device import Device
from .feed import Batch, Feed, StreamFeed
from .network import Weights
from .objective import Objective
from .presets import Defaults, GraphTerms, SearchSpace
from .settings import Settings
from .task import Task


class Method:
    """A plain MLP on the raw features `x`, trained on the labelled nodes."""

    # The options that only some methods read. Giving one to a method that does not list it is an error.
    own_options: frozenset[str] = frozenset()
    search_space: SearchSpace = presets.MLP_SPACE
    # Whether, where the edges may not help, it is also trained as `mlp` is, so that validation can choose.
    may_ignore_graph = False
    # Whether it can train on a GPU, on several workers and in bf16.
    is_portable = True
    # Whether weight decay shrinks the weights directly, as in AdamW, and is no part of the gradient.
    decouples_decay = False
    # Further networks, by name, which read a node's neighbours. Their answers are added to this one's.
    companions: Mapping[str, "Method"] = {}

    def companion_names(self, task: Task) -> list[str]:
        """Those to train on this task."""
        return list(self.companions)

    def defaults(self, task: Task) -> Defaults:
        """They may follow the store, and never a dataset's name. `presets.PLAIN` fills in the rest."""
        return presets.by_labels(presets.MLP_FEW, presets.MLP_MANY, len(task.train))

    def graph_terms(self, task: Task) -> GraphTerms | None:
        """What `--alpha` and `--beta` follow from, if the user does not give them."""
        return None

    def default_sets(self, store: FeatureStore) -> tuple[str, ...]:
        """What `--sets` is if the user does not give it."""
        return ()

    def model_sets(self, options: Training) -> tuple[str, ...]:
        """The feature sets that the saved model reads. With just `x`, it can classify nodes that have no edges."""
        return ("x",)

    def training_sets(self, options: Training) -> tuple[str, ...]:
        """The feature sets that become `batch.inputs`, in that order."""
        return self.model_sets(options)

    def uses_unlabelled(self, options: Training) -> bool:
        """Whether batches hold every visible node. `batch.labelled` then says which have a label."""
        return False

    def architecture(self, options: Training) -> Architecture:
        if not options.hidden:
            return Architecture(layers=0)
        return Architecture(layers=options.layers, normalisation=options.normalisation, residual=options.residual)

    def check(self, settings: Settings, task: Task) -> None:
        """Raise an `InputError` if it cannot train with these settings on this store."""

    def feed(self, settings: Settings, task: Task, device: Device, memory: int, rank: int, world: int) -> Feed:
        return StreamFeed(settings, task, device, memory, rank, world)

    def new_weights(self, objective: Objective, feed: Feed) -> Weights:
        """Those whose names the architecture does not know, such as a teacher's, are trained and not saved."""
        return objective.new_network()

    def as_saved(self, objective: Objective, weights: Weights) -> Weights:
        """The weights as the architecture reads them, for a method that trains them in another form."""
        return weights

    def loss(self, objective: Objective, weights: Weights, batch: Batch) -> Tensor:
        network = objective.network(weights, batch)
        hidden = network.hidden(batch.inputs, objective.settings.input_dropout)
        return objective.label_loss(network.logits(hidden), batch)


class OnStoredSets(Method):
    """A plain classifier on the feature sets that `--sets` names. It needs a store to predict."""

    own_options = frozenset({"sets"})

    def model_sets(self, options: Training) -> tuple[str, ...]:
        return options.sets


def stored_hops(store: FeatureStore) -> list[str]:
    """The sets hop_1, hop_2, ... that a store has, by depth."""
    details: Mapping[str, Mapping] = {name: store.feature_table(name).details for name in store.sets}
    hops = [name for name in details if details[name]["kind"] == "hop"]
    return sorted(hops, key=lambda name: details[name]["k"])


class TwoViews(Method):
    """A method that sees each node twice: as `x`, and as one diffused set. Its graph terms weigh the second view."""

    own_options = frozenset({"sets", "alpha", "beta", "information"})
    search_space = presets.TWO_VIEW_SPACE

    def default_sets(self, store: FeatureStore) -> tuple[str, ...]:
        return ("x_aug",)

    def uses_unlabelled(self, options: Training) -> bool:
        return bool(options.alpha or options.beta)

    def training_sets(self, options: Training) -> tuple[str, ...]:
        return ("x", *options.sets) if self.uses_unlabelled(options) else ("x",)

    def check(self, settings: Settings, task: Task) -> None:
        manifest = task.store.manifest
        tables = [task.store.feature_table(name) for name in settings.sets]
        if [(table.width, table.details.get("basis")) for table in tables] != [
            (manifest.diffused_width, manifest.basis)
        ]:
            raise InputError(
                f"--method {settings.method} takes one diffused set like x_aug, not {', '.join(settings.sets)}."
            )
        if not settings.hidden:
            raise InputError(f"--method {settings.method} needs a hidden layer. Give --hidden 1 or more.")

    def new_weights(self, objective: Objective, feed: Feed) -> Weights:
        return objective.new_network() | objective.new_critic()

    def loss(self, objective: Objective, weights: Weights, batch: Batch) -> Tensor:
        if not objective.settings.uses_unlabelled:
            return super().loss(objective, weights, batch)
        return self.two_view_loss(objective, weights, batch)

    def two_view_loss(self, objective: Objective, weights: Weights, batch: Batch) -> Tensor:
        raise NotImplementedError
