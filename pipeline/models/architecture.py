"""The one description of a network. torch, NumPy and ONNX each supply the operations, and follow the order here.

    inputs -> a linear layer each -> side by side -> [normalise] -> ReLU, dropout
           -> further hidden layers, perhaps as residual blocks -> the embedding Z -> the head's logits

Every weight has the shape (inputs, outputs).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

NORM_EPSILON = 1e-5  # torch's and ONNX's default


class Operations[Values](Protocol):
    """What a library has to supply. `layer` names the weights."""

    def linear(self, layer: str, values: Values) -> Values: ...

    def side_by_side(self, parts: Sequence[Values]) -> Values: ...

    def normalise(self, layer: str, values: Values) -> Values: ...

    def activate(self, values: Values) -> Values: ...

    def add(self, first: Values, second: Values) -> Values: ...

    def diffuse(self, values: Values) -> Values: ...


@dataclass(frozen=True, kw_only=True)
class Architecture:
    layers: int = 1  # hidden ones; with none, the model is linear
    normalisation: str = "none"
    residual: bool = False
    has_embedding: bool = True  # whether a linear layer, Z, lies between the last hidden layer and the head
    diffuses: bool = False  # whether each layer's input is centred and diffused over the graph, as in GPCANet

    @property
    def is_linear(self) -> bool:
        return self.layers == 0

    def linear_shapes(
        self, widths: Sequence[int], hidden: int, embedding: int, classes: int
    ) -> dict[str, tuple[int, int]]:
        """Each linear layer's (inputs, outputs), in order. The inputs share the hidden units equally."""
        if self.is_linear:
            return {"head": (sum(widths), classes)}
        share = -(-hidden // len(widths))
        units = share * len(widths)
        shapes = {f"input{place}": (width, share) for place, width in enumerate(widths)}
        shapes |= {f"hidden{depth}": (units, units) for depth in range(1, self.layers)}
        if self.has_embedding:
            return shapes | {"embed": (units, embedding), "head": (embedding, classes)}
        return shapes | {"head": (units, classes)}

    def norm_layers(self) -> list[str]:
        if self.normalisation == "none":
            return []
        return [f"norm{depth}" for depth in range(self.layers)]

    def first_sums[Values](self, operations: Operations[Values], inputs: Sequence[Values]) -> Values:
        """The first hidden layer, before its activation. A diffusing network's inputs come diffused already."""
        parts = [operations.linear(f"input{place}", values) for place, values in enumerate(inputs)]
        return operations.side_by_side(parts)

    def _finish_layer[Values](self, operations: Operations[Values], depth: int, sums: Values) -> Values:
        if self.normalisation != "none":
            sums = operations.normalise(f"norm{depth}", sums)
        return operations.activate(sums)

    def hidden_from[Values](self, operations: Operations[Values], first_sums: Values) -> Values:
        """The last hidden layer."""
        values = self._finish_layer(operations, 0, first_sums)
        for depth in range(1, self.layers):
            given = operations.diffuse(values) if self.diffuses else values
            block = self._finish_layer(operations, depth, operations.linear(f"hidden{depth}", given))
            values = operations.add(values, block) if self.residual else block
        return values

    def hidden[Values](self, operations: Operations[Values], inputs: Sequence[Values]) -> Values:
        """What the embedding and the head read. For a linear model, that is the inputs themselves."""
        if self.is_linear:
            return operations.side_by_side(inputs)
        return self.hidden_from(operations, self.first_sums(operations, inputs))
