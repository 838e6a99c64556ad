"""Dense products whose gradients a CPU computes faster in another form than torch's own."""

from typing import Any

import torch
from torch import Tensor

MANY_ROWS = 2048  # with fewer, the plain product is as fast
NARROW_COLUMNS = 96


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
    is_narrow = values.is_cpu and len(values) >= MANY_ROWS and weight.shape[1] <= NARROW_COLUMNS
    if bias is not None and not is_narrow:
        return torch.addmm(bias, values, weight, alpha=scale)
    if scale != 1:
        weight = weight * scale
    product = _NarrowProduct.apply(values, weight) if is_narrow else values @ weight
    return product if bias is None else product.add_(bias)


class _ScaledWithProduct(torch.autograd.Function):
    """Both gradients join in one pass over the weights. Apart they take four, a tenth of a step on wide features."""

    @staticmethod
    def forward(context: Any, weight: Tensor, scale: float, row: Tensor) -> tuple[Tensor, Tensor]:
        context.scale = scale
        context.row = row
        scaled = weight.detach() if scale == 1 else weight * scale
        return scaled, row @ scaled

    @staticmethod
    def backward(context: Any, of_scaled: Tensor, of_product: Tensor) -> tuple[Tensor, None, None]:
        return of_scaled.addr_(context.row, of_product, beta=context.scale, alpha=context.scale), None, None


def scaled_with_product(weight: Tensor, scale: float, row: Tensor) -> tuple[Tensor, Tensor]:
    """`scale * weight`, and a constant `row` times that. The first is for products alone: its gradient is reused."""
    return _ScaledWithProduct.apply(weight, scale, row)
