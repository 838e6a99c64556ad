"""PyG's GraphSAGE on new nodes, which arrive with none, a few or all of their edges.

Training sees no validation or test node. In each epoch a third of the nodes keep only 0 to 5 of their edges, so that
it learns to answer with few.
"""

import copy

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn.functional import cross_entropy, dropout

from .inputs import EDGE_COUNTS, random_ranks
from .pyg import GraphSAGE
from .tensors import accuracy, chosen_device, class_codes, sparse

SETTINGS = ("hidden", "layers", "dropout", "word_dropout", "weight_decay")
TRIALS = ((128, 2, 0.5, 0.3, 1e-5), (128, 2, 0.5, 0.3, 1e-4), (128, 1, 0.5, 0.3, 1e-5))
LEARNING_RATE = 0.01
MOST_EPOCHS = 300
PATIENCE = 20
THINNED = 1 / 3


def choices(graph):
    return [dict(zip(SETTINGS, trial)) for trial in TRIALS]


class Network(torch.nn.Module):
    """A linear layer reads every word, which costs little while the words stay sparse."""

    def __init__(self, words, classes, choice, device):
        super().__init__()
        self.choice = choice
        self.starts = torch.tensor(words.indptr[:-1], device=device)
        self.columns = torch.tensor(words.indices, device=device)
        self.values = torch.tensor(words.data, device=device)
        hidden = choice["hidden"]
        self.reader = torch.nn.EmbeddingBag(words.shape[1], hidden, mode="sum")
        torch.nn.init.xavier_uniform_(self.reader.weight)
        self.sage = GraphSAGE(hidden, hidden, choice["layers"], classes, dropout=choice["dropout"])

    def forward(self, adjacency):
        values = dropout(self.values, self.choice["word_dropout"], self.training)
        x = self.reader(self.columns, self.starts, values)
        return self.sage(dropout(x, self.choice["dropout"], self.training), adjacency)


def _thinned(adjacency, rng):
    nodes = adjacency.shape[0]
    receivers, senders = adjacency.nonzero()
    limits = np.where(rng.random(nodes) < THINNED, rng.integers(max(EDGE_COUNTS) + 1, size=nodes), nodes)
    kept = random_ranks(receivers, rng) < limits[receivers]
    return sp.csr_matrix((np.ones(kept.sum()), (receivers[kept], senders[kept])), adjacency.shape)


def fit(graph, choice, seed, device):
    device = chosen_device(device)
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    classes = class_codes(graph, device)
    train, valid, test = map(graph.rows, ("train", "valid", "test"))
    model = Network(graph.tfidf(), int(classes.max()) + 1, choice, device).to(device)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, weight_decay=choice["weight_decay"], fused=True)
    old_edges = graph.edges_without("test")
    in_training = graph.adjacency(graph.edges_without("valid", "test"))
    in_validation = sparse(graph.adjacency(old_edges), device)

    @torch.no_grad()
    def score(adjacency, rows):
        return accuracy(model.eval()(adjacency), classes, rows)

    best = {"valid": -1}
    for epoch in range(1, MOST_EPOCHS + 1):
        optimizer.zero_grad()
        logits = model.train()(sparse(_thinned(in_training, rng), device))
        cross_entropy(logits[train], classes[train]).backward()
        optimizer.step()
        if (now := score(in_validation, valid)) > best["valid"]:
            best = {"valid": now, "best_epoch": epoch}
            weights = copy.deepcopy(model.state_dict())
        if epoch - best["best_epoch"] >= PATIENCE:
            break

    model.load_state_dict(weights)
    by_edges = {}
    for count in (*EDGE_COUNTS, "all"):
        edges = np.hstack([old_edges, graph.new_edges(count, seed)])
        by_edges[str(count)] = score(sparse(graph.adjacency(edges), device), test)
    return best | {"test": by_edges["all"], "by_edges": by_edges}
