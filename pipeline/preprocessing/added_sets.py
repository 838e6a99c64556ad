"""Making feature sets for a finished store, from its own graph and features."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from ...storage.checksums import fingerprint
from ...storage.errors import InputError, ResourceError, StoreError
from ...storage.manifest import Json, Table
from ...storage.retiring import known_shards
from ...storage.shards import is_intact
from ...storage.store import FeatureStore
from ...storage.transaction import Transaction
from ..diffusion.engine import LabelTerm
from ..diffusion.weights import Output, aug_gains, aug_output, gpca_gains, hop_outputs
from ..graph.edges import store_edges
from ..nodes.transforms import Block, Transforms
from ..options import Adding, Resources, show_size
from ..runtime.progress import log
from ..runtime.resume import Steps
from ..runtime.runner import Runner
from ..sources.source import FeaturePart, chunk_rows
from . import gpca
from .budget import Plan, Size
from .column_panels import Staged, Staging, layouts_of, stage_part
from .feature_sets import Builder

RESERVED = ("x", "x_aug", "nodes", "edges", "entropy", "node_id", "row", "label", "split")
DEFAULT_DEPTH = 10
DEFAULT_RESTART = 0.1
PART_SHARDS = 8


def _stored_rows(store: FeatureStore, start: int, stop: int, index: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    group = store.manifest.group_rows
    step = group * -(-chunk_rows(store.manifest.features) // group)
    for first in range(start, stop, step):
        rows = np.arange(first, min(first + step, stop))
        yield rows, store.read("x", rows)


def store_builder(
    store: FeatureStore, steps: Steps, stamp: Callable[[str], str], depth: int, sets: int, gpu: bool
) -> Builder:
    manifest, edges, runner = store.manifest, store_edges(store), steps.runner
    size = Size(
        nodes=len(store),
        edges=manifest.edges,
        features=manifest.features,
        depth=min(depth, DEFAULT_DEPTH),
        directed=edges.directed,
        weighted=edges.weighted,
        held=2 * store.ids.nbytes,
        stored=sets,
        sets=sets,
    )
    plan = Plan(size, runner.memory, runner.cores)
    if sets:
        plan.check(store.root, already=sum(file.size() for file in steps.work.files()))

    @cache
    def staged() -> Staged:
        starts = np.cumsum([0, *manifest.shard_rows]).tolist()
        bounds = [*starts[:-1:PART_SHARDS], len(store)]
        keys = [f"staged/w{plan.width}-{start}" for start in bounds[:-1]]
        rows = runner.share(np.arange(len(store), dtype=np.int32))
        parts = [
            FeaturePart("x", partial(_stored_rows, store.view(None), *span), [size.features])
            for span in pairwise(bounds)
        ]
        staging = Staging(panel_width=plan.width)
        calls = [partial(stage_part, steps.work, key, part, None, rows, staging) for key, part in zip(keys, parts)]
        layouts = layouts_of(steps.run("Reading", keys, lambda: calls, slots=plan.task_slots))
        return Staged(steps.work, layouts, Transforms([Block(kind="matrix", width=size.features)]), plan.width)

    return Builder(
        steps=steps,
        plan=plan,
        stamp=stamp,
        config=manifest.config,
        setting=manifest.setting,
        split_rows=manifest.split_rows,
        shard_rows=manifest.shard_rows,
        group_rows=manifest.group_rows,
        ids=lambda start, stop: store.ids.take(np.arange(start, stop)),
        staged=staged,
        edges=lambda: edges,
        gpu=gpu,
    )


def recipes_of(store: FeatureStore, kind: str, options: Adding) -> dict[str, Json]:
    """For each new set, its `details`: all that it takes to make it again."""
    if kind == "hops":
        return {
            name: {"kind": "hop", "k": out.depth}
            for name, out in hop_outputs(options.k or store.manifest.k or 1).items()
        }
    depth = options.k or len(options.hop_weights) or DEFAULT_DEPTH
    if kind == "gpca":
        settings = {
            "alpha": options.alpha,
            "beta": options.beta,
            "components": min(options.components, store.manifest.features),
        }
        return {options.name or "gpca": {"kind": "gpca", "k": depth, **settings}}
    if options.hop_weights and depth > len(options.hop_weights):
        raise InputError(f"--k {depth} needs {depth} --hop-weights, not {len(options.hop_weights)}.")
    restart = DEFAULT_RESTART if kind == "ppr" and options.pagerank is None else options.pagerank
    details = {"kind": "aug", "k": depth, "hop_weights": list(options.hop_weights), "pagerank": restart}
    return {options.name or f"{kind}_{depth}": details}


def _gpca_set(store: FeatureStore, builder: Builder, name: str, details: Json, dtype: str) -> Table:
    runner, visible, labels = builder.steps.runner, len(store.rows("visible")), None
    if (needed := builder.plan.resident + 28 * store.manifest.features**2) > runner.memory:
        raise ResourceError(
            f"GPCA on {store.manifest.features:,} features needs {show_size(needed)} of memory. Raise --memory."
        )
    if details["beta"]:
        rows = store.labelled_rows("train")
        if store.labels.multilabel or not len(rows):
            raise InputError("--beta needs training nodes with one label each.")
        labels = LabelTerm(details["beta"], rows, store.labels.dense(rows))
    means = runner.map("Centring", [partial(gpca.column_means, store.view(None), visible)])[0]
    output = Output(name, details["k"])
    panels = builder.panels([output], gpca_gains(details["alpha"], details["k"]), shift=means, labels=labels)[output]
    call = partial(gpca.fit_components, store.view(None), panels[0], means, visible, details["components"])
    return builder.write_set(name, panels, dtype, details, runner.map("Finding the components", [call], 1)[0])


def add_sets(
    transaction: Transaction, runner: Runner, resources: Resources, asked: dict[str, Json], dtype: str
) -> None:
    """Make those of the sets that the store lacks, or holds damaged."""
    store = transaction.store()
    work = transaction.work_folder(fingerprint(store.manifest.fingerprint, asked, dtype))

    def is_same(details: Json, table: Table) -> bool:
        return (table.details, table.dtype) == (details, dtype)

    recipes = {
        name: details
        for name, details in asked.items()
        if is_due(store, name, partial(is_same, details), resources.overwrite)
    }
    if not recipes:
        return log.info(f"{store.root} has that already.")
    stamps = {name: fingerprint(store.manifest.fingerprint, details, dtype) for name, details in recipes.items()}
    first = next(iter(recipes.values()))
    depth, steps = max(details["k"] for details in recipes.values()), Steps(runner, work, store.root)
    builder = store_builder(store, steps, stamps.__getitem__, depth, len(recipes), resources.device == "cuda")
    for table in filter(None, map(store.manifest.tables.get, recipes)):  # a repair keeps the sound shards
        builder.adopt(table, [shard.file for shard in table.shards if not is_intact(store.root, shard)])
    if first["kind"] == "gpca":
        tables = {name: _gpca_set(store, builder, name, first, dtype) for name in recipes}
    elif first["kind"] == "hop":
        outputs = {name: output for name, output in hop_outputs(depth).items() if name in recipes}
        tables = builder.feature_sets(outputs, [0.0] * (depth + 1), dtype, recipes)
    else:
        weights = Adding(hop_weights=first["hop_weights"], pagerank=first["pagerank"])
        outputs = dict.fromkeys(recipes, aug_output(weights, depth))
        tables = builder.feature_sets(outputs, aug_gains(weights, depth), dtype, recipes)
    transaction.commit(replace(store.manifest, tables=store.manifest.tables | tables), work)


def is_due(store: FeatureStore, name: str, same: Any, overwrite: bool) -> bool:
    """Whether a table has to be written: it is new, or damaged, or to be replaced. `same(table)` compares settings."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", name) or name in RESERVED:
        raise InputError(f"--name {name}: use small letters, digits and _, and none of {', '.join(RESERVED)}.")
    if (table := store.manifest.tables.get(name)) is None:
        folder = store.root / name
        if folder.is_file() or {file.relative_to(store.root) for file in folder.files()} - known_shards(store.root):
            raise StoreError(
                f"{folder} is there already, and is no part of the store. Move it, or give another --name."
            )
        return True
    if same(table):
        return not all(is_intact(store.root, shard) for shard in table.shards)
    if not overwrite:
        raise StoreError(f"{store.root} has a different {name}. Give another --name, or --overwrite to replace it.")
    return True


def repair_added(transaction: Transaction, runner: Runner, resources: Resources) -> None:
    store = transaction.store()
    damaged = {file.partition("/")[0]: store.manifest.tables[file.partition("/")[0]] for file in store.verify()}
    for name, table in damaged.items():
        if table.kind == "features":
            add_sets(transaction, runner, resources, {name: table.details}, table.dtype)
    for name in (name for name, table in damaged.items() if table.kind == "labels"):
        raise StoreError(f"The labels {name} of {store.root} are damaged. Run the `infomlp add` that made them again.")
