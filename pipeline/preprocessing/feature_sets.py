"""Making feature sets from staged features and a cleaned graph. `preprocess` and `add` both build on this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage import shards
from ...storage.labels import SPLIT_NAMES
from ...storage.manifest import Json, Shard, Table
from ...storage.records import StoreConfig
from ..diffusion.weights import Output
from ..graph.edges import Edges
from ..graph.operator import build_operator
from ..runtime.resume import Steps, shard_result
from .budget import Plan
from .column_panels import Staged
from .tasks import Panels, Pass, diffuse_group, panel_folder, write_feature_shard


@dataclass(frozen=True)
class Section:
    """Store rows `start` to `stop` are diffused over the edges among the first `limit` rows."""

    start: int
    stop: int
    limit: int


def sections(setting: str, split_rows: Sequence[int]) -> list[Section]:
    """The first section's graph is the one that training and the sweep may see."""
    _, visible, valid, nodes = np.cumsum(split_rows).tolist()
    if setting != "inductive":
        return [Section(0, nodes, nodes if setting == "transductive" else visible)]
    return [
        Section(start, stop, stop) for start, stop in ((0, visible), (visible, valid), (valid, nodes)) if start < stop
    ]


def split_column(codes: np.ndarray) -> pa.Array:
    return pa.array(SPLIT_NAMES).take(codes)


def _write_rows(work: Any, file: str, table: pa.Table) -> Json:
    return shard_result(shards.write_table(work, file, table, use_dictionary=["split"], compression="zstd"))


@dataclass(kw_only=True)
class Builder:
    steps: Steps
    plan: Plan
    stamp: Callable[[str], str]  # the fingerprint in the names of a table's shards
    config: StoreConfig
    setting: str
    split_rows: list[int]
    shard_rows: list[int]
    group_rows: int
    ids: Callable[[int, int], pa.Array]
    # These two run their steps only when something is missing that needs them.
    staged: Callable[[], Staged]
    edges: Callable[[], Edges]
    gpu: bool
    _operator: dict[int, Any] = field(default_factory=dict)

    @cached_property
    def sections(self) -> list[Section]:
        return sections(self.setting, self.split_rows)

    @cached_property
    def shard_bounds(self) -> list[tuple[int, int]]:
        starts = np.cumsum([0, *self.shard_rows]).tolist()
        return list(pairwise(starts))

    def shard_keys(self, name: str) -> list[str]:
        return [shards.shard_name(name, index, self.stamp(name)) for index in range(len(self.shard_rows))]

    def adopt(self, table: Table, damaged: Sequence[str]) -> None:
        """Take a finished table's sound shards as written."""
        for shard in table.shards:
            if shard.file not in damaged:
                self.steps.assume(shard.file, shard_result(shard))

    def operator(self, limit: int, without: np.ndarray | None = None) -> Any:
        """A handle to the operator. Only the last one is kept."""
        key = limit if without is None else -1
        if key not in self._operator:
            self._operator.clear()
            self.steps.discard("graph")
            edges = self.edges()
            plan = self.plan.operator(
                edges.count, self.config["operator"], self.config["self_loops"], self.steps.work / "graph"
            )
            call = partial(build_operator, edges, plan, limit, without)
            self._operator[key] = self.steps.runner.compute("Preparing the graph", call)
        return self._operator[key]

    def _pass_key(self, name: str, section: Section) -> str:
        return f"{name}-{section.start}-w{self.plan.width}"

    def _group_keys(self, name: str, section: Section) -> list[str]:
        return [f"{self._pass_key(name, section)}/{group[0]}" for group in self.plan.groups]

    def run_pass(
        self,
        name: str,
        section: Section,
        outputs: Sequence[Output],
        sample: Any = None,
        without: Any = None,
        **recipe: Any,
    ) -> list[Json]:
        runner = self.steps.runner
        fit = self.plan.panel_slots(self.edges().count, runner.machines)
        slots = 1 if self.gpu else runner.panel_slots(fit)

        def calls() -> list[Any]:
            job = Pass(
                key=self._pass_key(name, section),
                staged=self.staged(),
                outputs=outputs,
                start=section.start,
                stop=section.stop,
                width=self.plan.width,
                threads=runner.threads(slots),
                gpu=self.gpu,
                **recipe,
            )
            shared = runner.share(job), self.operator(section.limit, without), runner.share(sample)
            return [partial(diffuse_group, shared[0], shared[1], group, shared[2]) for group in self.plan.groups]

        title = "Sweeping K" if sample else "Diffusing"
        return self.steps.run(title, self._group_keys(name, section), calls, slots=slots, gpu=self.gpu)

    def _saved(self, name: str, section: Section, output: Output) -> bool:
        results = map(self.steps.result, self._group_keys(name, section))
        return all(result and output.name in result["panels"] for result in results)

    def panels(self, outputs: Sequence[Output], gains: Sequence[float], **recipe: Any) -> dict[Output, list[Panels]]:
        """Each output's panels for each section: those that the sweep saved, and the rest from another pass."""
        found: dict[Output, list[Panels]] = {output: [] for output in outputs}
        for section in self.sections:
            left = [output for output in found if not self._saved("sweep", section, output)]
            if left:
                for key in self._group_keys("final", section):
                    if (result := self.steps.result(key)) and any(
                        output.name not in result["panels"] for output in left
                    ):
                        self.steps.forget(key)
                self.run_pass("final", section, left, gains=gains[: 1 + max(output.depth for output in left)], **recipe)
            for output, panels in found.items():
                folder = self.steps.work / panel_folder(
                    self._pass_key("final" if output in left else "sweep", section), output
                )
                panels.append(Panels(folder, section.start, section.stop, self.plan.width, self.plan.size.features))
        self._operator.clear()
        return found

    def write_set(self, name: str, panels: Sequence[Panels], dtype: str, details: Json, basis: Any = None) -> Table:
        """Turn panels into row shards. With a basis, rows are projected on it."""

        def calls() -> list[Any]:
            shared = self.steps.runner.share(basis)
            return [
                partial(
                    write_feature_shard,
                    self.steps.work,
                    file,
                    next(part for part in panels if part.start <= start < part.stop),
                    start,
                    self.ids(start, stop),
                    self.group_rows,
                    dtype,
                    shared,
                )
                for file, (start, stop) in zip(self.shard_keys(name), self.shard_bounds)
            ]

        results = self.steps.run(f"Writing {name}", self.shard_keys(name), calls, slots=self.plan.task_slots)
        width = details.get("components", self.plan.size.features)
        return Table(
            kind="features", shards=[Shard(**r["shard"]) for r in results], width=width, dtype=dtype, details=details
        )

    def feature_sets(
        self, sets: Mapping[str, Output], gains: Sequence[float], dtype: str, details: Mapping[str, Json]
    ) -> dict[str, Table]:
        missing = [output for name, output in sets.items() if not self.steps.finished(self.shard_keys(name))]
        panels = self.panels(missing, gains)
        for folder in ("staged", "graph", "sums"):
            self.steps.discard(folder)
        tables = {}
        for name, output in sets.items():
            tables[name] = self.write_set(name, panels.get(output, []), dtype, details[name])
            self.steps.discard(f"panels/{output.name}")
        return tables

    def row_table(self, name: str, columns: Callable[[], Callable[[int, int], Json]], details: Json) -> Table:
        """A table of labels with the feature sets' shard bounds. `columns()(start, stop)` gives a shard's columns."""

        def calls() -> list[Any]:
            of_rows = columns()
            tables = (pa.table({"node_id": self.ids(*bounds), **of_rows(*bounds)}) for bounds in self.shard_bounds)
            return [partial(_write_rows, self.steps.work, *pair) for pair in zip(self.shard_keys(name), tables)]

        results = self.steps.run(f"Writing {name}", self.shard_keys(name), calls, slots=self.plan.task_slots)
        return Table(kind="labels", shards=[Shard(**result["shard"]) for result in results], details=details)
