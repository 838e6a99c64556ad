"""Following recipes: diffusing what their sets still lack, and turning the panels into shards of rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...storage.manifest import Shard, Table
from ...storage.records import SetDetails
from ..runtime.resume import Ledger, shard_result
from . import sketching
from .passes import Diffuser
from .recipes import Recipe, shared_gains
from .tasks import Diffusion, Panels, write_feature_shard


def make_sets(diffuser: Diffuser, recipes: Sequence[Recipe]) -> dict[str, Table[SetDetails]]:
    """Make sets that can share one pass. Scratch files go as soon as they can, which keeps the peak on disk low."""
    ledger = diffuser.ledger
    unwritten = [recipe for recipe in recipes if not ledger.finished(_files(diffuser, recipe))]
    panels = diffuser.panels(Diffusion(gains=shared_gains(recipes), outputs=[recipe.output for recipe in unwritten]))
    for folder in ("staged", "graph", "sums", sketching.FOLDER):
        ledger.discard(folder)
    tables = {}
    for recipe in recipes:
        tables[recipe.name] = write_set(diffuser, recipe, panels.get(recipe.output, []))
        ledger.discard(f"panels/{recipe.output.name}")
    return tables


def write_set(
    diffuser: Diffuser, recipe: Recipe, panels: Sequence[Panels], basis: np.ndarray | None = None
) -> Table[SetDetails]:
    """Write the shards that a set lacks, from its panels. With a basis, rows are projected on it."""
    ledger = diffuser.ledger
    rows = diffuser.rows
    files = _files(diffuser, recipe)
    if not ledger.finished(files):
        shared_basis = ledger.runner.share(basis)
        calls = []
        for file, ids, (start, _) in zip(files, rows.shard_ids, rows.shard_bounds):
            section = next(part for part in panels if part.start <= start < part.stop)
            write = partial(write_feature_shard, ledger.work, file, section, start, ids)
            calls.append(partial(write, rows.group_rows, recipe.dtype, shared_basis))
        ledger.run(f"Writing {recipe.name}", files, calls, diffuser.plan.writing())
    return Table(
        kind="features",
        shards=ledger.shards(files),
        width=recipe.details.get("components", diffuser.plan.size.features),
        dtype=recipe.dtype,
        details=recipe.details,
    )


def keep_shards(ledger: Ledger, sound: Sequence[Shard]) -> None:
    """For a repair: count these shards of a finished store as written."""
    for shard in sound:
        ledger.assume(shard.file, shard_result(shard))


def _files(diffuser: Diffuser, recipe: Recipe) -> list[str]:
    return diffuser.rows.shard_files(recipe.name, recipe.stamp)
