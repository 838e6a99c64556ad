"""A network's operations in torch, for training: functions of a dict of float32 weights."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor
from torch.nn import functional

from ..models.architecture import NORM_EPSILON, Architecture
from ..models.in_numpy import Diffusion
from .dropout import Masks
from .matrices import linear, scaled_with_product
from .products import diffused, sparse_product

Weights = dict[str, Tensor]
type Rows = Tensor | csr_matrix  # a batch of features; word counts stay sparse


def new_layers(shapes: dict[str, tuple[int, int]], prefix: str = "") -> Weights:
    """Linear layers of shape (inputs, outputs), initialised as `nn.Linear` does."""
    weights = {}
    for name, (inputs, outputs) in shapes.items():
        bound = inputs**-0.5
        weights[f"{prefix}{name}.weight"] = torch.empty(inputs, outputs).uniform_(-bound, bound)
        weights[f"{prefix}{name}.bias"] = torch.empty(outputs).uniform_(-bound, bound)
    return weights


def new_network(
    architecture: Architecture, widths: Sequence[int], hidden: int, embedding: int, classes: int, prefix: str = ""
) -> Weights:
    shapes = architecture.linear_shapes(widths, hidden, embedding, classes)
    weights = new_layers(shapes, prefix)
    for name in architecture.norm_layers():
        units = shapes["input0"][1] * len(widths)
        weights[f"{prefix}{name}.weight"] = torch.ones(units)
        weights[f"{prefix}{name}.bias"] = torch.zeros(units)
    return weights


def centred(weights: Weights, layer: str, mean: Tensor, scale: float = 1) -> Weights:
    """Weights that give on raw rows what `layer` gives on (rows - mean) * scale. Sparse rows so stay sparse."""
    weight, shift = scaled_with_product(weights[f"{layer}.weight"], scale, mean)
    return weights | {f"{layer}.weight": weight, f"{layer}.bias": weights[f"{layer}.bias"] - shift}


class Network:
    """One step's view of some weights. Each is cast to the training precision once, however often it is used.

    Dropout here only zeroes units. The next layer makes up for the lost share, which saves a pass over the batch.
    """

    def __init__(
        self,
        architecture: Architecture,
        weights: Weights,
        dtype: torch.dtype,
        masks: Masks | None = None,
        dropout: float = 0,
        prefix: str = "",
        diffusion: Diffusion | None = None,
    ) -> None:
        self.architecture = architecture
        self.weights = weights
        self.dtype = dtype
        self.masks = masks
        self.dropout = 0 if masks is None or architecture.is_linear else dropout
        self.prefix = prefix
        self.diffusion = diffusion
        self._input_dropout: dict[str, float] = {}  # by layer
        self._cast: Weights = {}
        self.needs_embedding = False  # whether the loss reads Z of every row, so that the logits can start from it
        self._embeddings: dict[Tensor, Tensor] = {}  # by the hidden layer's identity

    def without_dropout(self) -> "Network":
        return Network(self.architecture, self.weights, self.dtype, prefix=self.prefix, diffusion=self.diffusion)

    def _exact(self, name: str) -> Tensor:
        return self.weights[self.prefix + name]

    def _rounded(self, name: str) -> Tensor:
        if name not in self._cast:
            self._cast[name] = self._exact(name).to(self.dtype)
        return self._cast[name]

    def _dense_linear(self, layer: str, values: Tensor, dropped: float) -> Tensor:
        weight = self._rounded(f"{layer}.weight")
        bias = self._rounded(f"{layer}.bias")
        return linear(values, weight, bias, 1 / (1 - dropped))

    def _input_linear(self, layer: str, values: Rows) -> Tensor:
        rate = self._input_dropout[layer] if self.masks else 0
        if isinstance(values, Tensor):
            if self.masks and rate:
                values = values * self.masks.like(values, rate)
            return self._dense_linear(layer, values, rate)
        if self.masks and rate:
            values = values.copy()
            values.data *= self.masks.like(torch.from_numpy(values.data), rate).numpy() / np.float32(1 - rate)
            values.eliminate_zeros()
        product = sparse_product(values, self._exact(f"{layer}.weight"))
        return (product + self._exact(f"{layer}.bias")).to(self.dtype)

    def linear(self, layer: str, values: Rows) -> Tensor:
        if layer.startswith("hidden"):
            return self._dense_linear(layer, values, self.dropout)
        return self._input_linear(layer, values)

    def side_by_side(self, parts: Sequence[Tensor]) -> Tensor:
        return parts[0] if len(parts) == 1 else torch.cat(list(parts), 1)

    def normalise(self, layer: str, values: Tensor) -> Tensor:
        weight = self._rounded(f"{layer}.weight")
        bias = self._rounded(f"{layer}.bias")
        return functional.layer_norm(values, weight.shape, weight, bias, NORM_EPSILON)

    def activate(self, values: Tensor) -> Tensor:
        """ReLU and dropout, in place."""
        if self.masks and self.dropout:
            # Zeroed before the ReLU and out of autograd's sight: the ReLU's gradient then drops the same units.
            values.data.mul_(self.masks.like(values, self.dropout))
        return values.relu_()

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second

    def diffuse(self, values: Tensor) -> Tensor:
        assert self.diffusion is not None
        return diffused(values - values.mean(0), self.diffusion)

    def first_sums(self, inputs: Sequence[Rows], input_dropout: float | Sequence[float] = 0) -> Tensor:
        """`input_dropout` is one rate, or one for each input."""
        rates = input_dropout if isinstance(input_dropout, Sequence) else [input_dropout] * len(inputs)
        self._input_dropout = {f"input{place}": rate for place, rate in enumerate(rates)}
        return self.architecture.first_sums(self, inputs)

    def hidden_from(self, first_sums: Tensor) -> Tensor:
        """This overwrites `first_sums`."""
        return self.architecture.hidden_from(self, first_sums)

    def hidden(self, inputs: Sequence[Rows], input_dropout: float = 0) -> Tensor:
        """The last hidden layer. A linear model has none, and gives its logits."""
        if self.architecture.is_linear:
            self._input_dropout = {"head": input_dropout}
            return self._input_linear("head", self.side_by_side(inputs))
        return self.hidden_from(self.first_sums(inputs, input_dropout))

    def _embedding_weight(self) -> Tensor:
        if "embed" not in self._cast:
            self._cast["embed"] = (self._exact("embed.weight") / (1 - self.dropout)).to(self.dtype)
        return self._cast["embed"]

    def embed(self, hidden: Tensor) -> Tensor:
        """The embedding Z, without its bias.

        The losses on Z centre it, so the bias changes nothing, and in bf16 adding it would round Z's variance away.
        """
        if hidden not in self._embeddings:
            self._embeddings[hidden] = linear(hidden, self._embedding_weight())
        return self._embeddings[hidden]

    def logits(self, hidden: Tensor, head: str = "head", frozen: bool = False) -> Tensor:
        """In float32. With `frozen`, only the head learns from them."""
        if self.architecture.is_linear:
            return hidden.float()
        if not self.architecture.has_embedding:
            return self._dense_linear(head, hidden, self.dropout).float()
        embed = self._embedding_weight()
        bias = self._exact("embed.bias")
        if frozen:
            hidden = hidden.detach()
            embed = embed.detach()
            bias = bias.detach()
        offset = bias @ self._exact(f"{head}.weight") + self._exact(f"{head}.bias")
        weight = self._rounded(f"{head}.weight")
        if self.needs_embedding and not frozen:
            return linear(self.embed(hidden), weight).float() + offset
        # Nothing lies between the last two layers, and multiplying them together is cheaper than forming Z.
        return linear(hidden, embed @ weight).float() + offset
