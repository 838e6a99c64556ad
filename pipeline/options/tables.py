"""The options that say how to read a user's tables."""

import codecs
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from ...storage.errors import InputError
from .checking import Inputs, Options, option


class ArrowStream(Protocol):
    """What pandas, Polars and Arrow tables have in common."""

    @property
    def __arrow_c_stream__(self) -> Callable[..., object]: ...


# One input: a path, a pandas, Polars or Arrow table, a dict of columns, or a list of records.
TableInput = str | os.PathLike[str] | ArrowStream | Mapping[str, object] | Sequence[Mapping[str, object]]
TABLE_ROLES = ("nodes", "edges", "features", "labels", "remove_nodes", "remove_edges")
LABEL_OPTIONS = ("labels", "label_separator", "missing_label", "keep")


@dataclass(frozen=True, kw_only=True)
class TableFormat(Options):
    """How to read ids and labels from a table, in every command that does."""

    id_column: str | None = option(
        None, "Default: id or node_id. If the node files differ, list the names with commas."
    )
    labels: Inputs = option((), "Labels in their own file.")
    by_position: bool = option(False, "A file of labels or features has no ids: its rows are in the nodes' order.")
    label_column: str | None = option(
        None, "Default: label. A range such as 0..13 names one 0/1 column for each class."
    )
    label_separator: str | None = option(None, "The text between a node's several labels, such as ';'.")
    missing_label: tuple[str, ...] = option((), "What stands for no label, such as NA or -1.")
    keep: tuple[str, ...] = option((), "Columns to take as they are, though the run would stop to ask about them.")
    no_header: tuple[str, ...] = option(
        (), "Files with no header, of nodes, edges, features, labels, splits. Columns are then 0, 1, ..."
    )
    encoding: str = option("utf-8", "The encoding of text files that have no byte-order mark.")
    separator: str | None = option(None, "What separates cells: a character, tab or space. Default: found in the file.")
    quoting: Literal["double", "backslash", "none"] | None = option(
        None, "How a quote inside a quoted cell is written; none if no cell is quoted. Default: found in the file."
    )
    decimal: Literal[".", ","] | None = option(None, "The decimal mark in text files. Default: found in the file.")
    date_format: str | None = option(None, "The form of dates that could be read in two ways, like %d/%m/%Y.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := set(self.no_header) - {"nodes", "edges", "features", "labels", "splits"}:
            raise InputError(f"--no-header takes nodes, edges, features, labels or splits, not {min(unknown)!r}.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
        if self.separator is not None:
            mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator.lower(), self.separator)
            if len(mark.encode()) != 1 or mark in '"\r\n':
                raise InputError(f"--separator takes one character, tab or space, not {self.separator!r}.")
            object.__setattr__(self, "separator", mark)


@dataclass(frozen=True, kw_only=True)
class NodeTable(TableFormat):
    """How to read features too. `predict` and `evaluate` take these."""

    features: Inputs = option((), "Features in their own file: a table, .npy, sparse .npz or JSON index lists.")
    text_lines: bool = option(
        False, "Each line of the nodes is an id, a space and free text (the columns id and text)."
    )
    fill_missing: float | None = option(
        None, "Put this in place of missing numbers. Default: the training median, and a flag."
    )
    text_device: Literal["auto", "cpu", "cuda"] = option(
        "auto", "Where a text model runs. auto takes a GPU if there is one, but on Ray the CPUs."
    )

    def changed(self) -> dict[str, Any]:
        """A device changes no result beyond rounding, so it is in no fingerprint."""
        return {name: value for name, value in super().changed().items() if name != "text_device"}


@dataclass(frozen=True, kw_only=True)
class SplitTable(TableFormat):
    task: Literal["classification", "regression"] = option(
        "classification", "Whether a label is a class, or a number to predict."
    )
    split_column: str | None = option(None, "Default: split.")
    split_files: tuple[str, ...] = option((), "Files that list each split's nodes, like train=a.txt,test=b.txt.")
    split_by_time: str | None = option(None, "Train on the oldest 80% by this column, and test on the newest 10%.")
    split_by_group: str | None = option(None, "Keep nodes with one value of this column in one split.")
    positions: bool = option(False, "Edges and split files name row positions, from 0, and not ids.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task == "regression":
            self.refuse(["label_separator"], "to regression, where a node has one number")


@dataclass(frozen=True, kw_only=True)
class Relabelling(SplitTable):
    seed: int | None = option(None, "labels: draw a new 80/10/10 split with this seed.", 0, 2**32 - 1)
    labels_per_class: int | None = option(None, "Train on this many labelled nodes of each class.", 1)


@dataclass(frozen=True, kw_only=True)
class EdgeTable(Options):
    """How to read edges. `predict` and `evaluate` take these too, for the edges of new nodes."""

    edges: Inputs = option((), "The table of edges: a file, a folder or a glob. May be repeated.")
    source_column: str | None = option(None, "Default: src, source or from.")
    target_column: str | None = option(None, "Default: dst, target or to.")
    weight_column: str | None = option(None, "The column of edge weights.")
    type_column: str | None = option(None, "The column that names each edge's type, which hybrid tells apart.")
    adjacency_list: bool = option(False, "Each line of --edges is a node and then its neighbours.")
    drop_unknown_edges: bool = option(False, "Drop edges to ids that are not among the nodes.")


@dataclass(frozen=True, kw_only=True)
class Tables(EdgeTable, NodeTable, SplitTable):
    nodes: Inputs = option((), "The table of nodes: a file, a folder or a glob. May be repeated.")
    categorical: tuple[str, ...] = option((), "Columns to one-hot encode.")
    text: tuple[str, ...] = option((), "Columns of free text.")
    index_lists: tuple[str, ...] = option((), "Columns that list the positions of a node's ones.")
    ignore: tuple[str, ...] = option((), "Columns that are no features.")
    vocabulary: int = option(4096, "The most words kept for a text column.", 1, 100_000)
    text_model: str | None = option(
        None, "Embed text with this sentence-transformers model in place of TF-IDF: a folder, NAME or NAME@REVISION."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.text or self.text_lines):
            self.refuse(["vocabulary", "text_model"], "without --text")
        if self.text_model:
            self.refuse(["vocabulary"], "with --text-model")
        elif self.text_device != "auto":
            raise InputError("--text-device does not apply without --text-model. Leave it out.")
        if self.adjacency_list:
            self.refuse(["source_column", "target_column", "weight_column", "type_column"], "to an adjacency list")
        if not (self.labels or self.features):
            self.refuse(["by_position"], "without --labels or --features")

    def remembered(self) -> dict[str, Any]:
        """What a store keeps, to read later tables by: all that was given but the files."""
        kept = {name: value for name, value in self.changed().items() if name not in (*TABLE_ROLES, "split_files")}
        return {name: sorted(value) if isinstance(value, tuple) else value for name, value in kept.items()}


@dataclass(frozen=True, kw_only=True)
class Updating(Tables):
    nodes: Inputs = option((), "New or changed nodes. A changed one needs only its id and the columns that change.")
    remove_nodes: Inputs = option((), "A table or a list of the ids of nodes to remove, with their edges.")
    remove_edges: Inputs = option((), "A table of edges to remove.")
    edges_by_id: bool = option(False, "The edges name ids, though the store was made with --positions.")
