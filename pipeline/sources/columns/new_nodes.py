"""Nodes to classify: their ids and unscaled features, streamed in the form that a model's blocks describe."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from ....storage.labels import Labels
from ....storage.location import Location
from ....storage.manifest import Json
from ....storage.prefetching import prefetch
from ...nodes.drift import Drift
from ...nodes.transforms import Transforms
from ...options import Inputs, NodeTable, Resources, as_inputs
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..tables.listing import Part
from ..tables.opening import entries, open_tables
from ..tables.table import Table
from .edge_lists import EdgeList
from .features import open_matrix
from .ids import index_of, node_key
from .labels import named_labels
from .node_rows import Rows, TableRows, matrix_rows
from .roles import Joined, Roles, join_labels, read_labels


class NewNodes:
    """A node table, a data frame, a .npy or a sparse .npz. `saved` is how the model's own table named its columns."""

    def __init__(self, given: object, transforms: Transforms, options: NodeTable, saved: Json) -> None:
        self.blocks = transforms.blocks
        self.drift = Drift(transforms)
        self.notes_on_edges: list[str] = []
        self.runner = Runner(Resources())
        if options.text_device != "auto" and not any(block.text_model for block in self.blocks):
            raise InputError("--text-device does not apply to a model that embeds no text. Leave it out.")
        # The user's options win. The saved id column is only a hint, since new nodes may have no ids.
        not_inherited = {*options.changed(), "id_column"}
        self.options = replace(options, **{name: value for name, value in saved.items() if name not in not_inherited})
        self._names_labels = options.label_column is not None
        self.entries = entries(as_inputs(given), "nodes")
        self.matrix = open_matrix(self.entries, "nodes")
        self.reads_ids = True
        self.tables: list[Table] = []
        self.key: str | None = None
        self.ids: pa.Array | None = None  # read with the labels
        if self.matrix:
            options.refuse(["features"], "to an array, which holds all the features")
            self.name = str(self.matrix.file)
        else:
            feature_columns = [column for block in self.blocks for column in block.columns]
            wanted = [*saved.get("id_column", "").split(","), self.options.label_column, *feature_columns]
            self.tables = open_tables(self.entries, "nodes", self.options, self.runner, wanted)
            self.key = self._find_key(self.tables[0], saved.get("id_column"))
            self.name = str(self.tables[0])

    def _find_key(self, table: Table, saved_key: str | None) -> str | None:
        options = self.options
        key = None
        if saved_key and not options.id_column and table.find(saved_key, *saved_key.split(",")):
            key = table.find(saved_key) or saved_key
        if key is None:
            key = node_key(table, options, named_elsewhere=bool(options.features or options.labels))
        if table.positional and any(key in block.columns for block in self.blocks if not block.own_file):
            return None  # with no header, the first column is a feature if it was one in training
        return key

    @property
    def files(self) -> list[Location]:
        """Every file that is read."""
        return self.files_with(())

    def files_with(self, edges: Inputs) -> list[Location]:
        edge_tables = [given for given in edges if not isinstance(given, EdgeList)]
        others = entries([*self.options.features, *self.options.labels, *edge_tables], "features")
        return [entry.file for entry in (*self.entries, *others) if isinstance(entry, Part)]

    def notes(self) -> list[str]:
        """What was odd about them, once they have all been read."""
        notes = self.drift.report(self.name)
        for note in self.notes_on_edges:
            log.warning(note)
        return notes + self.notes_on_edges

    def _options_for(self, tables: Sequence[Table]) -> NodeTable:
        """The model's name for the labels applies only where a table has it."""
        if self._names_labels or any(named_labels(table, self.options) for table in tables):
            return self.options
        return replace(self.options, label_column=None)

    def labels(self, known: Labels) -> Labels:
        """For each row, spelt as in `known`, which has a model's classes."""
        options = self.options
        joined = None
        if self.matrix:
            count = self.matrix.matrix.shape[0]
        else:
            roles = Roles.find(self.tables, self._options_for(self.tables), self.key, has_labels=not options.labels)
            scanned = roles.scan(self.runner)
            self.ids = scanned.ids
            count = sum(scanned.rows)
            joined = Joined(roles, scanned, np.arange(count))
        if options.labels:
            tables = open_tables(options.labels, "labels", options, self.runner, [options.label_column])
            ids = pa.array(np.arange(count)) if self.ids is None else self.ids
            joined = join_labels(tables, self._options_for(tables), self.key, index_of(ids, self.name), self.runner)
        labels = None if joined is None else read_labels(joined, options, count, known)
        return Labels.none(count) if labels is None else labels

    def _table_rows(self) -> Rows:
        reader = TableRows(self.options, self.drift, self.runner, self.reads_ids)
        if self.options.features:
            apart = [block for block in self.blocks if block.own_file or block.kind == "matrix"]
            if not apart:
                raise InputError("This model reads all its features from the node table. Leave --features out.")
            near = self.blocks[: -len(apart)]  # blocks from a file of their own come last
            return reader.read_with_features(self.tables, near, apart, self.key)
        first = self.tables[0]
        if any(block.own_file and not all(map(first.find, block.columns)) for block in self.blocks):
            raise InputError(f"{first} lacks the features that had their own file in training. Give --features FILE.")
        return reader.read(self.tables, self.blocks, self.key)

    def __iter__(self) -> Rows:
        rows = matrix_rows(self.matrix, self.blocks) if self.matrix else self._table_rows()
        reads_files = any(isinstance(entry, Part) for entry in self.entries)
        return prefetch(rows) if reads_files else rows
