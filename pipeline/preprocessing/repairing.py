"""Making damaged tables again from the store itself, once `preprocess` has repaired those that need the input."""

from ...storage.errors import StoreError
from ...storage.transaction import Transaction
from ..neighbours.names import BASIS, is_neighbour_table
from ..options import Resources
from ..runtime.runner import Runner
from .added_neighbours import add_neighbours
from .added_sets import add_sets
from .recipes import added_recipe


def repair_added(transaction: Transaction, runner: Runner, resources: Resources) -> None:
    """Make damaged sets from `add` again. Labels came from files that the store does not keep, so they cannot be."""
    store = transaction.store()
    tables = store.manifest.tables
    names = [file.partition("/")[0] for file in store.verify()]
    names = [name.removesuffix(BASIS) if tables[name].kind == "basis" else name for name in names]
    damaged = {name: tables[name] for name in names}
    for name, table in damaged.items():
        if table.kind == "features" and not is_neighbour_table(table):
            add_sets(transaction, runner, resources, [added_recipe(store.manifest, name, table.details, table.dtype)])
    lost = [name for name, table in damaged.items() if table.kind == "labels"]
    if lost:
        raise StoreError(
            f"The labels {lost[0]} of {store.root} are damaged. Run the `infomlp add` that made them again."
        )
    if any(map(is_neighbour_table, damaged.values())):
        add_neighbours(transaction, runner, resources)
