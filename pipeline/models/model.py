"""A trained model. It predicts with NumPy alone, in float32, wherever it was trained."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from ...storage import model_file
from ...storage.errors import InputError
from ...storage.labels import lists_of
from ...storage.location import Location, PathLike
from ..nodes.drift import Drift
from ..nodes.targets import TargetScale
from ..nodes.transforms import Transforms, side_by_side
from ..options import NodeTable, TableInput
from ..results import ClassName, Threshold
from ..sources.source import check_finite, chunk_rows, is_frame
from .architecture import Architecture
from .description import ModelDescription
from .in_numpy import InNumpy
from .membership import PREFIX, Membership
from .metrics import Decider

if TYPE_CHECKING:
    from ..sources.columns.new_nodes import NewNodes

# Unscaled features: an array, a sparse matrix, a data frame or records.
Nodes = ArrayLike | TableInput
LOWEST_LOGIT = -80  # the exponential of a little more overflows float32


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
        self._names = np.array(self.classes)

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
        return {"positive": self.classes[self.decider.positive], "threshold": self.decider.thresholds[0]}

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

    def logits(self, hidden: np.ndarray) -> np.ndarray:
        logits = hidden @ self.tail[0] + self.tail[1]
        if not math.isfinite(logits.sum()):
            raise InputError("A row's features are so large that the model's answer overflows. Check their units.")
        return logits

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
        logits -= logits.max(axis=1, keepdims=True)
        np.exp(logits, out=logits)
        return logits / logits.sum(axis=1, keepdims=True)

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

    def scaled(self, parts: Sequence[np.ndarray], drift: Drift) -> np.ndarray:
        """Scaled rows from each block's unscaled ones, which are left as they are."""
        scaled = []
        for place, (scaler, part) in enumerate(zip(self.transforms.scalers, parts)):
            with np.errstate(over="ignore", invalid="ignore"):
                values = scaler.standardise(part.astype(scaler.dtype))
            drift.measure(place, values)
            if scaler.may_pass_limits(values):
                drift.count_outliers(place, values)
                scaler.bound(values)
            values = values.astype(np.float32, copy=False)
            if scaler.block.scale == "l2":
                scaler.divide(values, scaler.norms(values))
            scaled.append(values)
        return side_by_side(scaled)

    def hidden_of_raw(self, parts: Sequence[np.ndarray], drift: Drift) -> Iterator[np.ndarray]:
        for start in range(0, max(len(parts[0]), 1), self.chunk_rows):
            yield self.hidden([self.scaled([part[start : start + self.chunk_rows] for part in parts], drift)])

    def new_nodes(self, given: object, options: NodeTable) -> "NewNodes":
        from ..sources.columns.new_nodes import NewNodes

        self.require_raw_input()
        return NewNodes(given, self.transforms, options, self.description["columns"])

    def _frame_chunks(self, frame: object) -> Iterator[np.ndarray]:
        nodes = self.new_nodes(frame, NodeTable())
        is_empty = True
        nodes.reads_ids = False
        for _, parts in nodes:
            is_empty = False
            yield from self.hidden_of_raw(parts, nodes.drift)
        if is_empty:
            yield self.hidden([np.empty((0, self.transforms.width), np.float32)])
        nodes.drift.report("The data frame")

    def _array_chunks(self, data: Any) -> Iterator[np.ndarray]:
        self.require_raw_input()
        matrix = data.tocsr() if hasattr(data, "tocsr") else np.atleast_2d(data)
        drift = Drift(self.transforms)
        if len(matrix.shape) != 2 or matrix.shape[1] != self.transforms.width:
            raise InputError(
                f"The input has shape {matrix.shape}, but the model takes {self.transforms.width} features a row."
            )
        for start in range(0, max(matrix.shape[0], 1), self.chunk_rows):
            rows = matrix[start : start + self.chunk_rows]
            values = check_finite(rows, range(start, matrix.shape[0]), "The input", None)
            yield self.hidden([self.scaled(self.transforms.split(values), drift)])
        drift.report("The input")

    def _apply(self, function: Callable[[np.ndarray], np.ndarray], data: Nodes) -> np.ndarray:
        chunks = self._frame_chunks(data) if is_frame(data) else self._array_chunks(data)
        parts = [function(hidden) for hidden in chunks]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def predict_proba(self, data: Nodes) -> np.ndarray:
        """(nodes, classes), in the order of `classes`. `data` is unscaled: an array, a data frame or records."""
        return self._apply(self.probabilities, data)

    def embed(self, data: Nodes) -> np.ndarray:
        """The embeddings Z."""
        return self._apply(self.embeddings, data)

    def predict(self, data: Nodes) -> np.ndarray | list[list[ClassName]]:
        """An array of class names or of numbers, or for multi-label data a list of names for each node."""
        if self.target:
            return self._apply(self.answers, data)
        if self.decider.multilabel:
            return [self._names[row].tolist() for row in self.decider.decide(self.predict_proba(data))]
        ranked = self.logits if self.decider.positive is None else self.probabilities
        return self._names[self.decider.decide(self._apply(ranked, data))]

    def _confidence(self, chances: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """With two classes the odds are taken against the threshold's, so that the predicted class has at least 0.5."""
        if self.decider.positive is not None and self.membership is not None:  # format 1 gives the plain probability
            threshold = self.decider.thresholds[0]
            chances = chances * np.where(np.arange(2) == self.decider.positive, 1 - threshold, threshold)
            chances = (chances / chances.sum(axis=1, keepdims=True)).astype(np.float32)
        return chances[np.arange(len(decided)), decided]

    def _class_columns(self, chances: np.ndarray, probabilities: bool) -> dict[str, pa.Array | np.ndarray]:
        decided = self.decider.decide(chances)
        names = pa.array(self.classes)
        if self.decider.multilabel:
            counts = decided.sum(axis=1)
            answer = lists_of(counts, names.take(np.nonzero(decided)[1]))
            confidence = lists_of(counts, chances[decided])
        else:
            answer = names.take(decided)
            confidence = self._confidence(chances, decided)
        columns = {"prediction": answer, "confidence": confidence}
        if probabilities or len(self.classes) == 2:
            columns |= {f"p_{name}": column for name, column in zip(self.classes, chances.T.copy())}
        return columns

    def table(
        self, ids: pa.Array, hidden: np.ndarray, probabilities: bool = False, embeddings: bool = False
    ) -> pa.Table:
        """The columns of a predictions file."""
        answers = self.answers(hidden)
        columns = {"node_id": ids}
        columns |= {"prediction": answers} if self.target else self._class_columns(answers, probabilities)
        if embeddings:
            values = self.embeddings(hidden)
            columns["embedding"] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        return pa.table(columns)


def load_model(path: PathLike | Location | Model) -> Model:
    """Open a model file. It needs neither torch nor Ray."""
    if isinstance(path, Model):
        return path
    description, arrays = model_file.load(Location.of(path), "model")
    return Model(cast(ModelDescription, description), arrays)
