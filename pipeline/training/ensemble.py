"""Several networks trained side by side, and joined into one wider MLP whose logits are the mean of theirs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .network import Weights


def flatten(members: Sequence[Weights]) -> Weights:
    return {f"{place}:{name}": weight for place, member in enumerate(members) for name, weight in member.items()}


def _unit_order(members: Sequence[Weights]) -> Tensor:
    """The joined network's hidden units are grouped by input and then by member. This is each one's place by member."""
    bias = members[0]["input0.bias"]
    inputs = sum(name.startswith("input") and name.endswith(".bias") for name in members[0])
    places = torch.arange(len(members) * inputs * len(bias), device=bias.device)
    return places.view(len(members), inputs, len(bias)).transpose(0, 1).flatten()


def join(members: Sequence[Weights]) -> Weights:
    """After the first layer, each member's units feed only its own."""
    first = members[0]
    if len(members) == 1:
        return first
    each = {name: [member[name] for member in members] for name in first}
    if "input0.bias" not in first:
        return {name: torch.stack(weights).mean(0) for name, weights in each.items()}

    order = _unit_order(members)
    joined = {}
    for name, weights in each.items():
        if name.startswith("input") or name == "embed.bias":
            joined[name] = torch.cat(weights, -1)
        elif name.startswith("hidden") and name.endswith(".bias"):
            joined[name] = torch.cat(weights)[order]
        elif name.startswith("hidden"):
            joined[name] = torch.block_diag(*weights)[order][:, order]
    joined["embed.weight"] = torch.block_diag(*each["embed.weight"])[order]
    joined["head.weight"] = torch.cat(each["head.weight"]) / len(members)
    joined["head.bias"] = torch.stack(each["head.bias"]).mean(0)
    return joined
