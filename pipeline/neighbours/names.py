"""The names of the neighbour sets and of the tables of components, and whether a store has them."""

from dataclasses import dataclass

from ...storage.labels import OWN_LABELS
from ...storage.manifest import Manifest, Table
from ...storage.store import FeatureStore

FEATURES = "neighbours"
LABELS = "neighbour_labels"
COMPONENTS = "neighbour_components"
EVERYTHING = "_all"
BASIS = "_basis"


@dataclass(frozen=True)
class SetNames:
    features: str
    labels: str

    @classmethod
    def of(cls, setting: str, label_set: str, everything: bool) -> "SetNames":
        """With `everything`, the sets that were made from every edge and every known label, and so give no score."""
        prefix = "" if label_set == OWN_LABELS else f"{label_set}_"
        hides_edges = setting != "transductive"
        return cls(FEATURES + EVERYTHING * (everything and hides_edges), prefix + LABELS + EVERYTHING * everything)


def basis_name(name: str) -> str:
    """Of the table with the components that a GPCA set was projected on."""
    return name + BASIS


def is_neighbour_table(table: Table) -> bool:
    """By its kind, since a store of format 1 may use these names for other sets."""
    return table.kind == "components" or table.details.get("kind") in (FEATURES, LABELS)


def has_neighbours(manifest: Manifest) -> bool:
    return any(map(is_neighbour_table, manifest.tables.values()))


def suits_hybrid(store: FeatureStore) -> bool:
    """Whether it has the sets for its labels, and scores nodes with their edges."""
    labels = store.manifest.tables.get(SetNames.of(store.setting, store.label_set, everything=False).labels)
    return labels is not None and is_neighbour_table(labels) and store.setting != "cold-start"


def is_reserved(name: str) -> bool:
    plain = name.removesuffix(EVERYTHING)
    return plain in (FEATURES, COMPONENTS) or plain.endswith(LABELS)
