"""What `preprocess` may do with a store that is at its output already."""

from ...storage.errors import StoreError
from ...storage.manifest import Manifest
from ...storage.transaction import Transaction
from ..neighbours.names import is_neighbour_table


def added_tables(manifest: Manifest) -> list[str]:
    """The sets and labels that took the user an `add`."""
    own = ["x", "x_aug", "nodes"]
    if manifest.config["keep_hops"]:
        own += [f"hop_{k}" for k in range(1, manifest.k + 1)]
    return [
        name
        for name, table in manifest.tables.items()
        if table.kind in ("features", "labels") and name not in own and not is_neighbour_table(table)
    ]


def existing_store(transaction: Transaction, fingerprint: str, overwrite: bool) -> Manifest | None:
    """The manifest that is there, if it can be read. A store that this command did not make needs `overwrite`."""
    if not transaction.has_store:
        return None
    try:
        manifest = Manifest.read(transaction.root)
    except StoreError:
        if overwrite:
            return None
        raise
    if manifest.fingerprint == fingerprint or overwrite:
        return manifest
    added = added_tables(manifest)
    lost = f", and with it {', '.join(added)}" if added else ""
    if manifest.origin == fingerprint:
        raise StoreError(
            f"{transaction.root} has been updated since this input made it, and this would undo that. "
            f"To repair it, run `infomlp update {transaction.root}`. Add --overwrite to replace it{lost}."
        )
    raise StoreError(
        f"{transaction.root} holds a store of other input or settings, or of an earlier release. "
        f"Add --overwrite to replace it{lost}. Or add --like {transaction.root}, so that its models keep working."
    )
