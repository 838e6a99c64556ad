"""An update from end to end, and `preprocess --like`, which is the same with a whole graph for a change."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...storage.labels import OWN_LABELS
from ...storage.location import Location
from ...storage.manifest import Manifest, Table
from ...storage.records import Lineage
from ...storage.store import FeatureStore
from ..nodes.basis import X_BASIS
from ..nodes.transforms import Transforms
from ..options import Preprocessing
from ..preprocessing.budget import Plan
from ..preprocessing.job import Job, size_of
from ..preprocessing.narrowing import NarrowFeatures, narrow_rows
from ..preprocessing.planning import plan_on
from ..preprocessing.reading import EDGES, CleanedEdges, clean_edges, diffuser_of
from ..preprocessing.sparse_x import write_sparse_x
from ..preprocessing.stages import lay_out
from ..preprocessing.sweeping import ENTROPY
from ..preprocessing.writing import write_nodes
from ..runtime import machine
from ..runtime.resume import Ledger
from ..runtime.runner import Runner
from ..sources.source import Source
from . import sets
from .change import Change, check_complete
from .features import MergedFeatures
from .report import Outcome, outcome_of
from .splits import next_rule, next_split, report_unused, row_order


@dataclass(frozen=True, kw_only=True)
class Following:
    """A store to make after `store`, at `root`, which may be the same place."""

    store: FeatureStore
    options: Preprocessing
    fingerprint: str
    gpu: bool
    runner: Runner
    root: Location
    work: Location


def content_of(store: FeatureStore) -> str:
    """A checksum of all that a store holds. Work that was done for another version is of no use."""
    return store.identity(list(store.manifest.tables))


def source_of(store: FeatureStore, change: Change) -> Source:
    """It has no features to fit. `MergedFeatures` stages them."""
    manifest = store.manifest
    details = store.label_details
    edges = manifest.tables[EDGES].details
    return Source(
        name=change.name.rpartition("/")[2] if change.is_whole else manifest.source,
        ids=change.ids,
        blocks=Transforms.from_json(manifest.transforms).blocks,
        features=[],
        edges=change.edges,
        labels=change.labels,
        index=change.index,
        setting=manifest.setting,
        metric=details["metric"],
        weighted=edges["weighted"],
        typed="types" in edges,
        edge_groups=edges.get("types"),
        split_rule=next_rule(store, change.index, change.hints),
        columns=details["columns"],
        edge_columns=edges.get("columns", {}),
        reading=details.get("reading"),
    )


def plan_for(
    store: FeatureStore, source: Source, options: Preprocessing, runner: Runner, gpu: bool, ledger: Ledger | None = None
) -> Plan:
    size = size_of(source, options, store.manifest.diffused_width)
    added = sets.added_recipes(store.manifest)
    size = replace(
        size,
        sets=size.sets + len(added),
        stored=size.stored + len(added),
        held=size.held + 3 * store.ids.nbytes,  # the old store's ids and labels
    )
    return plan_on(runner, size, gpu, ledger)


def _start_job(request: Following, change: Change) -> Job:
    store = request.store
    source = source_of(store, change)
    check_complete(change, source.blocks)
    split = next_split(store, change.ids, change.index, change.labels.known, change.hints)
    report_unused(store, change.index, change.labels.known, change.hints, split)
    machine.release_memory()

    ledger = Ledger(request.runner, request.work, request.root)
    plan = plan_for(store, source, request.options, request.runner, request.gpu, ledger)
    plan.check(request.root, already=sum(file.size() for file in request.work.files()))
    order = row_order(change.ids, split, request.options.seed)
    rows = lay_out(source, split, order, source.setting)
    if store.manifest.basis:
        rows = narrow_rows(rows, store.manifest.diffused_width, store.feature_table("x").row_entries)
    return Job(
        source=source,
        options=request.options,
        fingerprint=request.fingerprint,
        gpu=request.gpu,
        plan=plan,
        ledger=ledger,
        order=order,
        rows=rows,
        labels=change.labels.take(order),
        basis=store.manifest.basis,
    )


def follow(request: Following, change: Change, is_due: Callable[[], bool]) -> tuple[Manifest | None, Outcome]:
    """The manifest to commit, and what there is to tell the user. If nothing has changed, `is_due` decides."""
    store = request.store
    job = _start_job(request, change)
    edge_table = clean_edges(job)
    features = MergedFeatures(job, store, change)
    outcome = outcome_of(job, store, change, features.findings, job.ledger.result(EDGES, CleanedEdges))
    if not (any(outcome["change"].values()) or is_due()):
        return None, outcome

    tables: dict[str, Table] = {}
    if job.basis:
        tables["x"] = write_sparse_x(job, features.stage)
        tables[X_BASIS] = sets.copied(job, store.root, X_BASIS, store.manifest.tables[X_BASIS])
    narrow = NarrowFeatures.of(job.ledger, tables["x"], tables[X_BASIS]) if job.basis else None
    diffuser = diffuser_of(job, edge_table, narrow or features)
    norms = features.findings.norms[job.order] if features.transforms.normalised else None
    tables |= {OWN_LABELS: write_nodes(job, diffuser, lambda: norms), EDGES: edge_table}
    tables[ENTROPY] = sets.copied(job, store.root, ENTROPY, store.manifest.tables[ENTROPY])
    tables |= sets.feature_tables(job, store, diffuser)
    labellings = list(sets.added_labellings(job, store, change))
    tables |= {name: sets.label_table(job, store, name, labelling) for name, labelling in labellings}
    tables |= sets.neighbours(job, store, tables["x"], diffuser, labellings)

    old = store.manifest
    added = int(np.count_nonzero(change.index.is_new)) + (old.lineage["added_nodes"] if old.lineage else 0)
    manifest = replace(
        old,
        fingerprint=job.fingerprint,
        lineage=Lineage(origin=old.origin, added_nodes=added),
        source=job.source.name,
        nodes=job.rows.nodes,
        edges=diffuser.edges.count,
        split_rows=job.rows.split_rows,
        shard_rows=job.rows.shard_rows,
        group_rows=job.rows.group_rows,
        tables=old.tables | tables,
    )
    return manifest, outcome
