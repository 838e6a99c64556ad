"""InfoMLP in plain PyTorch, with the whole store in memory."""

import copy
import time

import torch
from torch import nn
from torch.nn.functional import cross_entropy, dropout
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset


def standardised(z):
    z = z.float()
    return (z - z.mean(0)) / (len(z) * (z.var(0, correction=0) + 1e-8)).sqrt()


def train_plain(store, settings, epochs, autocast=False, device="cpu", loader=False):
    """Yield each epoch's seconds and validation accuracy. `loader` batches host tensors through a `DataLoader`."""
    data = store.to_numpy(["x", "x_aug"])
    x, x_aug, labels = (torch.from_numpy(data[key]) for key in ("x", "x_aug", "label"))
    train, valid = (torch.from_numpy(store.labelled_rows(split)).long() for split in ("train", "valid"))
    y = torch.full_like(labels, -1).index_put_((train,), labels[train])
    torch.manual_seed(settings["seed"])
    hidden, embedding = settings["hidden"], settings["embedding"]
    encoder = nn.Sequential(
        nn.Linear(x.shape[1], hidden), nn.ReLU(), nn.Dropout(settings["dropout"]), nn.Linear(hidden, embedding)
    ).to(device)
    head = nn.Linear(embedding, store.num_classes).to(device)
    model = nn.Sequential(encoder, head)
    parameters = list(model.parameters())
    averaged = copy.deepcopy(model).requires_grad_(False) if settings["averaging"] else model
    optimizer = torch.optim.Adam(
        parameters, settings["learning_rate"], weight_decay=settings["weight_decay"], fused=True
    )
    scarce, steps = len(train) < len(x) / 4, -(-len(x) // settings["batch_size"])
    if loader:
        sampler = BatchSampler(RandomSampler(range(len(x))), settings["batch_size"], drop_last=False)
        options = {"batch_size": None, "num_workers": 8, "persistent_workers": True, "pin_memory": True}
        batches = DataLoader(TensorDataset(x, x_aug, y), sampler=sampler, **options)
    else:
        x, x_aug, y = x.to(device), x_aug.to(device), y.to(device)
    for _ in range(epochs):
        started = time.perf_counter()
        encoder.train()
        for batch in (
            batches if loader else ((x[i], x_aug[i], y[i]) for i in torch.randperm(len(x)).tensor_split(steps))
        ):
            own, other, targets = (tensor.to(device, non_blocking=True) for tensor in batch)
            with torch.autocast(device, torch.bfloat16, autocast):
                z = encoder(dropout(own, settings["input_dropout"]))
                if scarce:
                    logits, targets = model(dropout(x[train], settings["input_dropout"])), y[train]
                else:
                    logits = head(z)
                loss = cross_entropy(logits, targets, ignore_index=-1, label_smoothing=settings["label_smoothing"])
                u, v = standardised(z), standardised(encoder(other))
                squares = (u.T @ u).float().square()
                loss = (
                    loss
                    + settings["alpha"] * (u - v).square().sum()
                    + settings["beta"] * (squares.sum() - squares.trace())
                )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if settings["averaging"]:
                with torch.no_grad():
                    torch._foreach_lerp_(list(averaged.parameters()), parameters, 1 - settings["averaging"])
        loss.item()
        seconds = time.perf_counter() - started
        with torch.no_grad():
            right = averaged.eval()(x[valid].to(device)).argmax(1).cpu() == labels[valid]
        yield seconds, right.float().mean().item()
