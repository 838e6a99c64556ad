"""A graph's arrays as tensors, for the peers in PyG."""

import warnings

import numpy as np
import torch

warnings.filterwarnings("ignore", "Sparse")


def sparse(matrix, device):
    """In CSR form, with which PyG's layers are quickest."""
    matrix = matrix.tocsr().astype(np.float32)
    indices = (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64))
    return torch.sparse_csr_tensor(*indices, matrix.data, matrix.shape, device=device)


def class_codes(graph, device):
    return torch.tensor(np.unique(graph.labels, return_inverse=True)[1], device=device)


def accuracy(logits, classes, rows):
    return (logits[rows].argmax(1) == classes[rows]).float().mean().item()


def chosen_device(device):
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
