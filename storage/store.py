"""Reading a feature store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from . import shards, versions
from .checksums import fingerprint
from .errors import InputError
from .gathering import SetReader, Target, gather
from .labels import NO_SPLIT, OWN_LABELS, SPLIT_NAMES, Labels, split_codes
from .location import Location, PathLike
from .locks import Lease
from .manifest import FILE_NAME, Manifest, Table
from .records import ClassName, LabelDetails, SetDetails, StoreSummary
from .rows import SPARE_BYTES, Conversion, converted_dtype, in_order
from .sparse_rows import SparseRows

if TYPE_CHECKING:
    import ray.data

    from .dataset import StoreDataset
    from .row_finder import RowFinder

Names = str | Sequence[str]


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class FeatureStore:
    """A finished store. `labels` names a set of labels and splits from `add`; the default is the store's own.

    A `split` is "train", "valid", "test", "visible" (the nodes that training may see) or None for all nodes.
    `version` is the number of an earlier version that the store keeps; the default is the current one.
    This object keeps reading the version that it opened, whatever is committed meanwhile, unless `hold` is off.
    """

    def __init__(
        self, path: PathLike | Location, labels: str | None = None, *, version: int | None = None, hold: bool = True
    ) -> None:
        self.root = Location.of(path)
        while True:  # until the lease and the manifest are of one version, with no commit in between
            self._lease = Lease(self.root / FILE_NAME if hold else None)
            self.manifest = Manifest.read(self.root)
            if version is not None and version != self.version:
                self._lease = Lease(versions.kept_file(self.root, version) if hold else None)
                self.manifest = versions.read_kept(self.root, version)
            if not self._lease.is_outdated:
                break
        self.label_set = labels or OWN_LABELS
        self._table(self.label_set, "labels")

    @property
    def version(self) -> int:
        return self.manifest.commit.number

    def is_current(self) -> bool:
        """False once the store has a newer version. It reads a few bytes, so a server may ask often."""
        return self.manifest.commit.is_current(self.root)

    def view(self, labels: str | None) -> FeatureStore:
        """The same version with a given label set. It has read nothing yet, so it is cheap to send to a worker."""
        other = FeatureStore.__new__(FeatureStore)
        other.root = self.root
        other.manifest = self.manifest
        other._lease = self._lease
        other.label_set = labels or OWN_LABELS
        other._table(other.label_set, "labels")
        return other

    def __getstate__(self) -> dict[str, object]:
        """What speeds up reading is made again where it is needed."""
        return {name: value for name, value in self.__dict__.items() if name not in ("_readers", "_row_finder")}

    def identity(self, sets: Sequence[str] = ()) -> str:
        """A checksum of all that a model takes from here: the preprocessing, the labels and split, and `sets`."""
        tables = [self.manifest.tables[name] for name in (self.label_set, *sets)]
        contents = [(table.details, [shard.checksum for shard in table.shards]) for table in tables]
        return fingerprint(self.manifest.fingerprint, self.manifest.transforms, contents)

    def __len__(self) -> int:
        return self.manifest.nodes

    def __repr__(self) -> str:
        return f"FeatureStore({str(self.root)!r}, nodes={len(self)}, sets={list(self.sets)})"

    def _table(self, name: str, kind: str) -> Table:
        tables = {key: table for key, table in self.manifest.tables.items() if table.kind == kind}
        if name not in tables:
            raise InputError(f"{self.root} has no {kind} named {name!r}, only {', '.join(tables)}. See `infomlp add`.")
        return tables[name]

    @property
    def sets(self) -> dict[str, int]:
        """The width of each feature set."""
        return {name: table.width for name, table in self.manifest.tables.items() if table.kind == "features"}

    @property
    def setting(self) -> str:
        return self.manifest.setting

    @property
    def label_details(self) -> LabelDetails:
        return self.manifest.tables[self.label_set].details

    @property
    def classes(self) -> list[ClassName]:
        return self.label_details["classes"]

    @property
    def task(self) -> str:
        """classification, or regression, where the labels are numbers and there are no classes."""
        return self.label_details.get("task", "classification")

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    def feature_table(self, name: str) -> Table[SetDetails]:
        return self._table(name, "features")

    def column(self, name: str, table: str = OWN_LABELS) -> pa.Array:
        """One column of a table that is no feature set."""
        parts = [shards.read_table(self.root, shard, [name])[0] for shard in self.manifest.tables[table].shards]
        return pa.concat_arrays([chunk for part in parts for chunk in part.chunks])

    @cached_property
    def ids(self) -> pa.Array:
        return self.column("node_id")

    @cached_property
    def labels(self) -> Labels:
        values = self.column("label", self.label_set)
        if pa.types.is_list(values.type):
            values = values.cast(pa.list_(pa.int32()))
        return Labels(values, self.classes)

    @cached_property
    def split_codes(self) -> np.ndarray:
        if self.label_set == OWN_LABELS:
            return split_codes(self.manifest.split_rows)
        import pyarrow.compute as pc

        return pc.index_in(self.column("split", self.label_set), pa.array(SPLIT_NAMES)).to_numpy().astype(np.int8)

    def rows(self, split: str | None = None) -> np.ndarray:
        """The positions of a split's nodes, ascending."""
        if split is None or (split == "visible" and self.setting == "transductive"):
            return np.arange(len(self), dtype=np.int32)
        if split == "visible":
            return np.flatnonzero(self.split_codes <= NO_SPLIT).astype(np.int32)
        if split not in SPLIT_NAMES:
            raise InputError(f"There is no split {split!r}. Use train, valid, test or visible.")
        return np.flatnonzero(self.split_codes == SPLIT_NAMES.index(split)).astype(np.int32)

    def labelled_rows(self, split: str | None) -> np.ndarray:
        rows = self.rows(split)
        return rows[self.labels.known[rows]]

    @cached_property
    def _group_starts(self) -> np.ndarray:
        shard_bounds = np.cumsum([0, *self.manifest.shard_rows])
        starts = [np.arange(start, stop, self.manifest.group_rows) for start, stop in pairwise(shard_bounds)]
        return np.concatenate(starts).astype(np.int32)

    def group_bounds(self, ascending_rows: np.ndarray) -> np.ndarray:
        """Row group g holds `ascending_rows[bounds[g]:bounds[g + 1]]`."""
        return np.append(np.searchsorted(ascending_rows, self._group_starts), len(ascending_rows))

    def _are_rows(self, rows: np.ndarray) -> bool:
        if rows.ndim != 1:
            return False
        if len(rows) == 0:
            return True
        return rows.dtype.kind in "iu" and rows.min() >= 0 and rows.max() < len(self)

    @cached_property
    def _readers(self) -> dict[str, SetReader]:
        return {}

    def _reader(self, name: str) -> SetReader:
        if name not in self._readers:
            self._readers[name] = SetReader(self.root, self.manifest, self.feature_table(name))
        return self._readers[name]

    def read_into(
        self,
        outs: Mapping[str, np.ndarray],
        ascending_rows: np.ndarray,
        places: np.ndarray | None = None,
        encode: Conversion = np.asarray,
        spare_bytes: int = SPARE_BYTES,
        cores: int | None = None,
    ) -> None:
        """For each set, put `ascending_rows[i]` in `outs[name][places[i]]`. With no `places` they keep their order."""
        rows = ascending_rows.astype(np.int32, copy=False)
        targets = [Target(self._reader(name), rows, places, encode, out) for name, out in outs.items()]
        gather(self.root, targets, cores or pa.cpu_count(), spare_bytes)

    def read_sets(self, sets: Names, rows: np.ndarray, encode: Conversion = np.asarray) -> dict[str, np.ndarray]:
        if len(rows) == 1:
            return {name: encode(self._reader(name).one_row(int(rows[0]))) for name in _listed(sets)}
        tables = {name: self._reader(name).table for name in _listed(sets)}
        outs = {
            name: np.empty((len(rows), table.width), converted_dtype(table, encode)) for name, table in tables.items()
        }
        self.read_into(outs, *in_order(rows), encode)
        return outs

    def read(self, name: str, rows: np.ndarray, encode: Conversion = np.asarray) -> np.ndarray:
        """Rows of one feature set, in the order given and passed through `encode`. Only their blocks are read."""
        return self.read_sets(name, self._checked(rows), encode)[name]

    def read_compact(self, name: str, rows: np.ndarray) -> np.ndarray | SparseRows:
        """Like `read`, but a set that is stored sparse stays so."""
        if not self.feature_table(name).is_sparse:
            return self.read(name, rows)
        ascending, places = in_order(self._checked(rows))
        found = self._reader(name).sparse_rows(ascending.astype(np.int32, copy=False))
        return found if places is None else found[places.argsort()]

    def _checked(self, rows: np.ndarray) -> np.ndarray:
        rows = np.asarray(rows)
        if not self._are_rows(rows):
            raise InputError(f"The rows of {self.root} are a list of whole numbers from 0 to {len(self) - 1:,}.")
        return rows

    def _arrays(self, sets: Names, rows: np.ndarray, ids: pa.Array) -> dict[str, np.ndarray]:
        nodes = {"node_id": ids.to_numpy(zero_copy_only=False), "row": rows.astype(np.int64)}
        return {**nodes, "label": self.labels.dense(rows), **self.read_sets(sets, rows)}

    def _node_columns(self, rows: np.ndarray) -> pa.Table:
        split = pa.array(SPLIT_NAMES).take(self.split_codes[rows])
        return pa.table({"node_id": self.ids.take(rows), "split": split, "label": self.labels.values.take(rows)})

    def _with_features(self, nodes: pa.Table, sets: Names, rows: np.ndarray) -> pa.Table:
        for name, values in self.read_sets(sets, rows).items():
            nodes = nodes.append_column(name, shards.vectors(values))
        return nodes

    def to_numpy(self, sets: Names = "x", split: str | None = None) -> dict[str, np.ndarray]:
        """`node_id`, `row`, `label` (where unknown -1, or NaN among numbers) and one matrix for each set."""
        rows = self.rows(split)
        return self._arrays(sets, rows, self.ids.take(rows))

    def to_arrow(self, sets: Names = "x", split: str | None = None) -> pa.Table:
        """`node_id`, `split`, `label` and one fixed-size list column for each set."""
        rows = self.rows(split)
        return self._with_features(self._node_columns(rows), sets, rows)

    def to_ray(self, sets: Names = "x", split: str | None = None) -> ray.data.Dataset:
        """A Ray `Dataset` with the columns of `to_arrow`. Workers read the shards, one block each."""
        import ray.data

        for name in _listed(sets):
            self.feature_table(name)
        rows = self.rows(split)
        bounds = np.searchsorted(rows, np.cumsum(self.manifest.shard_rows))
        blocks = [self._node_columns(part).append_column("row", [part]) for part in np.split(rows, bounds) if len(part)]
        opened = self.view(self.label_set)

        def with_features(nodes: pa.Table) -> pa.Table:
            return opened._with_features(nodes.drop_columns("row"), sets, nodes["row"].to_numpy())

        return ray.data.from_arrow(blocks).map_batches(with_features, batch_size=None, batch_format="pyarrow")

    @cached_property
    def _row_finder(self) -> RowFinder:
        from .row_finder import RowFinder

        return RowFinder(self.ids)

    def lookup(self, node_ids: Iterable[object] | int, sets: Names = "x") -> dict[str, np.ndarray]:
        """Like `to_numpy`, for the given ids in the given order. The first call indexes the ids."""
        if isinstance(node_ids, str) or not isinstance(node_ids, Iterable):
            node_ids = [node_ids]
        try:
            wanted = pa.array(node_ids if isinstance(node_ids, np.ndarray) else list(node_ids))
            if wanted.type != self.ids.type:
                wanted = wanted.cast(self.ids.type)
        except (pa.ArrowException, OverflowError):
            raise InputError(f"{self.root} has ids of type {self.ids.type}; give ids of that type.") from None
        try:
            rows = self._row_finder.rows(wanted)
        except KeyError as error:
            raise InputError(f"{self.root} has no node with the id {error.args[0]!r}.") from None
        return self._arrays(sets, rows, wanted)

    def dataset(
        self,
        sets: Names = "x",
        split: str | None = "train",
        *,
        batch_size: int = 1024,
        shuffle: bool = True,
        seed: int = 0,
        memory: int = 1 << 30,
    ) -> StoreDataset:
        """A torch `IterableDataset` of whole batches, for `DataLoader(dataset, batch_size=None)`."""
        from .dataset import StoreDataset

        return StoreDataset(self, _listed(sets), self.rows(split), batch_size, shuffle, seed, memory)

    def verify(self) -> list[str]:
        """The shards that are missing or damaged."""
        return shards.damaged_shards(self.root, self.manifest.shards())

    def summary(self) -> StoreSummary:
        """The store at a glance: its sizes, its K, what each depth scored, and its sets."""
        manifest = self.manifest
        split_rows = manifest.split_rows
        if self.label_set != OWN_LABELS:
            split_rows = np.bincount(self.split_codes, minlength=len(SPLIT_NAMES)).tolist()
        return {
            "store": str(self.root),
            "version": self.version,
            "source": manifest.source,
            "setting": manifest.setting,
            "nodes": manifest.nodes,
            "edges": manifest.edges,
            "features": manifest.features,
            "classes": self.num_classes,
            "task": self.task,
            "splits": {name or "none": rows for name, rows in zip(SPLIT_NAMES, split_rows)},
            "k": manifest.k,
            **manifest.sweep,
            "sets": self.sets,
            "label_sets": [name for name, table in manifest.tables.items() if table.kind == "labels"],
            "bytes": sum(shard.bytes for shard in manifest.shards()),
        }
