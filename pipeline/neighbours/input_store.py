"""A store that also seems to hold the groups of `Inputs`, so that they stream as any feature set does."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...storage.manifest import Table
from ...storage.rows import SPARE_BYTES, Conversion, converted_dtype, in_order
from ...storage.sparse_rows import dense, take_columns
from ...storage.store import FeatureStore, Names
from ..sources.source import chunk_rows
from .arriving import Neighbourhoods
from .inputs import KNOWN, Inputs, Rows


def stored_rows(neighbourhoods: Neighbourhoods, numbers: np.ndarray, rows: np.ndarray) -> Rows:
    store = neighbourhoods.store
    names = neighbourhoods.names
    own = np.empty((len(rows), len(numbers)), np.float32)
    if len(numbers):
        step = chunk_rows(store.manifest.features)
        for start in range(0, len(rows), step):
            x = store.read_compact("x", rows[start : start + step])
            own[start : start + step] = dense(take_columns(x, numbers))
    features, labels = (
        store.read(name, rows).astype(np.float32, copy=False) for name in (names.features, names.labels)
    )
    return Rows(own, features, labels)


class InputStore(FeatureStore):
    def __init__(self, neighbourhoods: Neighbourhoods, inputs: Inputs) -> None:
        store = neighbourhoods.store
        vars(self).update(vars(store))
        self.stored = store
        self.neighbourhoods = neighbourhoods
        self.inputs = inputs
        groups = {
            name: Table(kind="features", shards=[], width=width, dtype="float32", details={"kind": "inputs", "k": 0})
            for name, width in inputs.widths.items()
        }
        self.manifest = replace(store.manifest, tables=store.manifest.tables | groups)

    def read(self, name: str, rows: np.ndarray, encode: Conversion = np.asarray) -> np.ndarray:
        if name not in self.inputs.widths:
            return self.stored.read(name, rows, encode)
        table = self.feature_table(name)
        out = np.empty((len(rows), table.width), converted_dtype(table, encode))
        self.read_into({name: out}, *in_order(rows), encode)
        return out

    def read_sets(self, sets: Names, rows: np.ndarray, encode: Conversion = np.asarray) -> dict[str, np.ndarray]:
        names = [sets] if isinstance(sets, str) else sets
        groups = [name for name in names if name in self.inputs.widths]
        found = self.stored.read_sets([name for name in names if name not in groups], rows, encode)
        made = self.inputs.of(stored_rows(self.neighbourhoods, self.inputs.numbers, rows), groups)
        return found | {name: encode(values) for name, values in made.items()}

    def read_into(
        self,
        outs: Mapping[str, np.ndarray],
        ascending_rows: np.ndarray,
        places: np.ndarray | None = None,
        encode: Conversion = np.asarray,
        spare_bytes: int = SPARE_BYTES,
        cores: int | None = None,
    ) -> None:
        groups = [name for name in outs if name in self.inputs.widths]
        if real := {name: out for name, out in outs.items() if name not in groups}:
            self.stored.read_into(real, ascending_rows, places, encode, spare_bytes, cores)
        numbers = self.inputs.numbers if KNOWN in groups else self.inputs.numbers[:0]
        step = chunk_rows(self.inputs.features.width + self.inputs.labels.width)
        for start in range(0, len(ascending_rows) if groups else 0, step):
            chunk = slice(start, start + step)
            rows = stored_rows(self.neighbourhoods, numbers, ascending_rows[chunk])
            for name, values in self.inputs.of(rows, groups).items():
                outs[name][chunk if places is None else places[chunk]] = encode(values)
