"""Making each of a store's tables again for the graph as it now is, with all that was fitted left as it was."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...storage import shards
from ...storage.errors import StoreError
from ...storage.labels import OWN_LABELS, split_codes
from ...storage.location import Location
from ...storage.manifest import Manifest, Table
from ...storage.store import FeatureStore
from ..neighbours.components import Components
from ..neighbours.names import COMPONENTS, basis_name, has_neighbours, is_neighbour_table
from ..preprocessing import gpca
from ..preprocessing.added_sets import stored_diffuser
from ..preprocessing.feature_sets import write_set
from ..preprocessing.job import Job
from ..preprocessing.label_tables import write_labels
from ..preprocessing.neighbour_sets import Labelling
from ..preprocessing.passes import Diffuser
from ..preprocessing.recipes import Recipe, added_recipe, own_recipes, shared_gains
from ..preprocessing.stages import neighbour_tables
from ..preprocessing.tasks import Diffusion
from ..runtime.resume import Ledger
from .change import Change
from .labels import differing, taken
from .splits import Hints, next_split, rule_of


def added_recipes(manifest: Manifest) -> list[Recipe]:
    """Of the sets beside x and x_aug that are diffused from x."""
    return [
        added_recipe(manifest, name, table.details, table.dtype)
        for name, table in manifest.tables.items()
        if table.kind == "features" and name not in ("x", "x_aug") and not is_neighbour_table(table)
    ]


def copied(job: Job, root: Location, name: str, table: Table) -> Table:
    """A small table that no change alters."""
    (shard,) = table.shards
    with shards.reading(root, shard), shards.open_shard(root, shard) as file:
        if not shards.is_intact(root, shard):
            raise ValueError("its checksum differs")
        content = file.read()
    copy = replace(shard, file=shards.shard_name(name, 0, job.fingerprint))
    (job.work / copy.file).write(content, durable=True)
    return replace(table, shards=[copy])


def _basis(job: Job, store: FeatureStore, recipe: Recipe) -> Table:
    """A store of format 1 kept none, but the same graph gives the same components again."""
    name = basis_name(recipe.name)
    if name in store.manifest.tables:
        if store.manifest.tables[name].kind != "basis":
            raise StoreError(f"{store.root} has a set named {name}, which {recipe.name} needs. Preprocess afresh.")
        return copied(job, store.root, name, store.manifest.tables[name])
    ledger = Ledger(job.runner, job.work / name / "fitting", job.ledger.store)
    table, _ = gpca.basis_table(stored_diffuser(store, ledger, [recipe], job.gpu), store, recipe)
    for folder in ("staged", "graph", "panels"):
        ledger.discard(folder)
    return copied(job, ledger.work, name, table)


def _passes(job: Job, manifest: Manifest) -> list[list[Recipe]]:
    """A pass has one total, so the single hops go with x_aug, and each other sum has a pass to itself."""
    added = added_recipes(replace(manifest, fingerprint=job.fingerprint))
    hops = [recipe for recipe in added if not recipe.gains]
    # Two sums of one depth must not take each other's panels for their own.
    sums = [
        replace(recipe, output=replace(recipe.output, name=f"of-{recipe.name}")) for recipe in added if recipe.gains
    ]
    return [own_recipes(job.options, manifest.k, job.fingerprint, job.basis) + hops, *([recipe] for recipe in sums)]


def feature_tables(job: Job, store: FeatureStore, diffuser: Diffuser) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    passes = _passes(job, store.manifest)
    for recipes in passes:
        unwritten = [one for one in recipes if not job.ledger.finished(job.rows.shard_files(one.name, one.stamp))]
        diffusion = Diffusion(gains=shared_gains(recipes), outputs=[recipe.output for recipe in unwritten])
        basis = None
        if recipes[0].is_projected:
            table = tables[basis_name(recipes[0].name)] = _basis(job, store, recipes[0])
            components = Components.read(job.work, *table.shards)
            labels = gpca.label_term(job.labels, split_codes(job.rows.split_rows), recipes[0].details["beta"])
            diffusion = replace(diffusion, shift=components.mean, labels=labels)
            basis = components.basis
        panels = diffuser.panels(diffusion)
        if recipes is passes[-1]:
            for folder in ("staged", "graph"):
                job.ledger.discard(folder)
        for recipe in recipes:
            tables[recipe.name] = write_set(diffuser, recipe, panels.get(recipe.output, []), basis)
            job.ledger.discard(f"panels/{recipe.output.name}")
    return tables


def _has_own_labels(labelled: FeatureStore, store: FeatureStore) -> bool:
    theirs, own = labelled.labels, store.labels
    is_alike = theirs.classes == own.classes and theirs.values.type == own.values.type
    return is_alike and np.array_equal(theirs.known, own.known) and not len(differing(theirs, own))


def added_labellings(job: Job, store: FeatureStore, change: Change) -> Iterator[tuple[str, Labelling]]:
    """A label set that only splits the store's own labels anew follows them. In another, a new node has no label."""
    own_split = split_codes(job.rows.split_rows)[job.row_of()]
    for name, table in store.manifest.tables.items():
        if table.kind != "labels" or name == OWN_LABELS:
            continue
        labelled = store.view(name)
        labels = change.labels if _has_own_labels(labelled, store) else taken(labelled.labels, change.index.old_rows)
        hints = Hints.none(len(change.ids))
        if rule_of(labelled)["by"] == "store":
            hints = replace(hints, stated=own_split)
        split = next_split(labelled, change.ids, change.index, labels.known, replace(hints, is_own_split=True))
        yield name, Labelling(labels.take(job.order), split[job.order], table.details["fingerprint"])


def label_table(job: Job, store: FeatureStore, name: str, labelling: Labelling) -> Table:
    labels = labelling.labels
    written = write_labels(job.ledger, job.rows, name, job.fingerprint, labels, labelling.split, job.plan.task_needs)
    details = {**store.manifest.tables[name].details, "classes": labels.classes}
    details["split_rule"] = rule_of(store.view(name))
    if labels.is_numeric:
        details["task"] = "regression"
    return Table(kind="labels", shards=written, details=details)


def neighbours(
    job: Job, store: FeatureStore, x: Table, diffuser: Diffuser, added: Sequence[tuple[str, Labelling]]
) -> dict[str, Table]:
    """On the store's components, and with its codes for the labels."""
    if not has_neighbours(store.manifest):
        return {}
    tables = store.manifest.tables
    existing = {name: replace(table, shards=[]) for name, table in tables.items() if is_neighbour_table(table)}
    existing[COMPONENTS] = copied(job, store.root, COMPONENTS, tables[COMPONENTS])
    labellings = {OWN_LABELS: Labelling(job.labels, split_codes(job.rows.split_rows)), **dict(added)}
    return neighbour_tables(job, x, diffuser, labellings, existing)
