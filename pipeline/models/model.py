"""A trained model. It predicts with NumPy alone, in float32, wherever it was trained."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pyarrow as pa

from ...storage import model_file
from ...storage.errors import InputError
from ...storage.location import Location, PathLike
from ...storage.store import FeatureStore
from ..nodes.targets import TargetScale
from ..nodes.transforms import Transforms
from ..options import TableInput, Tables
from ..results import ClassName, Threshold
from ..runtime.progress import log
from ..sources.source import chunk_rows, is_frame
from .architecture import Architecture
from .description import ModelDescription
from .in_numpy import InNumpy
from .intake import Intake, Nodes, ScaledChunk
from .membership import PREFIX, Membership
from .metrics import Decider, Outcome

if TYPE_CHECKING:
    from ..sources.columns.edge_lists import EdgeList

# A table with two columns of ids, or pairs of ids.
EdgeInput = TableInput | Iterable[Sequence[object]] | np.ndarray
Store = FeatureStore | PathLike | None
NO_EDGES = "--store is read only for the nodes that edges lead to. Give --edges too, or leave it out."
LOWEST_LOGIT = -80  # the exponential of a little more overflows float32


class EdgeReader(Protocol):
    """A model on a store, for new nodes that come with edges."""

    @property
    def model(self) -> "Model": ...

    def hidden(
        self, chunks: Iterable[ScaledChunk], edges: "Tables | EdgeList", origin: object, notes: list[str]
    ) -> Iterator[tuple[pa.Array, np.ndarray]]: ...


def _applied(function: Callable[[np.ndarray], np.ndarray], chunks: Iterator[np.ndarray]) -> np.ndarray:
    parts = [function(hidden) for hidden in chunks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def finite(logits: np.ndarray) -> np.ndarray:
    if not math.isfinite(np.add.reduce(logits, axis=None)):
        raise InputError("A row's features are so large that the model's answer overflows. Check their units.")
    return logits


class Model:
    """Its `architecture` says how the `weights` are used, and its `description` has the classes and the transforms."""

    def __init__(self, description: ModelDescription, arrays: Mapping[str, np.ndarray]) -> None:
        self.description = description
        self.weights = {name: array for name, array in arrays.items() if not name.startswith(PREFIX)}
        self.membership = Membership.from_arrays(arrays)
        if "architecture" in description:
            self.architecture = Architecture(**description["architecture"])
        else:
            self.architecture = Architecture(layers=1 if "embed.weight" in arrays else 0)
        self.classes = description["classes"]
        self.target = TargetScale(**description["target"]) if "target" in description else None
        self.sets = description["sets"]
        self.method: str = description["options"]["method"]
        self.transforms = Transforms.from_json(description["transforms"])
        self.decider = Decider(description["multilabel"], description["positive"], tuple(description["thresholds"]))
        self._operations = InNumpy(self.weights)
        self.class_names = np.array(self.classes)

    def __repr__(self) -> str:
        answers = "regression" if self.target else f"classes={len(self.classes)}"
        return f"Model({self.method}, features={self.transforms.width}, {answers})"

    def save(self, file: Location) -> None:
        nodes = self.membership.to_arrays() if self.membership else {}
        model_file.save(file, "model", dict(self.description), self.weights | nodes)

    def threshold_record(self) -> Threshold:
        """For two classes: the one that is predicted where its probability is above `threshold`."""
        if self.decider.positive is None:
            return {}
        record = Threshold(positive=self.classes[self.decider.positive], threshold=self.decider.thresholds[0])
        if self.decider.thresholds_alone:
            record["threshold_without_edges"] = self.decider.thresholds_alone[0]
        return record

    def set_decider(self, decider: Decider) -> None:
        self.decider = decider
        self.description["thresholds"] = list(decider.thresholds)

    def rescale_logits(self, scale: float, shifts: np.ndarray) -> None:
        """Make them `scale * logits + shifts`, in the last layer itself, so that every use of the model follows."""
        weight, bias = self.layer("head")
        self.weights["head.weight"] = (scale * weight).astype(np.float32)
        self.weights["head.bias"] = (scale * bias + shifts).astype(np.float32)
        vars(self).pop("tail", None)  # cached from the old weights

    @property
    def priors(self) -> np.ndarray:
        return np.array(self.description["priors"])

    @property
    def outputs(self) -> int:
        return 1 if self.target else len(self.classes)

    def layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    @property
    def needs_graph(self) -> bool:
        return self.sets != ["x"] or self.architecture.diffuses

    @property
    def has_embedding(self) -> bool:
        return self.architecture.has_embedding and not self.architecture.is_linear

    @cached_property
    def tail(self) -> tuple[np.ndarray, np.ndarray]:
        """From the hidden layer to the logits: the last two layers have nothing between them, so they are one."""
        head, offset = self.layer("head")
        if not self.has_embedding:
            return head, offset
        embed, bias = self.layer("embed")
        return embed @ head, bias @ head + offset

    def hidden(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """From scaled features, one matrix for each of `sets`."""
        return self.architecture.hidden(self._operations, inputs)

    def alone(self, hidden: np.ndarray) -> np.ndarray | None:
        """Of a model that reads edges where there are any, the nodes that have none."""
        return None

    def outcome(self, truth: np.ndarray, hidden: np.ndarray, classes: int) -> Outcome:
        return Outcome(truth, self.answers(hidden), classes, self.alone(hidden))

    def logits(self, hidden: np.ndarray) -> np.ndarray:
        return finite(hidden.dot(self.tail[0]) + self.tail[1])

    def require_classes(self) -> None:
        if self.target:
            raise InputError("This model predicts a number, so it has no probabilities. Ask for its predictions alone.")

    def answers(self, hidden: np.ndarray) -> np.ndarray:
        """What is scored: the probabilities, or a number for each node in the user's units."""
        return self.target.unscaled(self.logits(hidden)[:, 0]) if self.target else self.probabilities(hidden)

    def probabilities(self, hidden: np.ndarray) -> np.ndarray:
        self.require_classes()
        logits = self.logits(hidden)
        if self.decider.multilabel:
            return 1 / (1 + np.exp(-np.maximum(logits, LOWEST_LOGIT)))
        logits -= np.maximum.reduce(logits, axis=1, keepdims=True)
        np.exp(logits, out=logits)
        return logits / np.add.reduce(logits, axis=1, keepdims=True)

    def embeddings(self, hidden: np.ndarray) -> np.ndarray:
        if self.architecture.is_linear:
            raise InputError(f"A {self.method} model with no hidden layer has no embeddings.")
        return self._operations.linear("embed", hidden) if self.has_embedding else hidden

    def require_raw_input(self) -> None:
        if self.needs_graph:
            raise InputError(
                f"This {self.method} model reads diffused features, so it cannot take raw ones. "
                "Give it a store, or train with infomlp, distill or mlp for nodes with no edges."
            )

    @cached_property
    def chunk_rows(self) -> int:
        """Rows to classify at once. The widest layer decides, which may be the classes."""
        return chunk_rows(max(self.transforms.width, *self.tail[0].shape))

    @cached_property
    def intake(self) -> Intake:
        return Intake(self.transforms, self.description["columns"], self.chunk_rows)

    def on_store(self, store: FeatureStore, everything: bool = False) -> "Model":
        """What answers for a store's own nodes. With `everything`, it may use every edge and every known label."""
        return self

    def readable(self, store: FeatureStore) -> FeatureStore:
        """The store, with each of `sets`."""
        return store

    def arrivals(self, store: Store) -> EdgeReader:
        """What answers for new nodes that have edges to the nodes of `store`."""
        raise InputError(f"This {self.method} model cannot use new nodes' edges. Train with --method hybrid.")

    def _hidden_with_edges(self, arrivals: EdgeReader, data: Nodes, edges: EdgeInput) -> Iterator[np.ndarray]:
        from ..sources.columns.edge_lists import EdgeList, as_edge_list

        listed = as_edge_list(edges)
        given = listed if isinstance(listed, EdgeList) else Tables.take({"edges": listed})
        origin = "The data frame" if is_frame(data) else "The input"
        notes: list[str] = []
        for _, hidden in arrivals.hidden(self.intake.chunks(data, reads_ids=True), given, origin, notes):
            yield hidden
        for note in notes:
            log.warning(note)

    def _hidden_of(self, data: Nodes, edges: EdgeInput | None, store: Store) -> tuple["Model", Iterator[np.ndarray]]:
        """The model that answers, and its hidden layer in chunks."""
        self.require_raw_input()
        if edges is not None:
            arrivals = self.arrivals(store)
            return arrivals.model, self._hidden_with_edges(arrivals, data, edges)
        if store is not None:
            raise InputError(NO_EDGES)
        return self, (self.hidden([x]) for _, x in self.intake.chunks(data))

    def predict_proba(self, data: Nodes, *, edges: EdgeInput | None = None, store: Store = None) -> np.ndarray:
        """(nodes, classes), in the order of `classes`. `data` is unscaled: an array, a data frame or records.

        A hybrid model also takes the nodes' `edges`, to each other and to the nodes of its `store`. For many calls,
        give the same open `FeatureStore`.
        """
        model, chunks = self._hidden_of(data, edges, store)
        return _applied(model.probabilities, chunks)

    def embed(self, data: Nodes) -> np.ndarray:
        """The embeddings Z."""
        return _applied(self.embeddings, self._hidden_of(data, None, None)[1])

    def predict(
        self, data: Nodes, *, edges: EdgeInput | None = None, store: Store = None
    ) -> np.ndarray | list[list[ClassName]]:
        """An array of class names or of numbers, or for multi-label data a list of names for each node."""
        model, chunks = self._hidden_of(data, edges, store)
        if self.target:
            return _applied(model.answers, chunks)
        ranked = model.probabilities if model.decider.has_thresholds else model.logits
        decided = _applied(lambda hidden: model.decider.decide(ranked(hidden), model.alone(hidden)), chunks)
        names = self.class_names
        return [names[row].tolist() for row in decided] if self.decider.multilabel else names[decided]
