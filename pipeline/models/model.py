"""A trained model. It predicts with NumPy alone, in float32, wherever it was trained."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ...storage import model_file
from ...storage.errors import InputError
from ...storage.labels import lists_of
from ...storage.location import Location, PathLike
from ...storage.manifest import Json
from ..nodes.drift import Drift
from ..nodes.transforms import Transforms, side_by_side
from ..options import NodeTable
from ..sources.source import check_finite, chunk_rows, is_frame
from .membership import PREFIX, Membership
from .metrics import Decider

if TYPE_CHECKING:
    from ..sources.columns.new_nodes import NewNodes


class Model:
    """Weights are (inputs, outputs). Z = relu([X_0 input0, X_1 input1, ...]) embed, and the logits are Z head.

    A linear model has only the head. `description` holds the classes, the transforms and the record of training.
    """

    def __init__(self, description: Json, arrays: Mapping[str, np.ndarray]) -> None:
        self.description = description
        self.weights = {name: array for name, array in arrays.items() if not name.startswith(PREFIX)}
        self.membership = Membership.from_arrays(arrays)
        self.classes: list[Any] = description["classes"]
        self.sets: list[str] = description["sets"]
        self.method: str = description["options"]["method"]
        self.transforms = Transforms.from_json(description["transforms"])
        self.decider = Decider(description["multilabel"], description["positive"], tuple(description["thresholds"]))
        self._names = np.array(self.classes)

    def __repr__(self) -> str:
        return f"Model({self.method}, features={self.transforms.width}, classes={len(self.classes)})"

    def save(self, file: Location) -> None:
        nodes = self.membership.to_arrays() if self.membership else {}
        model_file.save(file, "model", self.description, self.weights | nodes)

    def threshold_record(self) -> Json:
        """For two classes: the one that is predicted where its probability is above `threshold`."""
        if self.decider.positive is None:
            return {}
        return {"positive": self.classes[self.decider.positive], "threshold": self.decider.thresholds[0]}

    def layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    @property
    def is_linear(self) -> bool:
        return "embed.weight" not in self.weights

    @cached_property
    def tail(self) -> tuple[np.ndarray, np.ndarray]:
        """From the hidden layer to the logits: the last two layers have nothing between them, so they are one."""
        head, offset = self.layer("head")
        if self.is_linear:
            return head, offset
        embed, bias = self.layer("embed")
        return embed @ head, bias @ head + offset

    def hidden(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """From scaled features, one matrix for each of `sets`."""
        if self.is_linear:
            return side_by_side(inputs)
        parts = []
        for place, values in enumerate(inputs):
            weight, bias = self.layer(f"input{place}")
            parts.append(values @ weight)
            parts[-1] += bias
        hidden = side_by_side(parts)
        return np.maximum(hidden, 0, out=hidden)

    def _logits(self, hidden: np.ndarray) -> np.ndarray:
        logits = hidden @ self.tail[0] + self.tail[1]
        if not math.isfinite(logits.sum()):
            raise InputError("A row's features are so large that the model's answer overflows. Check their units.")
        return logits

    def probabilities(self, hidden: np.ndarray) -> np.ndarray:
        logits = self._logits(hidden)
        if self.decider.multilabel:
            return 1 / (1 + np.exp(-np.maximum(logits, -80)))
        logits -= logits.max(axis=1, keepdims=True)
        np.exp(logits, out=logits)
        return logits / logits.sum(axis=1, keepdims=True)

    def embeddings(self, hidden: np.ndarray) -> np.ndarray:
        if self.is_linear:
            raise InputError(f"A {self.method} model with no hidden layer has no embeddings.")
        weight, bias = self.layer("embed")
        return hidden @ weight + bias

    def require_raw_input(self) -> None:
        if self.sets != ["x"]:
            raise InputError(
                f"This {self.method} model reads diffused features ({', '.join(self.sets)}), "
                "so it cannot take raw ones. "
                "Give it a store with those sets, or train with infomlp, distill or mlp for nodes with no edges."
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

    def new_nodes(self, given: Any, options: NodeTable) -> "NewNodes":
        from ..sources.columns.new_nodes import NewNodes

        self.require_raw_input()
        return NewNodes(given, self.transforms, options, self.description["columns"])

    def _frame_chunks(self, frame: Any) -> Iterator[np.ndarray]:
        nodes, is_empty = self.new_nodes(frame, NodeTable()), True
        nodes.reads_ids = False
        for _, parts in nodes:
            is_empty = False
            yield from self.hidden_of_raw(parts, nodes.drift)
        if is_empty:
            yield self.hidden([np.empty((0, self.transforms.width), np.float32)])
        nodes.drift.report("The data frame")

    def _array_chunks(self, data: Any) -> Iterator[np.ndarray]:
        self.require_raw_input()
        matrix, drift = data.tocsr() if hasattr(data, "tocsr") else np.atleast_2d(data), Drift(self.transforms)
        if len(matrix.shape) != 2 or matrix.shape[1] != self.transforms.width:
            raise InputError(
                f"The input has shape {matrix.shape}, but the model takes {self.transforms.width} features a row."
            )
        for start in range(0, max(matrix.shape[0], 1), self.chunk_rows):
            rows = matrix[start : start + self.chunk_rows]
            values = check_finite(rows, range(start, matrix.shape[0]), "The input", None)
            yield self.hidden([self.scaled(self.transforms.split(values), drift)])
        drift.report("The input")

    def _apply(self, function: Any, data: Any) -> np.ndarray:
        chunks = self._frame_chunks(data) if is_frame(data) else self._array_chunks(data)
        parts = [function(hidden) for hidden in chunks]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def predict_proba(self, data: Any) -> np.ndarray:
        """(nodes, classes), in the order of `classes`. `data` is unscaled: an array, a data frame or records."""
        return self._apply(self.probabilities, data)

    def embed(self, data: Any) -> np.ndarray:
        """The embeddings Z."""
        return self._apply(self.embeddings, data)

    def predict(self, data: Any) -> Any:
        """An array of class names, or for multi-label data a list of names for each node."""
        if self.decider.multilabel:
            return [self._names[row].tolist() for row in self.decider.decide(self.predict_proba(data))]
        ranked = self._logits if self.decider.positive is None else self.probabilities
        return self._names[self.decider.decide(self._apply(ranked, data))]

    def _confidence(self, chances: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """With two classes the odds are taken against the threshold's, so that the predicted class has at least 0.5."""
        if self.decider.positive is not None and self.membership is not None:  # format 1 gives the plain probability
            threshold = self.decider.thresholds[0]
            chances = chances * np.where(np.arange(2) == self.decider.positive, 1 - threshold, threshold)
            chances = (chances / chances.sum(axis=1, keepdims=True)).astype(np.float32)
        return chances[np.arange(len(decided)), decided]

    def table(
        self, ids: pa.Array, hidden: np.ndarray, probabilities: bool = False, embeddings: bool = False
    ) -> pa.Table:
        """The columns of a predictions file."""
        chances = self.probabilities(hidden)
        decided, names = self.decider.decide(chances), pa.array(self.classes)
        if self.decider.multilabel:
            counts = decided.sum(axis=1)
            answer, confidence = (
                lists_of(counts, names.take(np.nonzero(decided)[1])),
                lists_of(counts, chances[decided]),
            )
        else:
            answer, confidence = names.take(decided), self._confidence(chances, decided)
        columns = {"node_id": ids, "prediction": answer, "confidence": confidence}
        if probabilities or len(self.classes) == 2:
            columns |= {f"p_{name}": column for name, column in zip(self.classes, chances.T.copy())}
        if embeddings:
            values = self.embeddings(hidden)
            columns["embedding"] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        return pa.table(columns)


def load_model(path: PathLike | Location | Model) -> Model:
    """Open a model file. It needs neither torch nor Ray."""
    return path if isinstance(path, Model) else Model(*model_file.load(Location.of(path), "model"))
