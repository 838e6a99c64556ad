"""Preprocessing from end to end. Start reading at `build_store`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...storage import shards
from ...storage.errors import InputError
from ...storage.labels import OWN_LABELS, SPLIT_NAMES, split_codes
from ...storage.manifest import Manifest, Table
from ..nodes.splits import complete, row_order, rule_for
from ..runtime import machine
from ..runtime.progress import log
from ..runtime.resume import Ledger
from ..sources.source import Source
from .feature_sets import keep_shards
from .job import Job, Repair, Request, neighbour_dtype, open_source, size_of, wants_neighbours
from .narrowing import narrowed
from .neighbour_passes import Ground
from .neighbour_sets import Labelling, make_neighbour_sets
from .passes import Diffuser
from .planning import plan_on
from .reading import EDGES, keep_edges, read
from .rows import RowLayout
from .sweeping import ENTROPY, choose_k, keep_choice, sweep
from .writing import write


def build_store(request: Request) -> None:
    """The five steps. Each does only what an interrupted run, or the store under repair, has left to do."""
    with request.watch.guarding(on_change=request.work.delete):
        job = start_job(request)
        job, graph = narrowed(job, read(job))
        sums = sweep(job, graph)
        choice = choose_k(job, sums)
        manifest = write(job, graph, choice)
    if not request.repair and wants_neighbours(job.source, job.options) and manifest.edges:
        labellings = {OWN_LABELS: Labelling(job.labels, split_codes(job.rows.split_rows))}
        tables = neighbour_tables(job, manifest.tables["x"], graph.diffuser, labellings, {})
        manifest = replace(manifest, tables=manifest.tables | tables)
    commit(request, manifest)


def start_job(request: Request) -> Job:
    """Open the source, refuse it if it cannot fit, and put its nodes in store order."""
    options = request.options
    root = request.transaction.root
    source = open_source(request.given, options, request.runner, request.transaction.unpacked)
    machine.release_memory()
    labels = "a number to predict" if source.labels.is_numeric else f"{len(source.labels.classes):,} classes"
    log.info(f"{source.name}: {len(source.ids):,} nodes, {source.width:,} features, {labels}.")

    ledger = Ledger(request.runner, request.work, root)
    plan = plan_on(request.runner, size_of(source, options), request.gpu, ledger)
    on_disk = sum(file.size() for file in request.work.files())
    if request.repair:
        on_disk += plan.size.copy_bytes
    plan.check(root, already=on_disk)

    split = source.split
    if split is None or source.split_rule is None:
        source = replace(source, split_rule=rule_for(split, options.seed, options.labels_per_class))
        split = complete(source.ids, source.labels, split, options.seed, options.labels_per_class)
    order = row_order(split, options.seed)
    if request.repair:
        _keep_what_is_sound(ledger, request.repair)
    return Job(
        source=source,
        options=options,
        fingerprint=request.fingerprint,
        gpu=request.gpu,
        plan=plan,
        ledger=ledger,
        order=order,
        rows=lay_out(source, split, order, options.setting or source.setting),
        labels=source.labels.take(order),
    )


def neighbour_tables(
    job: Job, x: Table, diffuser: Diffuser, labellings: Mapping[str, Labelling], existing: Mapping[str, Table]
) -> dict[str, Table]:
    """The end of step 4, from the shards that it has just written."""
    ground = Ground(
        fingerprint=job.fingerprint,
        rows=job.rows,
        x=[job.ledger.located(shard) for shard in x.shards],
        features=x.width,
        edges=diffuser.edges,
        order=diffuser.order,
        dtype=neighbour_dtype(job.options.as_dict(), x.is_sparse),
        gpu=job.gpu,
    )
    return make_neighbour_sets(ground, job.ledger, labellings, existing)


def commit(request: Request, manifest: Manifest) -> None:
    """Step 5: publish the store. A repaired one keeps the tables that `add` gave it."""
    transaction = request.transaction
    if request.repair:
        existing = request.repair.manifest
        transaction.commit(replace(existing, tables=existing.tables | manifest.tables), request.work, None)
    else:
        transaction.commit(manifest, request.work, "preprocess")
        transaction.drop_all_work()


def lay_out(source: Source, split: np.ndarray, order: np.ndarray, setting: str) -> RowLayout:
    split_rows = np.bincount(split, minlength=len(SPLIT_NAMES)).tolist()
    shard_rows, group_rows = shards.plan_shards(split_rows, source.width)
    rows = RowLayout(
        ids=source.ids,
        order=order,
        setting=setting,
        split_rows=split_rows,
        shard_rows=shard_rows,
        group_rows=group_rows,
    )
    if rows.visible == 0:
        raise InputError(f"Every node of {source.name} is a validation or test node, so training would see none.")
    return rows


def _keep_what_is_sound(ledger: Ledger, repair: Repair) -> None:
    """Tables of rows are repaired shard by shard. The edges and the entropy are each kept whole, or made again."""
    for name, table in repair.manifest.tables.items():
        sound = [shard for shard in table.shards if shard.file not in repair.damaged]
        if name not in (EDGES, ENTROPY):
            keep_shards(ledger, sound)
        elif len(sound) < len(table.shards):
            continue
        elif name == EDGES:
            keep_edges(ledger, table)
        else:
            keep_choice(ledger, repair.manifest)
