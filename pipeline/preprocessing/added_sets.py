"""Adding tables to a finished store: feature sets from its own graph and features, and other labels."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...storage.checksums import fingerprint
from ...storage.errors import InputError, StoreError
from ...storage.labels import Labels
from ...storage.manifest import Shard
from ...storage.retiring import known_files
from ...storage.shards import is_intact
from ...storage.sparse_rows import Compact
from ...storage.store import FeatureStore
from ...storage.transaction import Transaction
from ..graph.edges import store_edges
from ..neighbours.names import BASIS, basis_name, is_reserved
from ..nodes.basis import X_BASIS
from ..nodes.transforms import Block, Transforms
from ..options import Resources
from ..runtime.progress import log
from ..runtime.resume import Ledger
from ..runtime.runner import Runner
from ..sources.source import FeaturePart, chunk_rows
from . import gpca
from .budget import Plan
from .column_panels import StagedPart, Staging, layouts_of, stage_part
from .feature_sets import keep_shards, make_sets
from .label_tables import write_labels
from .narrowing import NarrowFeatures
from .passes import Diffuser, Features
from .planning import plan_on
from .recipes import DEFAULT_DEPTH, Recipe
from .rows import RowLayout
from .size import Size
from .staged import Staged

# The store's own tables, and the other keys of a batch.
RESERVED = ("x", "x_aug", "nodes", "edges", "entropy", "node_id", "row", "label", "split")
PART_SHARDS = 8  # the shards of x that one task stages: about 256 MB


def stored_rows(store: FeatureStore, start: int, stop: int, index: object) -> Iterator[tuple[np.ndarray, Compact]]:
    """Chunks of x, each of whole row groups. Rows are given by position, so the index of ids has no use here."""
    group_rows = store.manifest.group_rows
    step = group_rows * math.ceil(chunk_rows(store.manifest.features) / group_rows)
    for first in range(start, stop, step):
        rows = np.arange(first, min(first + step, stop))
        yield rows, store.read_compact("x", rows)


class StoredFeatures:
    """A store's set x, which is scaled already, as the features to diffuse."""

    def __init__(self, store: FeatureStore, ledger: Ledger, plan: Plan) -> None:
        self.store = store
        self.ledger = ledger
        self.plan = plan

    def stage(self) -> Staged:
        store = self.store
        work = self.ledger.work
        width = store.manifest.features
        shard_starts = np.cumsum([0, *store.manifest.shard_rows[:-1]]).tolist()
        starts = shard_starts[::PART_SHARDS]
        keys = [f"staged/w{self.plan.width}-{start}" for start in starts]
        if not self.ledger.finished(keys):
            row_of = self.ledger.runner.share(np.arange(len(store), dtype=np.int32))
            staging = Staging(panel_width=self.plan.width)
            calls = []
            for key, start, stop in zip(keys, starts, [*starts[1:], len(store)]):
                part = FeaturePart("x", partial(stored_rows, store.view(None), start, stop), [width])
                calls.append(partial(stage_part, work, key, part, None, row_of, staging))
            self.ledger.run("Reading", keys, calls, self.plan.task_needs)
        layouts = layouts_of(self.ledger.results(keys, StagedPart))
        return Staged(work, layouts, Transforms([Block(kind="matrix", width=width)]), self.plan.width)


def _features_of(store: FeatureStore, ledger: Ledger, plan: Plan) -> Features:
    tables = store.manifest.tables
    if store.manifest.basis:
        return NarrowFeatures.of(ledger, tables["x"], tables[X_BASIS])
    return StoredFeatures(store, ledger, plan)


def _plan(store: FeatureStore, ledger: Ledger, depth: int, sets: int, gpu: bool = False) -> Plan:
    edges = store_edges(store)
    size = Size(
        nodes=len(store),
        edges=store.manifest.edges,
        features=store.manifest.diffused_width,
        depth=min(depth, DEFAULT_DEPTH),  # the plan reserves sums for each depth, and only a sweep keeps any
        directed=edges.directed,
        weighted=edges.weighted,
        held=2 * store.ids.nbytes,
        stored=sets,
        sets=sets,
    )
    return plan_on(ledger.runner, size, gpu, ledger)


def stored_diffuser(store: FeatureStore, ledger: Ledger, recipes: Sequence[Recipe], gpu: bool) -> Diffuser:
    plan = _plan(store, ledger, max(recipe.output.depth for recipe in recipes), len(recipes), gpu)
    plan.check(store.root, already=sum(file.size() for file in ledger.work.files()))
    return Diffuser(
        ledger=ledger,
        plan=plan,
        rows=RowLayout.of_store(store),
        features=_features_of(store, ledger, plan),
        edges=store_edges(store),
        normalisation=store.manifest.config["operator"],
        self_loops=store.manifest.config["self_loops"],
        gpu=gpu,
    )


def add_sets(transaction: Transaction, runner: Runner, resources: Resources, asked: Sequence[Recipe]) -> None:
    """Make those of the sets that the store lacks, or holds damaged. They are all of one kind and dtype."""
    store = transaction.store()
    details = {recipe.name: recipe.details for recipe in asked}
    work = transaction.work_folder(fingerprint(store.manifest.fingerprint, details, asked[0].dtype))
    recipes = [recipe for recipe in asked if _set_is_due(store, recipe, resources.overwrite)]
    if not recipes:
        log.info(f"{store.root} has that already.")
        return
    ledger = Ledger(runner, work, store.root)
    diffuser = stored_diffuser(store, ledger, recipes, gpu=resources.device == "cuda")
    added = [recipe.name for recipe in recipes if not _can_be_repaired(store, recipe)]
    for recipe in recipes:
        if recipe.name not in added:
            existing = store.manifest.tables[recipe.name]
            keep_shards(ledger, [shard for shard in existing.shards if is_intact(store.root, shard)])
    outdated = [basis_name(name) for name in added]
    tables = {
        name: table for name, table in store.manifest.tables.items() if name not in outdated or table.kind != "basis"
    }
    if recipes[0].is_projected:
        (recipe,) = recipes
        tables |= gpca.make_set(store, diffuser, recipe, keeps_basis=not added)
    else:
        tables |= make_sets(diffuser, recipes)
    note = f"add {', '.join(added)}" if added else None
    transaction.commit(replace(store.manifest, tables=tables), work, note)


def write_added_labels(
    store: FeatureStore, ledger: Ledger, name: str, stamp: str, labels: Labels, split: np.ndarray
) -> list[Shard]:
    """Write the shards of a table of other labels and splits, both given in store order."""
    needs = _plan(store, ledger, depth=0, sets=0).task_needs
    return write_labels(ledger, RowLayout.of_store(store), name, stamp, labels, split, needs)


def _holds(store: FeatureStore, recipe: Recipe) -> bool:
    """Whether the store has a set of that name that was made in that way."""
    table = store.manifest.tables.get(recipe.name)
    return table is not None and table.details == recipe.details and table.dtype == recipe.dtype


def _can_be_repaired(store: FeatureStore, recipe: Recipe) -> bool:
    """Whether its sound shards would be the same if it were made again."""
    return _holds(store, recipe) and (not recipe.is_projected or gpca.has_sound_basis(store, recipe.name))


def _set_is_due(store: FeatureStore, recipe: Recipe, overwrite: bool) -> bool:
    if recipe.is_projected and basis_name(recipe.name) not in store.manifest.tables:
        refuse_foreign_files(store, basis_name(recipe.name))
    return is_due(store, recipe.name, _holds(store, recipe), overwrite) or not _can_be_repaired(store, recipe)


def is_due(store: FeatureStore, name: str, is_same: bool, overwrite: bool) -> bool:
    """Whether a table has to be written: it is new, or damaged, or to be replaced.

    `is_same` says that the store has a table of that name, made with the same settings.
    """
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", name) or name in RESERVED:
        raise InputError(f"--name {name}: use small letters, digits and _, and none of {', '.join(RESERVED)}.")
    if is_reserved(name):
        raise InputError(f"--name {name} is kept for `infomlp add STORE neighbours`. Give another.")
    if name.endswith(BASIS):
        raise InputError(f"--name {name}: names that end in {BASIS} are kept for components. Give another.")
    if name not in store.manifest.tables:
        refuse_foreign_files(store, name)
        return True
    if is_same:
        return not all(is_intact(store.root, shard) for shard in store.manifest.tables[name].shards)
    if not overwrite:
        raise StoreError(f"{store.root} has a different {name}. Give another --name, or --overwrite to replace it.")
    return True


def refuse_foreign_files(store: FeatureStore, name: str) -> None:
    """A new table's folder may hold only shards of a commit that was cut short."""
    folder = store.root / name
    if folder.is_file() or {file.relative_to(store.root) for file in folder.files()} - known_files(store.root):
        raise StoreError(f"{folder} is there already, and is no part of the store. Move it, or give another --name.")
