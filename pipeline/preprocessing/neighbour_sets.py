"""Which neighbour sets a store should have, and making those that it lacks or holds damaged."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...storage import shards
from ...storage.checksums import checksum, fingerprint
from ...storage.labels import NO_SPLIT, TRAIN, VALID, Labels
from ...storage.location import Location
from ...storage.manifest import Shard, Table
from ...storage.records import LabelCoding, SetDetails
from ..neighbours.columns import DEEP_HOPS, HOP_COMPONENTS, LABEL_HOPS, FeatureColumns, LabelColumns
from ..neighbours.components import Components
from ..neighbours.label_codes import LabelCodes, can_code, fit_coding
from ..neighbours.names import COMPONENTS, SetNames
from ..nodes.ids import uniform
from ..runtime.resume import Ledger
from ..runtime.runner import Needs
from .budget import TASK
from .feature_sets import keep_shards
from .folds import FOLDS, NO_FOLD
from .neighbour_passes import Ground, NeighbourPasses, NeighbourSet
from .principal_components import write_components
from .signals import LabelSignal

FOLD_SEED = 2**32  # beyond the user's seeds, so that folds have nothing to do with the split


@dataclass(frozen=True)
class Labelling:
    """One table of labels, in store order. `stamp` tells it from another of the same name."""

    labels: Labels
    split: np.ndarray
    stamp: str = ""

    @property
    def train_rows(self) -> np.ndarray:
        return np.flatnonzero(self.labels.known & (self.split == TRAIN))


def _sound_shards(root: Location, table: Table | None) -> list[Shard]:
    return [shard for shard in table.shards if shards.is_intact(root, shard)] if table else []


def _components(ground: Ground, ledger: Ledger, existing: Table | None) -> Table[dict[str, str]]:
    if existing and shards.is_intact(*ledger.located(*existing.shards)):
        return existing
    file = shards.shard_name(COMPONENTS, 0, ground.fingerprint)
    visible = [x for x, (start, _) in zip(ground.x, ground.rows.shard_bounds) if start < ground.rows.visible]
    call = partial(write_components, ledger.work, file, visible, ground.features, HOP_COMPONENTS[0])
    ledger.run("Finding the components", [file], [call], Needs(memory=TASK))
    return Table(kind="components", shards=ledger.shards([file]), details={})


def _starts(ground: Ground, everything: bool) -> tuple[int, ...]:
    """Validation nodes arrive after those that training sees, and test nodes after them."""
    rows = ground.rows
    if everything or rows.setting == "transductive":
        return ()
    seen = rows.split_rows[TRAIN] + rows.split_rows[NO_SPLIT]
    return seen, seen + rows.split_rows[VALID]


def _feature_set(ground: Ground, name: str, basis: np.ndarray, everything: bool) -> NeighbourSet:
    details = SetDetails(
        kind="neighbours",
        k=DEEP_HOPS,
        widths=[min(count, basis.shape[1]) for count in HOP_COMPONENTS],
        directed=ground.edges.directed,
        weighted=ground.edges.weighted,
        basis=checksum(basis),
        everything=everything,
    )
    if types := ground.edges.types:
        details["types"] = len(types)
        details["type_names"] = fingerprint(types)
    stamp = fingerprint(ground.fingerprint, details, ground.dtype)
    columns = FeatureColumns.of(details)
    return NeighbourSet(name=name, details=details, stamp=stamp, columns=columns, starts=_starts(ground, everything))


def _coding(labelling: Labelling, existing: Table | None) -> LabelCoding | None:
    """One that the store has for these labels stays, whatever updates did to them: its models read those columns."""
    if existing and existing.details["labels"] == labelling.stamp:
        return existing.details["coding"]
    labels, rows = labelling.labels, labelling.train_rows
    return fit_coding(labels, rows) if can_code(labels, rows) else None


def _label_set(
    ground: Ground, name: str, labelling: Labelling, coding: LabelCoding, folds: np.ndarray, everything: bool
) -> NeighbourSet:
    labels = labelling.labels
    is_used = labels.known & (everything | (labelling.split == TRAIN))
    codes = LabelCodes(coding, labels)
    details = SetDetails(
        kind="neighbour_labels",
        k=LABEL_HOPS,
        coding=codes.coding,
        directed=ground.edges.directed,
        labels=labelling.stamp,
        everything=everything,
    )
    if types := len(ground.edges.types):
        details["types"] = types
    return NeighbourSet(
        name=name,
        details=details,
        stamp=fingerprint(ground.fingerprint, details, ground.dtype),
        columns=LabelColumns(code_width=codes.width, directed=ground.edges.directed, types=types),
        starts=_starts(ground, everything),
        labels=LabelSignal(codes, np.where(is_used, folds, np.int8(NO_FOLD)), codes.width),
    )


def _wanted(
    ground: Ground, basis: np.ndarray, labellings: Mapping[str, Labelling], existing: Mapping[str, Table]
) -> Iterator[NeighbourSet]:
    rows = ground.rows
    folds = np.concatenate([(uniform(ids, FOLD_SEED) * FOLDS).astype(np.int8) for ids in rows.shard_ids])
    for everything in (False, True):
        if not everything or rows.setting != "transductive":
            yield _feature_set(ground, SetNames.of(rows.setting, "", everything).features, basis, everything)
        for label_set, labelling in labellings.items():
            name = SetNames.of(rows.setting, label_set, everything).labels
            if coding := _coding(labelling, existing.get(name)):
                yield _label_set(ground, name, labelling, coding, folds, everything)


def make_neighbour_sets(
    ground: Ground, ledger: Ledger, labellings: Mapping[str, Labelling], existing: Mapping[str, Table]
) -> dict[str, Table]:
    """Their tables, with the components'. Sound shards of `existing` tables that were made in the same way are kept."""
    tables: dict[str, Table] = {COMPONENTS: _components(ground, ledger, existing.get(COMPONENTS))}
    components = ledger.located(*tables[COMPONENTS].shards)
    wanted = list(_wanted(ground, Components.read(*components).basis, labellings, existing))
    files = {one.name: ground.rows.shard_files(one.name, one.stamp) for one in wanted}
    for one in wanted:
        keep_shards(ledger, _sound_shards(ledger.store, existing.get(one.name)))
    unwritten = [one for one in wanted if not ledger.finished(files[one.name])]
    for starts in dict.fromkeys(one.starts for one in unwritten):
        sets = [one for one in unwritten if one.starts == starts]
        NeighbourPasses(ground, ledger, components, sets, fingerprint([one.stamp for one in sets])).run()
    for one in wanted:
        written = ledger.shards(files[one.name])
        tables[one.name] = Table(
            kind="features", shards=written, width=one.columns.width, dtype=ground.dtype, details=one.details
        )
    return tables
