"""`update`: a store takes in a change to its graph, and its models keep working."""

from functools import partial
from typing import Unpack

from ...storage.checksums import fingerprint
from ...storage.errors import InputError, StoreError
from ...storage.location import PathLike
from ...storage.store import FeatureStore
from ...storage.transaction import Transaction, writing
from ..keywords import UpdateOptions
from ..options import TABLE_ROLES, Resources, Spreading, Updating, flag, options_of, refuse_unknown
from ..preprocessing.inputs import checksum_of, pinned_tables
from ..preprocessing.planning import runner_for
from ..results import UpdateResult
from ..runtime.runner import Runner
from ..runtime.watching import Watch
from ..updating.flags import names_split, settings_of, tables_of
from ..updating.report import note_of, result_of
from ..updating.stages import Following, content_of, follow
from ..updating.tables import TableReader

# What a store cannot make again from its other tables.
GIVEN_TABLES = ("x", "nodes", "edges")


def _check_repairable(store: FeatureStore) -> bool:
    """Whether it is damaged, in a way that making its sets again will mend."""
    damaged = store.verify()
    for file in damaged:
        name = file.partition("/")[0]
        if name in GIVEN_TABLES or store.manifest.tables[name].kind != "features":
            remedy = "`infomlp restore` an earlier version, and give the later changes again."
            if not store.manifest.lineage:
                remedy = "Run the command that made it again to repair it."
            elif name in ("x", "edges"):
                remedy = f"Give `infomlp preprocess --like` a full export, or {remedy}"
            raise StoreError(f"{store.root / file} is missing or damaged, and the store cannot make it again. {remedy}")
    return bool(damaged)


def _update(transaction: Transaction, runner: Runner, given: dict[str, object], gpu: bool) -> UpdateResult:
    store = transaction.store()
    pinned = pinned_tables(tables_of(store, given, is_whole=False))
    watch = Watch(pinned.files)
    runner.check_visible(pinned.files, transaction.scratch)
    if not (given.keys() & {*TABLE_ROLES, "split_files"} or _check_repairable(store)):
        raise InputError("Give --nodes, --edges, --labels, --remove-nodes or --remove-edges.")
    stamp = fingerprint(content_of(store), checksum_of(pinned.files, pinned.identity, runner))
    request = Following(
        store=store,
        options=settings_of(store, {}),
        fingerprint=stamp,
        gpu=gpu,
        runner=runner,
        root=store.root,
        work=transaction.work_folder(stamp),
    )
    with watch.guarding(on_change=request.work.delete):
        try:
            change = TableReader(store, pinned.options, False, names_split(given), runner).read()
            manifest, outcome = follow(request, change, is_due=partial(_check_repairable, store))
        except StoreError:
            _check_repairable(store)  # for the better remedy
            raise
    if manifest:
        transaction.commit(manifest, request.work, note_of("update", outcome["change"]))
    else:
        transaction.tidy()
    transaction.drop_all_work()  # such as that of this change, if it was killed just after its commit
    return result_of(transaction.store(), outcome, is_changed=manifest is not None)


def update(store: PathLike, **options: Unpack[UpdateOptions]) -> UpdateResult:
    """Add, change and remove a store's nodes, edges and labels. Returns its summary, and a report on the change.

    Each of `nodes`, `edges`, `labels`, `remove_nodes` and `remove_edges` is a path or a data frame, or a list of
    them. Edges may also be pairs of ids. The other options are those of the command.
    """
    given = {name: value for name, value in options.items() if value is not None}
    refuse_unknown(given, Updating, Resources, Spreading)
    if fixed := sorted(given.keys() - {declared.name for declared in options_of("update")}):
        raise InputError(f"{flag(fixed[0])} does not apply to an update. Leave it out.")
    resources = Resources.take(given)
    root = FeatureStore(store, hold=False).root
    with runner_for(resources, Spreading.take(given)) as runner, writing(root) as transaction:
        return _update(transaction, runner, given, gpu=resources.device == "cuda")
