"""`preprocess --like`: a store from a full new export, with the scaling, K, splits and sets of an earlier one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ...storage.checksums import fingerprint
from ...storage.errors import InputError
from ...storage.location import Location
from ...storage.manifest import Manifest
from ...storage.records import Lineage, PlanSummary
from ...storage.store import FeatureStore
from ...storage.transaction import Transaction
from ..options import Preprocessing, Resources, Tables
from ..preprocessing.inputs import Download, Input, open_input, pinned_tables
from ..preprocessing.job import open_source
from ..preprocessing.repairing import repair_added
from ..preprocessing.replacing import existing_store
from ..results import UpdateResult
from ..runtime.runner import Runner
from ..runtime.watching import Watch
from ..updating.change import Change
from ..updating.exports import change_of
from ..updating.flags import names_split, object_options, settings_of, tables_of
from ..updating.report import no_outcome, note_of, result_of
from ..updating.stages import Following, content_of, follow, plan_for, source_of
from ..updating.tables import TableReader


@dataclass(frozen=True)
class Export:
    """The input of `preprocess --like`. `read` takes it once it has been fetched, a runner and a scratch folder."""

    given: Input | Download
    settings: Preprocessing
    read: Callable[[Input, FeatureStore, Runner, Location | None], Change]


def open_export(source: object, like: FeatureStore, given: Mapping[str, object]) -> Export:
    settings = settings_of(like, given)
    if source is None:
        tables = tables_of(like, given, is_whole=True)
        if not (tables.nodes and tables.edges):
            raise InputError("Give a SOURCE, or both --nodes and --edges. For a change alone, use `infomlp update`.")
        pinned = pinned_tables(tables).options

        def read_tables(_: Input, store: FeatureStore, runner: Runner, scratch: Location | None) -> Change:
            return TableReader(store, pinned, True, names_split(given), runner).read()

        return Export(open_input(None, pinned, settings), settings, read_tables)

    options = Tables.take(object_options(like, source) | dict(given))

    def read_source(fetched: Input, store: FeatureStore, runner: Runner, scratch: Location | None) -> Change:
        return change_of(open_source(fetched, settings, runner, scratch), store, options)

    return Export(open_input(source, options, settings), settings, read_source)


def dry_run(export: Export, like: FeatureStore, root: Location, runner: Runner, resources: Resources) -> PlanSummary:
    change = export.read(export.given.fetched(runner, resources, None), like, runner, None)
    plan = plan_for(like, source_of(like, change), export.settings, runner, resources.device == "cuda")
    plan.check(root)
    return plan.describe()


def _has_taken(manifest: Manifest, stamp: str) -> bool:
    return manifest.lineage is not None and manifest.lineage.get("export") == stamp


def build(
    export: Export, like: FeatureStore, transaction: Transaction, runner: Runner, resources: Resources
) -> UpdateResult:
    is_in_place = like.root.resolved() == transaction.root.resolved()
    if is_in_place:
        like = transaction.store()  # as it stands now that no other job can change it
    given = export.given.fetched(runner, resources, transaction.unpacked)
    watch = Watch(given.files)
    runner.check_visible([*given.files, like.root / "manifest.json"], transaction.scratch)
    of_input = given.fingerprint(runner, export.settings)
    stamp = fingerprint(content_of(like), of_input)
    existing = like.manifest if is_in_place else existing_store(transaction, stamp, resources.overwrite)
    is_rerun = existing is not None and (
        _has_taken(existing, of_input) if is_in_place else existing.fingerprint == stamp
    )
    request = Following(
        store=like,
        options=export.settings,
        fingerprint=stamp,
        gpu=resources.device == "cuda",
        runner=runner,
        root=transaction.root,
        work=transaction.work_folder(stamp),
    )
    if is_rerun and not transaction.store().verify():
        transaction.tidy()
        transaction.drop_all_work()
        return result_of(transaction.store(), no_outcome(), is_changed=False)

    with watch.guarding(on_change=request.work.delete):
        change = export.read(given, like, runner, transaction.unpacked)
        manifest, outcome = follow(request, change, is_due=lambda: True)
    assert manifest and manifest.lineage
    manifest = replace(manifest, lineage=Lineage(**manifest.lineage, export=of_input))
    if existing and is_rerun and not is_in_place:  # a repair keeps the tables that `add` has given it since
        transaction.commit(replace(existing, tables=existing.tables | manifest.tables), request.work, None)
        repair_added(transaction, runner, resources)
    else:
        transaction.commit(manifest, request.work, note_of("preprocess --like", outcome["change"]))
        transaction.drop_all_work()
    return result_of(transaction.store(), outcome, is_changed=True)
