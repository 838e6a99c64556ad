"""The table at the top of docs/speed.md.

A group of its rows is a function `headline_GROUP(repeats)` in any file here. It returns a list of
(what is timed, what that is compared with, the figure of each round).
"""

import importlib
import pkgutil
from pathlib import Path

import numpy as np
import torch

from infomlp.pipeline.runtime import machine

PREFIX = "headline_"


def _groups():
    found = {}
    for file in pkgutil.iter_modules([Path(__file__).parent]):
        module = importlib.import_module(f"{__package__}.{file.name}")
        found |= {name.removeprefix(PREFIX): value for name, value in vars(module).items() if name.startswith(PREFIX)}
    return found


def _hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "an unnamed processor")
    bf16 = "with" if torch.cpu._is_avx512_bf16_supported() else "without"
    return f"{machine.cores()} cores of {name}, {bf16} bf16 instructions; torch {torch.__version__}."


def headline(repeats, names):
    """Each group is printed as it ends."""
    groups = _groups()
    if unknown := set(names or ()) - groups.keys():
        raise SystemExit(f"There is no group {unknown.pop()}. The groups are {', '.join(groups)}.")
    print(f"{_hardware()}\n\n| What | Against | Median | Range |\n|---|---|---|---|", flush=True)
    for name in names or groups:
        for what, against, figures in groups[name](repeats):
            spread = f"{np.min(figures):.2f}-{np.max(figures):.2f}" if np.size(figures) > 1 else "one round"
            print(f"| {what} | {against} | {np.median(figures):.2f} | {spread} |", flush=True)
    print()
