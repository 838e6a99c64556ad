"""PyG's two-layer GraphSAGE on one new node, with the whole graph and its features in memory."""

import numpy as np
import torch

from .pyg import GraphSAGE

HIDDEN = 256


class OneNode:
    """`adjacency` is SciPy's CSR. With a `fan_out`, each of the node's neighbours hears from so many of its own."""

    def __init__(self, features, adjacency, classes):
        self.x = torch.from_numpy(features)
        self.starts, self.others = adjacency.indptr, adjacency.indices
        self.model = GraphSAGE(features.shape[1], HIDDEN, 2, classes).eval()
        self.rng = np.random.default_rng(0)

    def _fetch(self, request, fan_out):
        """The node's features, its neighbours, and each one's own neighbours."""
        own = torch.from_numpy(np.array([request["nodes"][0]["features"]], np.float32))
        near = [target for _, target in request["edges"]]
        far = [self.others[self.starts[node] : self.starts[node + 1]] for node in near]
        if fan_out:
            far = [ids[self.rng.integers(len(ids), size=fan_out)] if len(ids) > fan_out else ids for ids in far]
        return own, near, far

    def _subgraph(self, request, fan_out):
        """What PyG's neighbour loader gives: features and edges, with the new node first and then its neighbours."""
        own, near, far = self._fetch(request, fan_out)
        counts = [len(near), *map(len, far)]
        x = torch.cat([own, self.x.index_select(0, torch.from_numpy(np.concatenate([near, *far])))])
        edges = torch.from_numpy(np.stack([np.arange(1, len(x)), np.repeat(np.arange(len(counts)), counts)]))
        return x, edges, len(near)

    def whole_model(self, request, fan_out):
        """PyG's `GraphSAGE`, with its trimming of each layer."""
        x, edges, near = self._subgraph(request, fan_out)
        by_hop = [near, edges.shape[1] - near]
        return self.model(x, edges, num_sampled_nodes_per_hop=[1, *by_hop], num_sampled_edges_per_hop=by_hop)[0]

    def by_layer(self, request, fan_out):
        """Its two `SAGEConv` layers as bipartite ones, so that each makes only the rows that the next reads."""
        x, edges, near = self._subgraph(request, fan_out)
        first, second = self.model.convs
        hidden = first((x, x[: near + 1]), edges).relu()
        return second((hidden, hidden[:1]), edges[:, :near])[0]

    def by_hand(self, request, fan_out):
        """The quickest that we found: the same weights in plain torch, with no copy of the far features."""
        own, near, far = self._fetch(request, fan_out)
        rows = torch.from_numpy(np.concatenate([near, *far]))
        starts = torch.from_numpy(np.cumsum([0, len(near), *map(len, far[:-1])]))
        means = torch.nn.functional.embedding_bag(rows, self.x, starts, mode="sum")
        means /= torch.diff(starts, append=torch.tensor([len(rows)])).clamp(min=1)[:, None]
        first, second = self.model.convs
        hidden = (first.lin_l(means) + first.lin_r(torch.cat([own, self.x[near]]))).relu()
        return second.lin_l(hidden[1:].mean(0)) + second.lin_r(hidden[0])
