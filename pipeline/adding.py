"""`add`: one more feature set, or new labels, for a finished store. What is there is not rewritten."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..storage.checksums import file_checksum, fingerprint
from ..storage.errors import InputError, ResourceError, StoreError
from ..storage.location import Location, PathLike
from ..storage.manifest import Json, Table
from ..storage.shards import is_intact
from ..storage.store import FeatureStore
from ..storage.transaction import Transaction, writing
from . import gpca
from .building import Builder, split_column
from .diffusion.engine import LabelTerm
from .diffusion.weights import Output, aug_gains, aug_output, gpca_gains, hop_outputs
from .graph.edges import store_edges
from .options import Adding, Relabelling, Resources, refuse_unknown, show_size
from .plan import Plan, Size
from .progress import log
from .runner import Runner, open_runner
from .sources.source import FeaturePart, chunk_rows
from .staging import Staged, stage_part
from .steps import Steps
from .transforms import Block, Transforms

KINDS = ("hops", "aug", "ppr", "gpca", "labels")
RESERVED = ("x", "x_aug", "nodes", "edges", "entropy", "node_id", "row", "label", "split")
DEFAULT_DEPTH = 10
DEFAULT_RESTART = 0.1
PART_SHARDS = 8


def _stored_rows(root: Location, start: int, stop: int, index: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    store = FeatureStore(root)
    group = store.manifest.group_rows
    step = group * -(-chunk_rows(store.manifest.features) // group)
    for first in range(start, stop, step):
        rows = np.arange(first, min(first + step, stop))
        yield rows, store.read("x", rows)


def _builder(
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
            FeaturePart("x", partial(_stored_rows, store.root, *span), [size.features]) for span in pairwise(bounds)
        ]
        calls = [
            partial(stage_part, steps.work, key, part, None, rows, 0, plan.width) for key, part in zip(keys, parts)
        ]
        layouts = [part["layout"] for part in steps.run("Reading", keys, lambda: calls, slots=plan.task_slots)]
        return Staged(steps.work, layouts, Transforms([Block(kind="matrix", width=size.features)]))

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


def _recipes(store: FeatureStore, kind: str, options: Adding) -> dict[str, Json]:
    """For each new set, its `details`: all that it takes to make it again."""
    if kind == "hops":
        if options.name:
            raise InputError("Hops are always named hop_1, hop_2, ...; leave --name out.")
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
    means = runner.map("Centring", [partial(gpca.column_means, store.root, visible)])[0]
    output = Output(name, details["k"])
    panels = builder.panels([output], gpca_gains(details["alpha"], details["k"]), shift=means, labels=labels)[output]
    call = partial(gpca.fit_components, store.root, panels[0], means, visible, details["components"])
    return builder.write_set(name, panels, dtype, details, runner.map("Finding the components", [call], 1)[0])


def _add_sets(
    transaction: Transaction, runner: Runner, resources: Resources, recipes: dict[str, Json], dtype: str
) -> None:
    store = FeatureStore(transaction.root)
    stamps = {name: fingerprint(store.manifest.fingerprint, details, dtype) for name, details in recipes.items()}
    work, first = transaction.work_folder(fingerprint(stamps)), next(iter(recipes.values()))
    depth, steps = max(details["k"] for details in recipes.values()), Steps(runner, work, store.root)
    builder = _builder(store, steps, stamps.__getitem__, depth, len(recipes), resources.device == "cuda")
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


def _is_due(store: FeatureStore, name: str, same: Any, overwrite: bool) -> bool:
    """Whether a table has to be written: it is new, or damaged, or to be replaced. `same(table)` compares settings."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", name) or name in RESERVED:
        raise InputError(f"--name {name}: use small letters, digits and _, and none of {', '.join(RESERVED)}.")
    if (table := store.manifest.tables.get(name)) is None:
        return True
    if same(table):
        return not all(is_intact(store.root, shard) for shard in table.shards)
    if not overwrite:
        raise StoreError(f"{store.root} has a different {name}. Give another --name, or --overwrite to replace it.")
    return True


def _add_labels(transaction: Transaction, runner: Runner, name: str, options: Relabelling, overwrite: bool) -> None:
    from .sources.tables.relabelling import label_files, relabel

    store = FeatureStore(transaction.root)
    if store.setting != "transductive":
        raise InputError(f"{store.root} is {store.setting}: its split decided what was diffused. Preprocess again.")
    settings = {key: value for key, value in options.as_dict().items() if key not in ("labels", "split_files")}
    stamp = fingerprint(
        store.manifest.fingerprint, name, settings, [file_checksum(file) for file in label_files(options)]
    )
    if _is_due(store, name, lambda table: table.details.get("fingerprint") == stamp, overwrite):
        labels, split, details = relabel(store, options, runner)
        details |= {"fingerprint": stamp, "note": "The scaler and K were fitted with the store's own split."}
        work = transaction.work_folder(stamp)

        def columns(start: int, stop: int) -> Json:
            return {"split": split_column(split[start:stop]), "label": labels.values.take(np.arange(start, stop))}

        table = _builder(store, Steps(runner, work, store.root), lambda _: stamp, 0, 0, False).row_table(
            name, lambda: columns, details
        )
        transaction.commit(replace(store.manifest, tables={**store.manifest.tables, name: table}), work)


def repair_added(transaction: Transaction, runner: Runner, resources: Resources) -> None:
    store = FeatureStore(transaction.root)
    damaged = {file.partition("/")[0]: store.manifest.tables[file.partition("/")[0]] for file in store.verify()}
    for name, table in damaged.items():
        if table.kind == "features":
            _add_sets(transaction, runner, resources, {name: table.details}, table.dtype)
    for name in (name for name, table in damaged.items() if table.kind == "labels"):
        raise StoreError(f"The labels {name} of {store.root} are damaged. Run the `infomlp add` that made them again.")


def add(store: PathLike, kind: str, **options: Any) -> Json:
    """Add hops, aug, ppr, gpca or labels to a store, from its own graph and features. Returns its summary."""
    if kind not in KINDS:
        raise InputError(f"Add one of {', '.join(KINDS)}, not {kind!r}.")
    settings, relabelling, resources = Adding.take(options), Relabelling.take(options), Resources.take(options)
    refuse_unknown(options, Adding, Relabelling, Resources)
    root = FeatureStore(store).root
    with open_runner(resources) as runner, writing(root) as transaction:
        runner.check_visible([], transaction.scratch)
        opened = FeatureStore(root)
        if kind == "labels":
            _add_labels(transaction, runner, settings.name or "labels", relabelling, resources.overwrite)
        elif due := {
            name: details
            for name, details in _recipes(opened, kind, settings).items()
            if _is_due(
                opened, name, lambda t, d=details: (t.details, t.dtype) == (d, settings.dtype), resources.overwrite
            )
        }:
            _add_sets(transaction, runner, resources, due, settings.dtype)
        else:
            log.info(f"{root} has that already.")
        transaction.tidy((opened := FeatureStore(root)).manifest)
    return opened.summary()
