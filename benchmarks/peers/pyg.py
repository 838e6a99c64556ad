"""PyG's layers. PyG 2.8 calls `torch.jit.script` on two plain classes as it loads, and torch 2.16 has dropped that."""

import torch

vars(torch.jit).setdefault("script", lambda plain_class: plain_class)

from torch_geometric.nn import GCN, GCNConv, GraphSAGE  # noqa: E402
from torch_geometric.nn.conv.gcn_conv import gcn_norm  # noqa: E402

__all__ = ["GCN", "GCNConv", "GraphSAGE", "gcn_norm"]
