"""A hybrid model as it answers for nodes whose edges are at hand."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...storage.errors import InputError
from ...storage.labels import OWN_LABELS
from ...storage.manifest import Json
from ...storage.store import FeatureStore
from ..neighbours.arriving import Neighbourhoods
from ..neighbours.columns import FeatureColumns, LabelColumns
from ..neighbours.input_store import InputStore
from ..neighbours.inputs import LINKED, Inputs, number_columns
from ..neighbours.label_codes import code_width
from ..neighbours.names import SetNames, has_neighbours
from ..nodes.transforms import Transforms, side_by_side
from .architecture import Architecture
from .description import ModelDescription
from .in_numpy import InNumpy
from .metrics import Decider
from .model import Model, finite

INPUTS = "inputs."  # before the names of the arrays of `Inputs`


def sets_record(store: FeatureStore, names: SetNames) -> Json:
    """What decides the meaning of the neighbour sets. A model needs the same in any store that it reads."""
    features = store.feature_table(names.features).details
    coding = store.feature_table(names.labels).details["coding"]
    return {"features": {key: value for key, value in features.items() if key != "everything"}, "coding": coding}


def unfitted_inputs(record: Json, transforms: Transforms) -> Inputs:
    features = FeatureColumns.of(record["features"])
    labels = LabelColumns(code_width=code_width(record["coding"]), directed=features.directed, types=features.types)
    return Inputs(features, labels, number_columns(transforms))


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


class WithEdges(Model):
    """A node's logits are a weighted sum of the graph-free network's and of those that read its neighbours.

    A node with no edge gets the graph-free network's alone, and its thresholds. `hidden` is that network's layer, a 1
    if the node has an edge, and the logits.
    With `everything`, it reads the sets of every edge and every known label.
    """

    def __init__(self, description: ModelDescription, arrays: Mapping[str, np.ndarray], everything: bool) -> None:
        super().__init__(description, arrays)
        self.record = description["edges"]
        self.everything = everything
        self.set_decider(replace(self.decider, thresholds=tuple(self.record["thresholds"])))
        self.inputs = replace(unfitted_inputs(self.record["sets"], self.transforms), arrays=_under(INPUTS, arrays))
        networks = self.record["networks"]
        self._networks = [
            (Architecture(**network["architecture"]), InNumpy(_under(f"{name}.", arrays)), network["sets"])
            for name, network in networks.items()
        ]
        self.sets = [*dict.fromkeys(["x", LINKED, *(name for one in networks.values() for name in one["sets"])])]

    def set_decider(self, decider: Decider) -> None:
        """For the nodes with edges."""
        self.decider = replace(decider, thresholds_alone=tuple(self.description["thresholds"]))
        self.record["thresholds"] = list(decider.thresholds)

    def rescale_logits(self, scale: float, shifts: np.ndarray) -> None:
        """Those of nodes with edges."""
        self.record["mixture"] = [scale * weight for weight in self.record["mixture"]]
        self.record["shifts"] = (scale * np.array(self.record["shifts"]) + shifts).tolist()

    def each_logits(self, values: Mapping[str, np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
        """The graph-free network's hidden layer; and its logits, followed by each other network's."""
        own = super().hidden([values["x"]])
        each = [super().logits(own)]
        for architecture, operations, sets in self._networks:
            hidden = architecture.hidden(operations, [values[name] for name in sets])
            each.append(operations.linear("head", hidden))
        return own, each

    def hidden(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        values = dict(zip(self.sets, inputs, strict=True))
        own, each = self.each_logits(values)
        mixed = np.array(self.record["shifts"], np.float32)
        for weight, logits in zip(self.record["mixture"], each, strict=True):
            mixed = mixed + weight * logits
        return side_by_side([own, values[LINKED], np.where(values[LINKED] > 0, mixed, each[0])])

    def alone(self, hidden: np.ndarray) -> np.ndarray:
        return hidden[:, -self.outputs - 1] == 0

    def logits(self, hidden: np.ndarray) -> np.ndarray:
        return finite(hidden[:, -self.outputs :].copy())

    def embeddings(self, hidden: np.ndarray) -> np.ndarray:
        """The graph-free network's, so that all nodes share one space."""
        return super().embeddings(hidden[:, : -self.outputs - 1])

    @cached_property
    def chunk_rows(self) -> int:
        return max(1, super().chunk_rows // 2)

    def labelled(self, store: FeatureStore) -> FeatureStore:
        """The store with the labels that the model's inputs are made from."""
        label_set = self.description["options"]["label_set"]
        return store if store.label_set == (label_set or OWN_LABELS) else store.view(label_set)

    def objection(self, store: FeatureStore) -> str | None:
        """Why it cannot read this store's edges, if it cannot."""
        if not has_neighbours(store.manifest):
            return f"{store.root} has no neighbour sets"
        label_set = self.description["options"]["label_set"]
        names = SetNames.of(store.setting, label_set or OWN_LABELS, self.everything)
        if names.labels not in store.sets:
            return f"{store.root} lacks the model's labels"
        is_scaled_alike = Transforms.from_json(store.manifest.transforms).blocks == self.transforms.blocks
        if not is_scaled_alike or sets_record(store, names) != self.record["sets"]:
            return f"{store.root} has other features or labels than the model's own store"
        return None

    def readable(self, store: FeatureStore) -> InputStore:
        store = store.stored if isinstance(store, InputStore) else store
        if objection := self.objection(store):
            raise InputError(f"{objection}. Give the store that the model was trained on, or train on this one.")
        return InputStore(Neighbourhoods(self.labelled(store), self.everything), self.inputs)
