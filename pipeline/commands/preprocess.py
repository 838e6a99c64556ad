"""`preprocess`: from a graph to a feature store."""

from typing import Literal, Unpack, overload

from ...storage import versions
from ...storage.errors import InputError, StoreError
from ...storage.location import Location, PathLike
from ...storage.manifest import Manifest
from ...storage.records import PlanSummary, StoreSummary
from ...storage.store import FeatureStore
from ...storage.transaction import Transaction, store_of, writing
from ..keywords import PreprocessOptions
from ..neighbours.names import is_neighbour_table
from ..options import Preprocessing, Resources, Spreading, Tables, refuse_unknown
from ..preprocessing.inputs import Download, Input, open_input
from ..preprocessing.job import Repair, Request, open_source, size_of
from ..preprocessing.planning import measure_gpu, plan_on
from ..preprocessing.repairing import repair_added
from ..preprocessing.stages import build_store
from ..runtime.placement import open_runner
from ..runtime.progress import log
from ..runtime.runner import Runner
from ..runtime.watching import Watch
from .outputs import lasting


def _added_tables(manifest: Manifest) -> list[str]:
    """Those that took the user an `add`. `preprocess` names its own shards by the store's fingerprint."""
    others = {name: table for name, table in manifest.tables.items() if not is_neighbour_table(table)}
    return [name for name, table in others.items() if manifest.fingerprint not in table.shards[0].file]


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
        added = _added_tables(manifest)
        lost = f", and with it {', '.join(added)}" if added else ""
        raise StoreError(
            f"{transaction.root} holds a store of other input or settings, or of an earlier release. "
            f"Add --overwrite to replace it{lost}."
        )
    return manifest


def _say_what_was_replaced(root: Location, old: Manifest) -> None:
    if old.commit.number in versions.kept_numbers(root):
        log.info(
            f"The old store is kept as version {old.commit.number}, for `infomlp restore`. `infomlp prune` deletes it."
        )
    if lost := _added_tables(old):
        log.warning(f"{', '.join(lost)} went with the old store. Run `infomlp add` to make them for this one.")


def _build(
    given: Input, options: Preprocessing, resources: Resources, runner: Runner, transaction: Transaction
) -> None:
    """Make the store, or repair it, or find that it is up to date."""
    root = transaction.root
    watch = Watch(given.files)
    runner.check_visible(given.files, transaction.scratch)
    fingerprint = given.fingerprint(runner, options)
    existing = _existing_store(transaction, fingerprint, resources.overwrite)
    work = transaction.work_folder(fingerprint)

    repair = None
    if existing and existing.fingerprint == fingerprint:
        damaged = transaction.store().verify()
        if not damaged:
            log.info(f"{root} is up to date.")
            transaction.tidy()
            return
        log.warning(f"Repairing {len(damaged)} damaged shard(s) of {root}.")
        repair = Repair(existing, damaged)

    request = Request(
        given=given,
        watch=watch,
        options=options,
        fingerprint=fingerprint,
        gpu=resources.device == "cuda",
        runner=runner,
        transaction=transaction,
        work=work,
        repair=repair,
    )
    build_store(request)

    if repair:
        repair_added(transaction, runner, resources)
    elif existing:
        _say_what_was_replaced(root, existing)


def _dry_run(given: Input, options: Preprocessing, runner: Runner, root: Location, gpu: bool) -> PlanSummary:
    plan = plan_on(runner, size_of(open_source(given, options, runner, None), options), gpu)
    plan.check(root, already=-given.scratch_bytes)
    summary = plan.describe()
    summary["disk_peak"] += given.scratch_bytes
    return summary


def _refuse_input_within(given: Input | Download, root: Location) -> None:
    store = root.resolved()
    for file in given.files:
        resolved = file.resolved()
        if resolved.uri.startswith(store.uri) and store_of(resolved) == store:
            raise InputError(f"The input {file} is a part of the store that would be replaced. Give another --out.")


@overload
def preprocess(
    source: object = None,
    out: PathLike | None = None,
    *,
    dry_run: Literal[False] = False,
    **options: Unpack[PreprocessOptions],
) -> StoreSummary: ...


@overload
def preprocess(
    source: object = None, out: PathLike | None = None, *, dry_run: bool, **options: Unpack[PreprocessOptions]
) -> StoreSummary | PlanSummary: ...


def preprocess(
    source: object = None, out: PathLike | None = None, *, dry_run: bool = False, **options: Unpack[PreprocessOptions]
) -> StoreSummary | PlanSummary:
    """Diffuse a graph's features, choose K, and write a feature store at `out`. Returns the store's summary.

    `source` is a dataset's name, a folder, a zip, a DGL graph, a PyG `Data`, an OGB dataset or a dict of arrays.
    For tables, leave it out and give `nodes` and `edges`: paths, or pandas, Polars or Arrow tables.
    The other options are those of the command.
    """
    settings = Preprocessing.take(options)
    tables = Tables.take(options)
    resources = Resources.take(options)
    spreading = Spreading.take(options)
    refuse_unknown(options, Preprocessing, Tables, Resources, Spreading)
    if out is None:
        raise TypeError("preprocess() needs out, the folder of the store")
    root = lasting(out)
    given = open_input(source, tables, settings)
    _refuse_input_within(given, root)
    with open_runner(resources) as runner:
        runner.machines = spreading.machines or runner.machines
        if resources.device == "cuda":
            measure_gpu(runner)  # to fail before the long reading
        if dry_run:
            return _dry_run(given.fetched(runner, resources, None), settings, runner, root, resources.device == "cuda")
        with writing(root) as transaction:
            _build(given.fetched(runner, resources, transaction.unpacked), settings, resources, runner, transaction)
    return FeatureStore(root).summary()
