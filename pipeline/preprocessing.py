"""`preprocess`: from a graph to a feature store."""

import tempfile
from dataclasses import replace
from typing import Any

from ..storage.errors import StoreError
from ..storage.location import Location, PathLike
from ..storage.manifest import Json, Manifest
from ..storage.store import FeatureStore
from ..storage.transaction import Transaction, writing
from . import machine
from .assembly import Assembly
from .inputs import Input, open_input
from .options import Preprocessing, Resources, Tables, refuse_unknown
from .outputs import lasting
from .plan import Plan, Size
from .progress import log
from .runner import Runner, open_runner
from .sources.source import Source
from .steps import Steps


def _plan(source: Source, options: Preprocessing, runner: Runner) -> Plan:
    sets = 2 + options.keep_hops * (options.max_k if options.k is None else options.k)
    size = Size(
        nodes=len(source.ids),
        edges=sum(part.count for part in source.edges),
        features=source.width,
        depth=options.max_k,
        directed=options.directed,
        weighted=source.weighted,
        held=2 * (source.ids.nbytes + source.labels.values.nbytes) + (source.index.nbytes if source.index else 0),
        stored=sets / (2 if options.dtype == "float16" else 1),
        sets=sets,
    )
    return Plan(size, runner.memory, runner.cores)


def _same_store(transaction: Transaction, fingerprint: str, overwrite: bool) -> Manifest | None:
    """The manifest that is there, if this command made it. Any other store needs `overwrite`."""
    if not transaction.has_store:
        return None
    try:
        manifest = Manifest.read(transaction.root)
        if manifest.fingerprint == fingerprint:
            return manifest
        raise StoreError(f"{transaction.root} holds a store of other input or settings. Add --overwrite to replace it.")
    except StoreError:
        if not overwrite:
            raise
    return None


def _build(
    given: Input, options: Preprocessing, resources: Resources, runner: Runner, transaction: Transaction
) -> None:
    root = transaction.root
    runner.check_visible(given.files, transaction.scratch)
    fingerprint = given.fingerprint(runner, options)
    existing = _same_store(transaction, fingerprint, resources.overwrite)
    damaged = FeatureStore(root).verify() if existing else []
    if existing and not damaged:
        log.info(f"{root} is up to date.")
        return transaction.tidy(existing)
    if existing:
        log.warning(f"Repairing {len(damaged)} damaged shard(s) of {root}.")
    work = transaction.work_folder(fingerprint)
    source = given.read(runner, transaction.scratch / "input")
    machine.release_memory()
    log.info(
        f"{source.name}: {len(source.ids):,} nodes, {source.width:,} features, {len(source.labels.classes):,} classes."
    )
    plan = _plan(source, options, runner)
    plan.check(root, already=sum(file.size() for file in work.files()) + (plan.copy_bytes if existing else 0))
    assembly = Assembly(source, options, plan, Steps(runner, work, root), fingerprint, resources.device == "cuda")
    if existing:
        assembly.adopt(existing, damaged)
    manifest = assembly.manifest()
    transaction.commit(replace(existing, tables=existing.tables | manifest.tables) if existing else manifest, work)
    if existing:
        from .adding import repair_added

        repair_added(transaction, runner, resources)


def preprocess(source: Any = None, out: PathLike | None = None, *, dry_run: bool = False, **options: Any) -> Json:
    """Diffuse a graph's features, choose K, and write a feature store at `out`. Returns the store's summary.

    `source` is a dataset's name, a folder, a zip, a DGL graph, a PyG `Data`, an OGB dataset or a dict of arrays.
    For tables, leave it out and give `nodes` and `edges`. The other options are those of the command.
    """
    settings, tables, resources = Preprocessing.take(options), Tables.take(options), Resources.take(options)
    refuse_unknown(options, Preprocessing, Tables, Resources)
    if out is None:
        raise TypeError("preprocess() needs out, the folder of the store")
    root = lasting(out)
    given = open_input(source, tables, settings)
    with open_runner(resources) as runner:
        if dry_run:
            with tempfile.TemporaryDirectory() as scratch:
                plan = _plan(given.read(runner, Location.of(scratch) / "input"), settings, runner)
            plan.check(root)
            return plan.describe(runner.machines)
        with writing(root) as transaction:
            _build(given, settings, resources, runner, transaction)
    return FeatureStore(root).summary()
