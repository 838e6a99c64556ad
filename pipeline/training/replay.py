"""Replaying a training step as a CUDA graph. An MLP's kernels are shorter than the time it takes to launch them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from .feed import Batch

WARM_STEPS = 2  # CUDA sets up its libraries in the first steps, which must not be recorded


def _tensors(batch: Batch) -> list[Tensor]:
    return [*batch.inputs, batch.targets, batch.labelled, batch.teachable, batch.step]


class Replayed:
    """One graph for each shape of batch. Batches are of near-equal size, so there are four shapes at most."""

    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()
        self.seen: Counter[tuple[int, int]] = Counter()
        self.graphs: dict[tuple[int, int], tuple[torch.cuda.CUDAGraph, Batch]] = {}

    def run(self, step: Callable[[Batch], None], batch: Batch) -> None:
        """`step` is the same each time. Kept here, it would form a cycle with its trainer, and so hold the store."""
        shape = batch.uniform, len(batch.labelled)
        self.seen[shape] += 1
        if self.seen[shape] <= WARM_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                step(batch)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if shape not in self.graphs:
            graph = torch.cuda.CUDAGraph()
            fixed = replace(batch, inputs=[values.clone() for values in batch.inputs])
            # The reading thread may be copying the next window meanwhile.
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                step(fixed)
            self.graphs[shape] = graph, fixed
        graph, fixed = self.graphs[shape]
        for target, values in zip(_tensors(fixed), _tensors(batch)):
            target.copy_(values)
        graph.replay()
