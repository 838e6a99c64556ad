"""`preprocess`: from a graph to a feature store."""

from collections.abc import Mapping
from typing import Literal, Unpack, overload

from ...storage import versions
from ...storage.errors import InputError
from ...storage.location import Location, PathLike
from ...storage.manifest import Manifest
from ...storage.records import PlanSummary, StoreSummary
from ...storage.store import FeatureStore
from ...storage.transaction import Transaction, store_of, writing
from ..keywords import PreprocessOptions
from ..options import Preprocessing, Resources, Spreading, Tables, refuse_unknown
from ..preprocessing.inputs import Download, Input, open_input
from ..preprocessing.job import Repair, Request, open_source, size_of
from ..preprocessing.planning import plan_on, runner_for
from ..preprocessing.repairing import repair_added
from ..preprocessing.replacing import added_tables, existing_store
from ..preprocessing.stages import build_store
from ..results import UpdateResult
from ..runtime.progress import log
from ..runtime.runner import Runner
from ..runtime.watching import Watch
from .outputs import lasting


def _say_what_was_replaced(root: Location, old: Manifest) -> None:
    if old.commit.number in versions.kept_numbers(root):
        log.info(
            f"The old store is kept as version {old.commit.number}, for `infomlp restore`. `infomlp prune` deletes it."
        )
    if lost := added_tables(old):
        log.warning(f"{', '.join(lost)} went with the old store. Run `infomlp add` to make them for this one.")


def _build(
    given: Input, options: Preprocessing, resources: Resources, runner: Runner, transaction: Transaction
) -> None:
    """Make the store, or repair it, or find that it is up to date."""
    root = transaction.root
    watch = Watch(given.files)
    runner.check_visible(given.files, transaction.scratch)
    fingerprint = given.fingerprint(runner, options)
    existing = existing_store(transaction, fingerprint, resources.overwrite)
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


def _preprocess_like(
    source: object, root: Location, like: PathLike, is_dry_run: bool, options: Mapping[str, object]
) -> UpdateResult | PlanSummary:
    from . import preprocess_like

    earlier = FeatureStore(like, hold=Location.of(like).resolved() != root.resolved())
    given = {name: value for name, value in options.items() if value is not None}
    export = preprocess_like.open_export(source, earlier, given)
    _refuse_input_within(export.given, root)
    resources = Resources.take(given)
    with runner_for(resources, Spreading.take(given)) as runner:
        if is_dry_run:
            return preprocess_like.dry_run(export, earlier, root, runner, resources)
        with writing(root) as transaction:
            return preprocess_like.build(export, earlier, transaction, runner, resources)


@overload
def preprocess(
    source: object = None,
    out: PathLike | None = None,
    *,
    like: None = None,
    dry_run: Literal[False] = False,
    **options: Unpack[PreprocessOptions],
) -> StoreSummary: ...


@overload
def preprocess(
    source: object = None,
    out: PathLike | None = None,
    *,
    like: PathLike,
    dry_run: Literal[False] = False,
    **options: Unpack[PreprocessOptions],
) -> UpdateResult: ...


@overload
def preprocess(
    source: object = None,
    out: PathLike | None = None,
    *,
    like: PathLike | None = None,
    dry_run: bool,
    **options: Unpack[PreprocessOptions],
) -> StoreSummary | PlanSummary: ...


def preprocess(
    source: object = None,
    out: PathLike | None = None,
    *,
    like: PathLike | None = None,
    dry_run: bool = False,
    **options: Unpack[PreprocessOptions],
) -> StoreSummary | PlanSummary:
    """Diffuse a graph's features, choose K, and write a feature store at `out`. Returns the store's summary.

    `source` is a dataset's name, a folder, a zip, a DGL graph, a PyG `Data`, an OGB dataset or a dict of arrays.
    For tables, leave it out and give `nodes` and `edges`: paths, or pandas, Polars or Arrow tables.
    With `like`, a store, nothing is fitted or chosen: that store's scaling, K, splits and sets are kept.
    The other options are those of the command.
    """
    resources = Resources.take(options)
    spreading = Spreading.take(options)
    refuse_unknown(options, Preprocessing, Tables, Resources, Spreading)
    if out is None:
        raise TypeError("preprocess() needs out, the folder of the store")
    root = lasting(out)
    if like is not None:
        return _preprocess_like(source, root, like, dry_run, options)
    settings = Preprocessing.take(options)
    given = open_input(source, Tables.take(options), settings)
    _refuse_input_within(given, root)
    with runner_for(resources, spreading) as runner:
        if dry_run:
            return _dry_run(given.fetched(runner, resources, None), settings, runner, root, resources.device == "cuda")
        with writing(root) as transaction:
            _build(given.fetched(runner, resources, transaction.unpacked), settings, resources, runner, transaction)
    return FeatureStore(root).summary()
