"""PyG's GCN with the settings that Luo, Shi and Wu (2024) tuned for Computers."""

import torch
from sklearn.preprocessing import normalize
from torch.nn.functional import cross_entropy

from .pyg import GCN, gcn_norm
from .tensors import accuracy, chosen_device, class_codes, sparse

HIDDEN = 512
LAYERS = 3
DROPOUT = 0.5
LEARNING_RATE = 0.001
WEIGHT_DECAY = 5e-5
EPOCHS = 1000


def choices(graph):
    return [{}]


def epochs(graph, seed, device):
    """Train without end, and yield each epoch's validation and test accuracy."""
    device = chosen_device(device)
    torch.manual_seed(seed)
    x = torch.tensor(normalize(graph.words > 0, "l1").toarray(), dtype=torch.float32, device=device)
    adjacency, _ = gcn_norm(sparse(graph.adjacency(), device))
    classes = class_codes(graph, device)
    train, valid, test = map(graph.rows, ("train", "valid", "test"))
    # With jk="last", every layer is normalised and a linear layer follows them.
    model = GCN(
        x.shape[1],
        HIDDEN,
        LAYERS,
        int(classes.max()) + 1,
        dropout=DROPOUT,
        norm="layer_norm",
        norm_kwargs={"mode": "node"},
        jk="last",
        normalize=False,
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    while True:
        optimizer.zero_grad()
        cross_entropy(model.train()(x, adjacency)[train], classes[train]).backward()
        optimizer.step()
        with torch.no_grad():
            logits = model.eval()(x, adjacency)
        yield {"valid": accuracy(logits, classes, valid), "test": accuracy(logits, classes, test)}


def fit(graph, choice, seed, device):
    history = [
        scores | {"best_epoch": epoch} for epoch, scores in zip(range(1, EPOCHS + 1), epochs(graph, seed, device))
    ]
    return max(history, key=lambda scores: scores["valid"]) | {"device": chosen_device(device)}
