"""Dense products of a batch, in the forms that a CPU computes fastest. A large batch does not fit its caches."""

from typing import Any

import torch
from torch import Tensor

MANY_ROWS = 2048  # with fewer, the plain product is as fast
STRIP_COLUMNS = 128
NARROW_COLUMNS = 96
CACHED_VALUES = 1 << 17  # that a core multiplies and adds up without leaving its own cache


def _is_large(values: Tensor) -> bool:
    return values.is_cpu and len(values) >= MANY_ROWS


def gram(values: Tensor) -> Tensor:
    """`values.T @ values`. It is symmetric, so only the strips from its diagonal on are computed."""
    if not _is_large(values):
        return values.T @ values
    width = values.shape[1]
    out = values.new_empty(width, width)
    for first in range(0, width, STRIP_COLUMNS):
        strip = slice(first, first + STRIP_COLUMNS)
        part = values[:, strip].T @ values[:, first:]
        out[strip, first:] = part
        out[first:, strip] = part.T
    return out


def column_dots(left: Tensor, right: Tensor) -> Tensor:
    """The dot product of each column of `left` with the same column of `right`."""
    if not _is_large(left):
        return (left * right).sum(0)
    rows = max(CACHED_VALUES * torch.get_num_threads() // left.shape[1], 1)
    parts = [(one * other).sum(0) for one, other in zip(left.split(rows), right.split(rows))]
    return torch.stack(parts).sum(0)


class _NarrowProduct(torch.autograd.Function):
    """For a layer with few outputs, the weights' gradient is up to twice as fast when it is computed transposed."""

    @staticmethod
    def forward(context: Any, values: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(values, weight)
        return values @ weight

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        values, weight = context.saved_tensors
        wants_values, wants_weight = context.needs_input_grad
        return gradient @ weight.T if wants_values else None, (gradient.T @ values).T if wants_weight else None


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None, scale: float = 1) -> Tensor:
    """`scale * values @ weight + bias`."""
    is_narrow = _is_large(values) and weight.shape[1] <= NARROW_COLUMNS
    if bias is not None and not is_narrow:
        return torch.addmm(bias, values, weight, alpha=scale)
    if scale != 1:
        weight = weight * scale
    product = _NarrowProduct.apply(values, weight) if is_narrow else values @ weight
    return product if bias is None else product.add_(bias)
