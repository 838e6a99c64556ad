"""Step 1, read: stage the features by panel and fit their scaling, and sort the edges into clean shards."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NotRequired, TypedDict

import numpy as np

from ...storage import shards
from ...storage.errors import InputError
from ...storage.labels import TRAIN
from ...storage.manifest import Shard, ShardEntry, Table
from ...storage.records import EdgeDetails
from ..graph import cleaning
from ..graph.cleaning import Cleaning
from ..graph.edges import Edges
from ..graph.merging import EdgeChanges, total_changes
from ..graph.spilling import Sampling, SpilledPart, SpilledRuns, spill_part
from ..nodes.ids import uniform
from ..nodes.scaling import describe_scaling
from ..nodes.transforms import Transforms
from ..runtime.progress import log
from ..runtime.resume import Ledger
from ..sources.edge_types import Groups, check_type_count, group_types, masks_of, quoted
from .column_panels import FittedScaling, StagedPart, Staging, fit_transforms, layouts_of, stage_part
from .job import Job
from .passes import Diffuser, Features
from .rank import may_narrow
from .staged import Staged

# Keys in the ledger. The first is also the name of a table.
EDGES = "edges"
SCALING = "transforms"


class CleanedEdges(TypedDict):
    shards: list[ShardEntry]
    details: EdgeDetails
    unseen_types: NotRequired[list[str]]
    changes: NotRequired[EdgeChanges]  # where some edges were stored already
    files: dict[str, str]


class SourceFeatures:
    """A source's features, and the scaling that was fitted to them."""

    def __init__(self, job: Job, scaling: FittedScaling) -> None:
        self.transforms = Transforms.from_json(scaling["blocks"])
        self.scaling = scaling
        self._job = job
        self._precise = tuple(scaling["precise"])
        self._staged: Staged | None = None

    def stage(self) -> Staged:
        """The staged features. They are read again only if an earlier run had deleted them."""
        if self._staged is None:
            parts = _stage_features(self._job, self._precise)
            staged = Staged(self._job.work, layouts_of(parts), self.transforms, self._job.plan.width)
            if self.transforms.normalised:
                staged = replace(staged, norms=self._measure_norms(staged, parts))
            self._staged = staged
        return self._staged

    def _measure_norms(self, staged: Staged, parts: Sequence[StagedPart]) -> np.ndarray:
        job = self._job
        norms = np.ones((job.rows.nodes, len(self.transforms.normalised)), np.float32)
        calls = [partial(Staged.measure_norms, replace(staged, layouts=part["layouts"])) for part in parts]
        for rows, columns, values in job.runner.map("Measuring rows", calls, job.plan.task_needs):
            norms[rows, columns] = values
        return norms


@dataclass(frozen=True)
class Graph:
    """What reading leaves for the later steps: clean edges, scaled features, and the means to diffuse over them."""

    edge_table: Table[EdgeDetails]
    edges: Edges
    features: SourceFeatures
    diffuser: Diffuser
    sweep_weights: np.ndarray | None  # of the columns that are diffused
    tables: dict[str, Table] = field(default_factory=dict)  # those that are written already


def read(job: Job) -> Graph:
    edge_table = clean_edges(job)
    features = SourceFeatures(job, _fit_scaling(job))
    for block in features.transforms.blocks:
        log.info(describe_scaling(block))
    diffuser = diffuser_of(job, edge_table, features)
    return Graph(edge_table, diffuser.edges, features, diffuser, features.transforms.sweep_weights())


def diffuser_of(job: Job, edge_table: Table[EdgeDetails], features: Features) -> Diffuser:
    edges = Edges.of([job.ledger.located(shard) for shard in edge_table.shards], job.rows.nodes, edge_table.details)
    return Diffuser(
        ledger=job.ledger,
        plan=job.plan,
        rows=job.rows,
        features=features,
        edges=edges,
        normalisation=job.options.operator,
        self_loops=job.options.self_loops,
        gpu=job.gpu,
    )


def keep_edges(ledger: Ledger, table: Table[EdgeDetails]) -> None:
    """For a repair: count the edges as cleaned, since the store's are sound."""
    entries = [shard.entry() for shard in table.shards]
    ledger.assume(EDGES, CleanedEdges(shards=entries, details=table.details, files={}))


def _spilling_keys(job: Job) -> list[str]:
    return [f"spilled/{index}" for index in range(len(job.source.edges))]


def _staging_keys(job: Job, precise: tuple[int, ...] = ()) -> list[str]:
    prefix = "staged/precise-" if precise else "staged/"
    return [f"{prefix}w{job.plan.width}-{index}" for index in range(len(job.source.features))]


def _sampling(job: Job) -> Sampling | None:
    options = job.options
    if options.edge_fraction == 1:
        return None
    return Sampling(options.edge_fraction, uniform(job.source.ids, options.seed), options.directed)


def _read_parts(job: Job, spilling: Sequence[str], staging: Sequence[str], precise: tuple[int, ...] = ()) -> None:
    """Spill the edges and stage the features side by side. Each list has the keys of all its parts, or is empty."""
    keys = [*spilling, *staging]
    if job.ledger.finished(keys):
        return
    row_of = job.runner.share(job.row_of())
    sampling = job.runner.share(_sampling(job)) if spilling else None
    index = job.runner.share(job.source.index)
    fitted_rows = job.rows.split_rows[TRAIN] or job.rows.visible
    settings = Staging(
        panel_width=job.plan.width,
        fitted_rows=fitted_rows,
        visible_rows=job.rows.visible,
        precise=precise,
        keeps_sparse=may_narrow(job.source, job.options),
    )
    calls: list[partial] = []
    for key, edges in zip(spilling, job.source.edges):
        spill = partial(spill_part, job.work, key, edges, index, row_of, sampling)
        calls.append(partial(spill, job.options.directed, job.rows.visible))
    for key, features in zip(staging, job.source.features):
        calls.append(partial(stage_part, job.work, key, features, index, row_of, settings))
    job.ledger.run("Reading", keys, calls, job.plan.task_needs)


def _spill_edges(job: Job) -> list[SpilledPart]:
    """Features whose scaling is still to be fitted are staged meanwhile, which keeps every core busy."""
    keys = _spilling_keys(job)
    staging = [] if job.ledger.finished([SCALING]) else _staging_keys(job)
    _read_parts(job, keys, staging)
    return job.ledger.results(keys, SpilledPart)


def _stage_features(job: Job, precise: tuple[int, ...]) -> list[StagedPart]:
    keys = _staging_keys(job, precise)
    _read_parts(job, [], keys, precise)
    return job.ledger.results(keys, StagedPart)


def _fit_scaling(job: Job) -> FittedScaling:
    if job.ledger.finished([SCALING]):
        return job.ledger.result(SCALING, FittedScaling)

    def fit(precise: tuple[int, ...]) -> FittedScaling:
        layouts = layouts_of(_stage_features(job, precise))
        call = partial(fit_transforms, job.work, job.source.blocks, layouts, job.options.scale, precise)
        return job.runner.map("Fitting the scaling", [call], job.plan.task_needs)[0]

    scaling = fit(precise=())
    if scaling["imprecise"]:
        job.ledger.discard("staged")
        scaling = fit(precise=tuple(scaling["imprecise"]))
    return job.ledger.record(SCALING, scaling)


def clean_edges(job: Job) -> Table[EdgeDetails]:
    if not job.ledger.finished([EDGES]):
        job.ledger.record(EDGES, _sort_edges(job, _spill_edges(job)))
    job.ledger.discard("spilled")
    cleaned = job.ledger.result(EDGES, CleanedEdges)
    return Table(kind="edges", shards=[Shard(**entry) for entry in cleaned["shards"]], details=cleaned["details"])


def _sort_edges(job: Job, spilled: Sequence[SpilledPart]) -> CleanedEdges:
    options = job.options
    added = [part for part in spilled if part["role"] != "removed"]
    listed = sum(part["listed"] for part in added)
    is_update = any(part["role"] == "stored" for part in spilled)
    _report_unknown(job, [part for part in spilled if part["role"] == "listed"], is_update)

    bins = cleaning.plan_bins(spilled)
    files = [shards.shard_name(EDGES, index, job.fingerprint) for index in range(len(bins) - 1)]
    runs = job.runner.share(
        [
            SpilledRuns(
                name=part["name"], runs=part["runs"], starts=part["starts"], types=part["types"], role=part["role"]
            )
            for part in spilled
        ]
    )
    types, unseen = _group_types(job, spilled) if job.source.typed else (None, [])
    settings = Cleaning(weighted=job.source.weighted, types=types, visible=job.rows.visible)
    step, needs = job.plan.sorting(len(files), job.work)
    keys = []
    calls = []
    for first in range(0, len(files), step):
        own = files[first : first + step]
        keys.append(f"{own[0]}+{len(own)}")
        calls.append(partial(cleaning.write_edge_shards, job.work, own, runs, bins[first : first + step + 1], settings))
    written = job.ledger.run("Cleaning the edges", keys, calls, needs)

    details: EdgeDetails = {
        "directed": options.directed,
        "weighted": job.source.weighted,
        "listed": listed,
        "loops": listed - sum(sum(part["bins"]) + part["unsampled"] for part in added),
        "repeats": sum(result["repeats"] for result in written),
        "visible": sum(result["visible"] for result in written),
    }
    if job.source.edge_columns:
        details["columns"] = job.source.edge_columns
    if types is not None:
        details["types"] = types
    checksums = {file: checksum for result in written for file, checksum in result["files"].items()}
    entries = [entry for result in written for entry in result["shards"]]
    cleaned = CleanedEdges(shards=entries, details=details, files=checksums, unseen_types=unseen)
    if is_update:
        cleaned["changes"] = _changes(spilled, [result["changes"] for result in written])
    else:
        _report_dropped(details)
    return cleaned


def _changes(spilled: Sequence[SpilledPart], of_tasks: Sequence[EdgeChanges]) -> EdgeChanges:
    """A stored edge with an unknown end has lost a node. One that is to be removed was not there."""
    changes = total_changes(of_tasks)
    changes["removed"] += sum(part["unknown"] for part in spilled if part["role"] == "stored")
    changes["absent"] += sum(part["unknown"] for part in spilled if part["role"] == "removed")
    return changes


def _group_types(job: Job, spilled: Sequence[SpilledPart]) -> tuple[list[list[str]], list[str]]:
    """By the edges that training may see, so that hidden nodes do not shape the columns. Also the names in no group."""
    origin = job.source.edges[0].origin
    names = sorted({name for part in spilled if part["role"] == "listed" for name in part["types"]})
    check_type_count(len(names), origin)
    groups = job.source.edge_groups
    if groups is None:
        groups = group_types(sum((Counter(part["visible_types"]) for part in spilled), Counter[str]()))
        _report_types(groups)
    unseen = [name for name, mask in zip(names, masks_of(names, groups)) if not mask]
    if unseen:
        log.warning(
            f"{origin}: training sees no edge of the type {quoted(unseen)}, so those count as edges of no type."
        )
    return [list(group) for group in groups], unseen


def _report_types(groups: Groups) -> None:
    apart = [group[0] for group in groups if len(group) == 1]
    rare = f"; {len(groups[-1]):,} rarer types count as one" if len(apart) < len(groups) else ""
    log.info(f"Types of edge: {quoted(apart)}{rare}.")


def _report_unknown(job: Job, listed: Sequence[SpilledPart], is_update: bool) -> None:
    unknown = sum(part["unknown"] for part in listed)
    known = sum(part["listed"] for part in listed)
    if not unknown:
        return
    origin = job.source.edges[0].origin
    if not (known or is_update):
        raise InputError(
            f"{origin}: none of the {unknown:,} edges joins two of the nodes. "
            "Check that both files spell their ids alike, and that --id-column names the right column."
        )
    log.warning(f"{origin}: dropped {unknown:,} of {unknown + known:,} edges, which name no known node.")


def _report_dropped(details: EdgeDetails) -> None:
    dropped = f"{details['loops']:,} self-loops and {details['repeats']:,} repeats dropped"
    ending = "; features flow from source to target." if details["directed"] else " (a reverse edge is a repeat)."
    log.info(f"Edges: {details['listed']:,} listed; {dropped}{ending}")
