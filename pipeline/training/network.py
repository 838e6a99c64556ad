"""The MLP, as functions of a dict of float32 weights: linear, ReLU, dropout, linear, and a linear head."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

Weights = dict[str, Tensor]
MASK_OFFSETS = 1 << 20


def new_layers(shapes: dict[str, tuple[int, int]], prefix: str = "") -> Weights:
    """Layers of shape (inputs, outputs), initialised as `nn.Linear` does."""
    weights = {}
    for name, (inputs, outputs) in shapes.items():
        bound = inputs**-0.5
        weights[f"{prefix}{name}.weight"] = torch.empty(inputs, outputs).uniform_(-bound, bound)
        weights[f"{prefix}{name}.bias"] = torch.empty(outputs).uniform_(-bound, bound)
    return weights


def new_network(widths: Sequence[int], hidden: int, embedding: int, classes: int, prefix: str = "") -> Weights:
    """Each input has its own first layer and an equal share of the hidden units. With none, the model is linear."""
    if not hidden:
        return new_layers({"head": (sum(widths), classes)}, prefix)
    share = -(-hidden // len(widths))
    first = {f"input{place}": (width, share) for place, width in enumerate(widths)}
    return new_layers({**first, "embed": (share * len(widths), embedding), "head": (embedding, classes)}, prefix)


class Masks:
    """Dropout masks. On a CPU a draw costs more than the layer before it, so each is a random cut of one long draw."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._draws: dict[tuple[float, torch.dtype], Tensor] = {}

    def like(self, values: Tensor, rate: float) -> Tensor:
        if values.is_cuda:
            return torch.empty_like(values).bernoulli_(1 - rate)
        key, count = (rate, values.dtype), values.numel()
        if key not in self._draws or len(self._draws[key]) < count + MASK_OFFSETS:
            # A longer draw starts with the shorter one, so a resumed run gets the same masks.
            words = np.random.SFC64([self.seed, 5]).random_raw((count + count // 8 + MASK_OFFSETS) // 4 + 1)
            self._draws[key] = torch.from_numpy(words.view(np.uint16) >= rate * 65536).to(values.dtype)
        offset = int(torch.randint(MASK_OFFSETS, ()))
        return self._draws[key][offset : offset + count].view(values.shape)


def _sparse_product(matrix: Any, dense: Tensor) -> Tensor:
    indices, offsets, data = map(torch.from_numpy, (matrix.indices, matrix.indptr[:-1], matrix.data))
    return embedding_bag(indices, dense, offsets, mode="sum", per_sample_weights=data)


class _SparseLinear(torch.autograd.Function):
    """A CSR batch times a weight. Word counts are about 1% non-zero, and the dense product is most of a step."""

    @staticmethod
    def forward(context: Any, weight: Tensor, matrix: Any) -> Tensor:
        context.matrix = matrix
        return _sparse_product(matrix, weight.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _sparse_product(context.matrix.T.tocsr(), gradient.contiguous()), None


class Network:
    """One step's view of some weights. Each is cast to the training precision once, however often it is used."""

    def __init__(
        self, weights: Weights, dtype: torch.dtype, masks: Masks | None = None, dropout: float = 0, prefix: str = ""
    ) -> None:
        self.weights, self.dtype, self.masks, self.prefix = weights, dtype, masks, prefix
        self.is_linear = f"{prefix}embed.weight" not in weights
        self.dropout = dropout if masks and not self.is_linear else 0
        self._cast: Weights = {}

    def _weight(self, name: str) -> Tensor:
        if name not in self._cast:
            self._cast[name] = self.weights[self.prefix + name].to(self.dtype)
        return self._cast[name]

    def _linear(self, name: str, values: Any, rate: float) -> Tensor:
        masks = self.masks if rate else None
        if isinstance(values, Tensor):
            if masks:
                values = values * masks.like(values, rate)
            gain = 1 / (1 - rate) if masks else 1
            return torch.addmm(self._weight(f"{name}.bias"), values, self._weight(f"{name}.weight"), alpha=gain)
        if masks:
            values = values.copy()
            values.data *= masks.like(torch.from_numpy(values.data), rate).numpy() / np.float32(1 - rate)
            values.eliminate_zeros()
        product = _SparseLinear.apply(self.weights[f"{self.prefix}{name}.weight"], values)
        return (product + self.weights[f"{self.prefix}{name}.bias"]).to(self.dtype)

    def first_layer(self, inputs: Sequence[Any], input_dropout: float = 0) -> Tensor:
        parts = [self._linear(f"input{place}", values, input_dropout) for place, values in enumerate(inputs)]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def activate(self, sums: Tensor) -> Tensor:
        """ReLU and dropout, in place, but without dropout's rescaling, which the next layer's weight takes."""
        if self.masks and self.dropout:
            # Zeroed before the ReLU and out of autograd's sight: the ReLU's gradient then drops the same units.
            sums.data.mul_(self.masks.like(sums, self.dropout))
        return sums.relu_()

    def hidden(self, inputs: Sequence[Any], input_dropout: float = 0) -> Tensor:
        if self.is_linear:
            return self._linear("head", inputs[0] if len(inputs) == 1 else torch.cat([*inputs], 1), input_dropout)
        return self.activate(self.first_layer(inputs, input_dropout))

    def _embed(self) -> Tensor:
        if "embed" not in self._cast:
            self._cast["embed"] = (self.weights[f"{self.prefix}embed.weight"] / (1 - self.dropout)).to(self.dtype)
        return self._cast["embed"]

    def embed(self, hidden: Tensor) -> Tensor:
        """Z less its bias. Its statistics do not depend on that, and bf16 would round the variance away beside it."""
        return hidden @ self._embed()

    def logits(self, hidden: Tensor, head: str = "head", frozen: bool = False) -> Tensor:
        """float32. The last two layers are multiplied together first, which is cheaper than forming Z."""
        if self.is_linear:
            return hidden.float()
        embed, bias = self._embed(), self.weights[f"{self.prefix}embed.bias"]
        if frozen:
            hidden, embed, bias = hidden.detach(), embed.detach(), bias.detach()
        offset = bias @ self.weights[f"{self.prefix}{head}.weight"] + self.weights[f"{self.prefix}{head}.bias"]
        return (hidden @ (embed @ self._weight(f"{head}.weight"))).float() + offset
