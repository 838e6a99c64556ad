"""Making a hybrid model: the task of the networks that read edges, and how much each one's answer counts."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import cast

import numpy as np
import torch
from scipy.optimize import minimize

from ...storage.batches import BatchStream
from ...storage.model_file import Arrays
from ..models.description import ArchitectureRecord, EdgesRecord, NetworkRecord
from ..models.hybrid import Hybrid
from ..models.metrics import ClassMap, threshold_rows
from ..models.model import Model
from ..models.scoring import STREAM_BYTES, sample_of
from ..models.with_edges import INPUTS, WithEdges, sets_record, unfitted_inputs
from ..neighbours.arriving import Neighbourhoods
from ..neighbours.input_store import InputStore, stored_rows
from ..neighbours.inputs import LINKED
from ..nodes.transforms import Transforms
from . import finishing, losses
from .calibrating import calibrate
from .loop import Trained
from .task import Task

FITTED_ROWS = 10_000  # whose spread scales the inputs
MIXING_ROWS = 20_000
MIXTURE_PRIOR = 0.3  # the deviation of a weight from an equal share. It decides where validation nodes are few.


class EdgeTask(Task):
    """The same labels, on a store that has the groups of `Inputs`. Only nodes with edges can validate."""

    store: InputStore

    def __init__(self, task: Task, everything: bool = False) -> None:
        vars(self).update(vars(task))
        store = task.store
        hoods = Neighbourhoods(store, everything)
        inputs = unfitted_inputs(sets_record(store, hoods.names), Transforms.from_json(store.manifest.transforms))
        rows = sample_of(task.train, FITTED_ROWS)
        inputs.fit(stored_rows(hoods, inputs.numbers, rows), hoods.codes.of(rows)[:, :-1].mean(axis=0))
        self.store = InputStore(hoods, inputs)
        self.valid = task.valid[self.store.read(LINKED, task.valid)[:, 0] > 0]


def edge_arrays(companions: Sequence[Trained], task: EdgeTask) -> Arrays:
    arrays = {INPUTS + name: array for name, array in task.store.inputs.arrays.items()}
    for one in companions:
        arrays |= {f"{one.settings.companion}.{name}": array for name, array in one.weights.items()}
    return arrays


def _equal_mixture(companions: Sequence[Trained], task: EdgeTask) -> EdgesRecord:
    networks: dict[str, NetworkRecord] = {
        one.settings.companion: {
            "architecture": cast(ArchitectureRecord, asdict(one.settings.architecture)),
            "sets": list(one.settings.model_sets),
            "history": one.history,
        }
        for one in companions
    }
    return {
        "networks": networks,
        "sets": sets_record(task.store, task.store.neighbourhoods.names),
        "mixture": [1 / (1 + len(networks))] * (1 + len(networks)),
        "shifts": [0.0] * task.outputs,
        "thresholds": list(task.decider.thresholds),
    }


def _offset(mixed: torch.Tensor, answers: torch.Tensor, metric: str) -> torch.Tensor:
    """What to add to predicted numbers. Without it, a network whose calibration has shifted it would seem poor."""
    errors = answers - mixed
    return errors.median() if metric == "mae" else errors.mean()


def _best_mixture(logits: torch.Tensor, answers: torch.Tensor, task: Task, metric: str) -> np.ndarray:
    """`logits` are (networks, nodes, outputs). No weight is negative, so a network that does not help is left out."""
    equal = np.full(len(logits), 1 / len(logits))

    def summed_loss(weights: torch.Tensor) -> torch.Tensor:
        mixed = torch.tensordot(weights, logits, 1)
        if not task.target:
            return losses.row_losses(mixed, answers, task.multilabel).sum()
        mixed = mixed + _offset(mixed, answers, metric)
        # As a likelihood whose noise is not known, so that the prior counts the same however large the errors are.
        return len(answers) / 2 * (losses.number_losses(mixed, answers, metric).mean() + 1e-12).log()

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            weights = torch.tensor(values, requires_grad=True)
            loss = summed_loss(weights) + ((weights - torch.from_numpy(equal)) / MIXTURE_PRIOR).square().sum() / 2
            return loss.item(), torch.autograd.grad(loss, weights)[0].numpy()

    return minimize(loss_and_gradient, equal, jac=True, bounds=[(0, None)] * len(logits)).x


def _fit_mixture(model: WithEdges, task: Task, metric: str) -> None:
    """On the validation nodes, of which there is at least one."""
    store = task.store
    rows = sample_of(task.valid, min(MIXING_ROWS, threshold_rows(4 * task.outputs)))
    stream = BatchStream(store, model.sets, rows, batch_size=model.chunk_rows, memory=STREAM_BYTES, seed=None)
    chunks = []
    for _, values in stream.epoch(0):
        _, each = model.each_logits({name: part.astype(np.float32, copy=False) for name, part in values.items()})
        chunks.append(np.stack(each))
    truth = ClassMap(task.classes, store.classes).truth(store.labels, rows)
    if task.target:
        targets = task.target.scaled(truth)[:, None]
    else:  # a class that training never saw counts for none
        targets = truth[:, : task.outputs] if task.multilabel else truth[:, None] == np.arange(task.outputs)
    logits = torch.from_numpy(np.concatenate(chunks, axis=1)).double()
    answers = torch.from_numpy(targets).double()
    weights = _best_mixture(logits, answers, task, metric)
    model.record["mixture"] = weights.tolist()
    if task.target:
        model.record["shifts"] = [
            float(_offset(torch.tensordot(torch.from_numpy(weights), logits, 1), answers, metric))
        ]


def joined(own: Model, companions: Sequence[Trained], with_edges: EdgeTask, task: Task, score_test: bool) -> Hybrid:
    """`own` is the graph-free model, with its scores. Those with edges take their place."""
    description = own.description
    description["edges"] = _equal_mixture(companions, with_edges)
    result = description["result"]
    result["seconds"] += sum(one.seconds for one in companions)
    arrays = own.weights | edge_arrays(companions, with_edges)

    model = WithEdges(description, arrays, everything=False)
    if len(with_edges.valid):
        _fit_mixture(model, with_edges, result["metric"])
    calibrate(model, with_edges)
    finishing.fit_thresholds(model, task)
    if task.store.setting != "cold-start":
        result["without_edges"] = {"valid": result["valid"], "test": result["test"]}
        finishing.record_scores(model, task, score_test)
    hybrid = Hybrid(description, arrays)
    hybrid.membership = own.membership
    return hybrid
