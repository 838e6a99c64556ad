"""Two products that torch does not have, with their gradients."""

from typing import Any

import torch
from scipy.sparse import csr_matrix
from torch import Tensor
from torch.nn.functional import embedding_bag

from ..models.in_numpy import Diffusion


def _multiply(matrix: csr_matrix, dense: Tensor) -> Tensor:
    indices, offsets, data = map(torch.from_numpy, (matrix.indices, matrix.indptr[:-1], matrix.data))
    return embedding_bag(indices, dense, offsets, mode="sum", per_sample_weights=data)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, matrix: csr_matrix) -> Tensor:
        context.matrix = matrix
        return _multiply(matrix, weight.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _multiply(context.matrix.T.tocsr(), gradient.contiguous()), None


def sparse_product(matrix: csr_matrix, weight: Tensor) -> Tensor:
    """Word counts are about 1% non-zero, and their dense product would be most of a step."""
    return _SparseProduct.apply(weight, matrix)


class _Diffused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, diffusion: Diffusion) -> Tensor:
        context.diffusion = diffusion
        return torch.from_numpy(diffusion(values.detach().numpy()))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(context.diffusion(gradient.numpy())), None


def diffused(values: Tensor, diffusion: Diffusion) -> Tensor:
    """The operator has to be symmetric: its gradient is then the same diffusion."""
    return _Diffused.apply(values, diffusion)
