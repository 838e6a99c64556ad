"""Several networks trained side by side, and joined into one wider MLP whose logits are the mean of theirs."""

from collections.abc import Sequence

import torch

from .network import Weights


def flatten(members: Sequence[Weights]) -> Weights:
    return {f"{place}:{name}": weight for place, member in enumerate(members) for name, weight in member.items()}


def join(members: Sequence[Weights]) -> Weights:
    """Hidden units are grouped by input and then by member, and each member's feed only its own part of Z."""
    first = members[0]
    if len(members) == 1:
        return first
    each = {name: [member[name] for member in members] for name in first}
    if "embed.weight" not in first:
        return {name: torch.stack(weights).mean(0) for name, weights in each.items()}
    joined = {
        name: torch.cat(weights, -1) for name, weights in each.items() if name.startswith(("input", "embed.bias"))
    }
    by_input = zip(*(weight.split(len(first["input0.bias"])) for weight in each["embed.weight"]))
    return joined | {
        "embed.weight": torch.cat([torch.block_diag(*parts) for parts in by_input]),
        "head.weight": torch.cat(each["head.weight"]) / len(members),
        "head.bias": torch.stack(each["head.bias"]).mean(0),
    }
