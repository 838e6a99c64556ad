"""Sending every column of the features through the graph, as resumable tasks. `preprocess` and `add` share this."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ..diffusion.weights import Output
from ..entropy.sums import Sample
from ..graph.edges import Edges
from ..graph.preparing import KeptOrder, Preparation, SharedOperator
from ..graph.routing import Entries
from ..runtime.resume import Ledger
from ..runtime.runner import Needs
from . import bands
from .budget import CUT, Plan
from .rows import RowLayout, Section
from .tasks import Columns, DiffusedGroup, Diffusion, Panels, Pass, diffuse_group, panel_folder

# The two passes. Their names begin the keys of their tasks.
SWEEP = "sweep"
FINAL = "final"


class _OperatorKey(NamedTuple):
    limit: int
    bands: int
    spills: bool


class Features(Protocol):
    """The features to diffuse: a source's, or a finished store's."""

    def stage(self) -> Columns:
        """Lay them out on disk by panel, unless they are there. This is costly, so only unfinished work calls it."""


@dataclass(kw_only=True)
class Diffuser:
    """Runs passes over one graph and its features."""

    ledger: Ledger
    plan: Plan
    rows: RowLayout
    features: Features
    edges: Edges
    normalisation: str
    self_loops: bool
    gpu: bool
    entries: Callable[[Edges, int, np.ndarray | None], Entries] = Entries
    section: Section | None = None  # the only one, in place of those of `rows`
    order: KeptOrder = field(default_factory=KeptOrder)
    # The last operator: the sweep and the final pass often need the same one, and two may not fit.
    _operators: dict[_OperatorKey, SharedOperator] = field(default_factory=dict)

    def sweep(self, diffusion: Diffusion, sample: Sample, without: np.ndarray | None) -> list[DiffusedGroup]:
        """Diffuse over the visible graph, less the edges whose keys are in `without`, and sum up the sample."""
        return self._run(SWEEP, self.rows.sections[0], diffusion, sample, without)

    def panels(self, diffusion: Diffusion) -> dict[Output, list[Panels]]:
        """Each output's panels for each section: those that the sweep saved, and the rest from a final pass."""
        found: dict[Output, list[Panels]] = {output: [] for output in diffusion.outputs}
        for section in [self.section] if self.section else self.rows.sections:
            left = [output for output in found if not self._sweep_saved(section, output)]
            if left:
                self._final_pass(section, diffusion, left)
            for output in found:
                key = self._pass_key(FINAL if output in left else SWEEP, section)
                folder = self.ledger.work / panel_folder(key, output)
                width, features = diffusion.saved(self.plan.width), diffusion.saved(self.plan.size.features)
                columns = output.columns or range(features)
                found[output].append(Panels(folder, section.start, section.stop, width, features, columns))
        self._operators.clear()
        return found

    def _final_pass(self, section: Section, diffusion: Diffusion, outputs: list[Output]) -> None:
        for key in self._group_keys(FINAL, section):
            if not all(self._has_panels(key, output) for output in outputs):
                self.ledger.forget(key)
        deepest = max(output.depth for output in outputs)
        self._run(FINAL, section, replace(diffusion, outputs=outputs, gains=diffusion.gains[: deepest + 1]))

    def _run(
        self,
        name: str,
        section: Section,
        diffusion: Diffusion,
        sample: Sample | None = None,
        without: np.ndarray | None = None,
    ) -> list[DiffusedGroup]:
        keys = self._group_keys(name, section)
        if self.ledger.finished(keys):
            return self.ledger.results(keys, DiffusedGroup)
        self.ledger.record(CUT, self.plan.saved_cut)
        runner = self.ledger.runner
        fitting = self.plan.panel_slots(self.edges.count)
        slots = 1 if self.gpu else runner.panel_slots(fitting)
        trip = Pass(
            key=self._pass_key(name, section),
            staged=self.features.stage(),
            diffusion=diffusion,
            start=section.start,
            stop=section.stop,
            linked=section.limit,
            width=self.plan.width,
            threads=runner.threads(slots),
            gpu=self.gpu,
        )
        operator = self._operator(section.limit, without)
        title = "Sweeping K" if name == SWEEP else "Diffusing"
        needs = Needs(cores=trip.threads, memory=self.plan.pass_memory(self.edges.count), slots=slots, gpu=self.gpu)
        left = {key: group for key, group in zip(keys, self.plan.groups) if not self.ledger.finished([key])}
        if len(operator.bands) > 1 and diffusion.labels is None:  # the label term joins rows of every band
            firsts = [first for (first,) in left.values()]
            calls = bands.diffuse_bands(self.ledger, title, trip, operator, firsts, sample, needs)
        else:
            shared_trip = runner.share(trip)
            shared_sample = runner.share(sample)
            calls = [
                partial(diffuse_group, shared_trip, group, shared_sample, operator.place_of, *operator.blocks)
                for group in left.values()
            ]
        self.ledger.run(title, list(left), calls, needs)
        self.ledger.discard(bands.FOLDER)
        return self.ledger.results(keys, DiffusedGroup)

    def degrees(self) -> np.ndarray:
        """The edges at each store row, in either direction."""
        for key, operator in self._operators.items():
            if key.limit == self.rows.nodes:
                return operator.degrees
        degrees = self._preparation(self.rows.nodes, None, "degrees").degrees()
        self.ledger.discard("degrees")
        return degrees

    def _preparation(self, limit: int, without: np.ndarray | None, folder: str) -> Preparation:
        plan = self.plan.operator(self.edges.count, self.normalisation, self.self_loops, self.ledger.work / folder)
        return Preparation(self.ledger.runner, self.entries(self.edges, limit, without), plan)

    def _operator(self, limit: int, without: np.ndarray | None) -> SharedOperator:
        """One that leaves edges out serves no other pass, and is not kept."""
        preparation = self._preparation(limit, without, "graph")
        key = _OperatorKey(limit, preparation.plan.bands, preparation.plan.spills)
        if without is None and key in self._operators:
            return self._operators[key]
        self._operators.clear()
        self.ledger.discard("graph")
        operator = preparation.operator(self.order)
        if without is None:
            self._operators[key] = operator
        return operator

    def _pass_key(self, name: str, section: Section) -> str:
        return f"{name}-{section.start}-w{self.plan.width}"

    def _group_keys(self, name: str, section: Section) -> list[str]:
        return [f"{self._pass_key(name, section)}/{group[0]}-{group[-1]}" for group in self.plan.groups]

    def _has_panels(self, key: str, output: Output) -> bool:
        return self.ledger.finished([key]) and output.name in self.ledger.result(key, DiffusedGroup)["panels"]

    def _sweep_saved(self, section: Section, output: Output) -> bool:
        return all(self._has_panels(key, output) for key in self._group_keys(SWEEP, section))
