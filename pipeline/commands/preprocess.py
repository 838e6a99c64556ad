"""`preprocess`: from a graph to a feature store."""

import tempfile
from dataclasses import replace
from typing import Any

from ...storage.errors import InputError, StoreError
from ...storage.location import Location, PathLike
from ...storage.manifest import Json, Manifest
from ...storage.store import FeatureStore
from ...storage.transaction import Transaction, store_of, writing
from ..options import Preprocessing, Resources, Tables, refuse_unknown
from ..preprocessing.budget import Plan, Size
from ..preprocessing.inputs import Input, open_input
from ..preprocessing.stages import Assembly
from ..runtime import machine
from ..runtime.placement import open_runner
from ..runtime.progress import log
from ..runtime.resume import Steps
from ..runtime.runner import Runner
from ..runtime.watching import Watch
from ..sources.source import Source
from .outputs import lasting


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


def _read(given: Input, options: Preprocessing, runner: Runner, scratch: Location) -> Source:
    source = given.read(runner, scratch)
    if not source.has_several_splits:
        options.refuse(["split_index"], f"to {source.name}, which has no choice of splits (see --seed)")
    return source


def _added_tables(manifest: Manifest) -> list[str]:
    """Those that `add` made. The shards that `preprocess` writes are named by the store's own fingerprint."""
    return [name for name, table in manifest.tables.items() if manifest.fingerprint not in table.shards[0].file]


def _existing_store(transaction: Transaction, fingerprint: str, overwrite: bool) -> Manifest | None:
    """The manifest that is there, if it can be read. A store that this command did not make needs `overwrite`."""
    if not transaction.has_store:
        return None
    try:
        manifest = Manifest.read(transaction.root)
    except StoreError:
        if overwrite:
            return None
        raise
    if manifest.fingerprint != fingerprint and not overwrite:
        lost = f", and with it {', '.join(_added_tables(manifest))}" if _added_tables(manifest) else ""
        raise StoreError(
            f"{transaction.root} holds a store of other input or settings, or of an earlier release. "
            f"Add --overwrite to replace it{lost}."
        )
    return manifest


def _build(
    given: Input, options: Preprocessing, resources: Resources, runner: Runner, transaction: Transaction
) -> None:
    root, watch = transaction.root, Watch(given.files)
    runner.check_visible(given.files, transaction.scratch)
    fingerprint = given.fingerprint(runner, options)
    found = _existing_store(transaction, fingerprint, resources.overwrite)
    same = found if found and found.fingerprint == fingerprint else None
    damaged = transaction.store().verify() if same else []
    work = transaction.work_folder(fingerprint)
    if same and not damaged:
        log.info(f"{root} is up to date.")
        return transaction.tidy()
    if same:
        log.warning(f"Repairing {len(damaged)} damaged shard(s) of {root}.")

    with watch.guarding(on_change=work.delete):
        source = _read(given, options, runner, transaction.unpacked)
        machine.release_memory()
        classes = len(source.labels.classes)
        log.info(f"{source.name}: {len(source.ids):,} nodes, {source.width:,} features, {classes:,} classes.")
        plan = _plan(source, options, runner)
        plan.check(root, already=sum(file.size() for file in work.files()) + (plan.copy_bytes if same else 0))
        assembly = Assembly(source, options, plan, Steps(runner, work, root), fingerprint, resources.device == "cuda")
        if same:
            assembly.adopt(same, damaged)
        manifest = assembly.manifest()

    if same:
        from ..preprocessing.added_sets import repair_added

        transaction.commit(replace(same, tables=same.tables | manifest.tables), work)
        return repair_added(transaction, runner, resources)
    transaction.commit(manifest, work)
    transaction.drop_all_work()
    if found and (lost := _added_tables(found)):
        log.warning(f"{', '.join(lost)} went with the old store. Run `infomlp add` to make them for this one.")


def preprocess(source: Any = None, out: PathLike | None = None, *, dry_run: bool = False, **options: Any) -> Json:
    """Diffuse a graph's features, choose K, and write a feature store at `out`. Returns the store's summary.

    `source` is a dataset's name, a folder, a zip, a DGL graph, a PyG `Data`, an OGB dataset or a dict of arrays.
    For tables, leave it out and give `nodes` and `edges`: paths, or pandas, Polars or Arrow tables.
    The other options are those of the command.
    """
    settings, tables, resources = Preprocessing.take(options), Tables.take(options), Resources.take(options)
    refuse_unknown(options, Preprocessing, Tables, Resources)
    if out is None:
        raise TypeError("preprocess() needs out, the folder of the store")
    root = lasting(out)
    given = open_input(source, tables, settings)
    for file in given.files:
        if file.resolved().uri.startswith(root.resolved().uri) and store_of(file.resolved()) == root.resolved():
            raise InputError(f"The input {file} is a part of the store that would be replaced. Give another --out.")
    with open_runner(resources) as runner:
        if dry_run:
            with tempfile.TemporaryDirectory() as scratch:
                plan = _plan(_read(given, settings, runner, Location.of(scratch) / "input"), settings, runner)
            plan.check(root)
            return plan.describe(runner.machines)
        with writing(root) as transaction:
            _build(given, settings, resources, runner, transaction)
    return FeatureStore(root).summary()
