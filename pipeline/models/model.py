"""A trained model. It predicts with NumPy alone, in float32, wherever it was trained."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage import model_file
from ...storage.errors import InputError
from ...storage.labels import lists_of
from ...storage.location import Location, PathLike
from ...storage.manifest import Json
from ..sources.source import check_finite, chunk_rows
from ..transforms import Transforms
from .metrics import Decider


class Model:
    """Weights are (inputs, outputs). Z = relu([X_0 input0, X_1 input1, ...]) embed, and the logits are Z head.

    A linear model has only the head. `description` holds the classes, the transforms and the record of training.
    """

    def __init__(self, description: Json, weights: Mapping[str, np.ndarray]) -> None:
        self.description, self.weights = description, dict(weights)
        self.classes: list[Any] = description["classes"]
        self.sets: list[str] = description["sets"]
        self.method: str = description["options"]["method"]
        self.transforms = Transforms.from_json(description["transforms"])
        self.decider = Decider(description["multilabel"], description["positive"], tuple(description["thresholds"]))
        self._names = np.array(self.classes)

    def __repr__(self) -> str:
        return f"Model({self.method}, features={self.transforms.width}, classes={len(self.classes)})"

    def save(self, file: Location) -> None:
        model_file.save(file, "model", self.description, self.weights)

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
            return inputs[0] if len(inputs) == 1 else np.hstack(inputs)
        parts = []
        for place, values in enumerate(inputs):
            weight, bias = self.layer(f"input{place}")
            parts.append(values @ weight)
            parts[-1] += bias
        hidden = parts[0] if len(parts) == 1 else np.hstack(parts)
        return np.maximum(hidden, 0, out=hidden)

    def _logits(self, hidden: np.ndarray) -> np.ndarray:
        return hidden @ self.tail[0] + self.tail[1]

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

    def scaled(self, raw: Any, origin: object = "The input", first: int = 0) -> np.ndarray:
        """Rows of unscaled features, checked and scaled, in a new array."""
        if len(raw.shape) != 2 or raw.shape[1] != self.transforms.width:
            raise InputError(
                f"{origin} has shape {raw.shape}, but the model takes {self.transforms.width} features a row."
            )
        values = check_finite(raw, range(first, first + raw.shape[0]), origin)
        return self.transforms.scale(values if values.flags.owndata and values is not raw else values.copy("K"))

    def _hidden_chunks(self, data: Any) -> Iterator[np.ndarray]:
        self.require_raw_input()
        if hasattr(data, "__arrow_c_stream__"):
            from ..sources.tables.new_nodes import frame_features

            chunks = frame_features(data, self.transforms.blocks)
        else:
            matrix = data.tocsr() if hasattr(data, "tocsr") else np.atleast_2d(data)
            step = chunk_rows(self.transforms.width)
            chunks = (matrix[start : start + step] for start in range(0, max(matrix.shape[0], 1), step))
        first = 0
        for raw in chunks:
            yield self.hidden([self.scaled(raw, first=first)])
            first += raw.shape[0]

    def _apply(self, function: Any, data: Any) -> np.ndarray:
        parts = [function(hidden) for hidden in self._hidden_chunks(data)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def predict_proba(self, data: Any) -> np.ndarray:
        """(nodes, classes), in the order of `classes`. `data` is an array of unscaled features, or a data frame."""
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
            answer, confidence = names.take(decided), chances[np.arange(len(decided)), decided]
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
