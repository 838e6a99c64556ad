"""Every option, once: its type, default, bounds and help. Commands and Python calls are both built from these."""

import codecs
import difflib
import math
import os
import re
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, Protocol, Self

from ..storage.errors import InputError


class ArrowStream(Protocol):
    """What pandas, Polars and Arrow tables have in common."""

    @property
    def __arrow_c_stream__(self) -> Callable[..., object]: ...


Metric = Literal["accuracy", "macro-f1", "micro-f1", "roc-auc", "average-precision"]
MAX_K = 64
KIND_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text or a path",
    tuple: "a list with commas",
}
# Paths, each of a file, a folder or a glob. In Python, data frames too.
Inputs = tuple[object, ...]
# One of those: a path, a pandas, Polars or Arrow table, a dict of columns, or a list of records.
TableInput = str | os.PathLike[str] | ArrowStream | Mapping[str, object] | Sequence[Mapping[str, object]]
LABEL_OPTIONS = ("labels", "label_separator", "missing_label", "keep")


def option(default: object, help: str, low: float | None = None, high: float | None = None) -> Any:
    return field(default=default, metadata={"help": help, "low": low, "high": high})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def choices(annotation: object) -> tuple[str, ...]:
    if typing.get_origin(annotation) is Literal:
        return typing.get_args(annotation)
    return tuple(choice for part in typing.get_args(annotation) for choice in choices(part))


def base_type(annotation: Any) -> type:
    """int for `int | None`, str for a Literal, tuple for a tuple."""
    if choices(annotation):
        return str
    if typing.get_origin(annotation) is tuple:
        return tuple
    return next(iter(typing.get_args(annotation)), annotation)


def parse_size(size: str | int) -> int:
    found = re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not found:
        raise InputError(f"--memory {size} is not a size. Write it like 4GiB or 500MB.")
    number, prefix, binary = found.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))


def show_size(size: float) -> str:
    return f"{size / 2**30:.1f}GiB" if size >= 2**30 else f"{math.ceil(size / 2**20)}MiB"


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checks each value against its declaration. A list may be given as text with commas."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is not None:
                object.__setattr__(self, declared.name, _checked(declared, value))

    def as_dict(self) -> dict[str, Any]:
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    def changed(self) -> dict[str, Any]:
        """The options that are not at their default. Fingerprints take these, so a new option changes none."""
        return {
            declared.name: getattr(self, declared.name)
            for declared in fields(self)
            if getattr(self, declared.name) != declared.default
        }

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Stop if any of these options was given: it would have no effect."""
        if given := sorted(self.changed().keys() & names):
            raise InputError(f"{flag(given[0])} does not apply {reason}. Leave it out.")

    @classmethod
    def take(cls, given: Mapping[str, object]) -> Self:
        """Build from the keys of `given` that are this class's. None stands for the default."""
        own = {declared.name: given.get(declared.name) for declared in fields(cls)}
        return cls(**{name: value for name, value in own.items() if value is not None})


def as_inputs(value: object) -> Inputs:
    """Paths may hold commas, so several come as a list. A list of records is one table."""
    if not isinstance(value, list | tuple) or (value and isinstance(value[0], Mapping)):
        return (value,)
    return tuple(value)


def _single(kind: type, value: Any) -> object:
    """`value` as a `kind`. It raises where that would change it, as 2.5 would as an int."""
    if kind is str and not isinstance(value, str | int | os.PathLike):
        raise TypeError
    converted = kind(value)
    if kind in (int, bool) and converted != value:
        raise ValueError
    if kind is float and not math.isfinite(converted):
        raise ValueError
    return converted


def _converted(declared: Field, value: Any) -> Any:
    kind = base_type(declared.type)
    try:
        if kind is not tuple:
            return _single(kind, value)
        items = [value] if isinstance(value, str | int) else list(value)
        parts = [part.strip() for item in items for part in str(item).split(",")]
        return tuple(_single(typing.get_args(declared.type)[0], part) for part in parts if part)
    except (TypeError, ValueError, OverflowError):
        wanted = KIND_NAMES[kind]
        raise InputError(f"{flag(declared.name)} must be {wanted}, not {str(value)[:40]!r}.") from None


def _checked(declared: Field, value: object) -> object:
    if declared.type == Inputs:
        return as_inputs(value)
    converted = _converted(declared, value)
    name = flag(declared.name)
    if allowed := choices(declared.type):
        converted = converted.lower()
        if converted not in allowed:
            raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
    low = declared.metadata["low"]
    high = declared.metadata["high"]
    if (low is not None and converted < low) or (high is not None and converted > high):
        span = f"at least {low}" if high is None else f"from {low} to {high}"
        raise InputError(f"{name} must be {span}, not {value}.")
    return converted


def refuse_unknown(given: Iterable[str], *classes: type[Options]) -> None:
    known = [declared.name for cls in classes for declared in fields(cls)]
    if unknown := [name for name in given if name not in known]:
        close = difflib.get_close_matches(unknown[0], known, 1)
        raise InputError(f"There is no option {unknown[0]!r}." + (f" Did you mean {close[0]!r}?" if close else ""))


@dataclass(frozen=True, kw_only=True)
class Resources(Options):
    """Where and within what a job runs. None of these changes its result beyond rounding."""

    ray: str | None = option(None, "Run on Ray: 'local' or a cluster's address. Automatic under `ray job submit`.")
    memory: str | None = option(None, "Memory for each machine, like 4GiB. Default: 60% of what it allows.")
    device: Literal["auto", "cpu", "cuda"] = option(
        "auto", "auto trains on a GPU if there is one, and diffuses on the CPU."
    )
    overwrite: bool = option(False, "Replace an output that was made from other input or settings.")


@dataclass(frozen=True, kw_only=True)
class HopWeights(Options):
    hop_weights: tuple[float, ...] = option((), "Weights of hops 1, 2, ... in place of 1/K each. They also fix K.")
    pagerank: float | None = option(None, "Use PageRank weights, with this chance of restarting.", 0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hop_weights and self.pagerank is not None:
            raise InputError("Give --hop-weights or --pagerank, not both.")
        if len(self.hop_weights) > MAX_K:
            raise InputError(f"--hop-weights takes {MAX_K} weights at most.")


@dataclass(frozen=True, kw_only=True)
class Preprocessing(HopWeights):
    max_k: int = option(10, "The largest depth in the sweep.", 1, MAX_K)
    k: int | None = option(None, "Store this depth, whatever the sweep finds.", 0, MAX_K)
    select: Literal["entropy", "validation"] = option("validation", "Choose K by lowest entropy or best probe score.")
    scale: Literal["auto", "none", "l2", "standard"] = option("auto", "Scaling of each block of features.")
    setting: Literal["transductive", "inductive", "cold-start"] | None = option(
        None, "What training may see. Default: transductive for benchmarks, else inductive."
    )
    estimator: Literal["bins", "kde"] = option("bins", "How the distributions of distances are estimated.")
    distance: Literal["euclidean", "learned"] = option("euclidean", "The distance between two rows, for the entropy.")
    held_out_edges: bool = option(False, "Estimate the entropy on edges that the sweep does not diffuse over.")
    operator: Literal["symmetric", "row"] = option("symmetric", "Normalise the adjacency on both sides, or by rows.")
    self_loops: bool = option(True, "Add one loop to each node.")
    directed: bool = option(False, "Keep directions: features flow from source to target.")
    edge_fraction: float = option(1.0, "Keep a seeded sample of the edges.", 0, 1)
    split_index: int = option(0, "Which split to use, where the source has several.", 0)
    labels_per_class: int | None = option(None, "Train on this many labelled nodes of each class.", 1)
    keep_hops: bool = option(False, "Also store hop_1 to hop_K.")
    dtype: Literal["float32", "float16"] = option("float32", "The type of the stored features.")
    seed: int = option(0, "Seeds every random choice.", 0, 2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k is not None or self.hop_weights:
            self.refuse(["select"], "where --k or --hop-weights fixes the depth")
        if self.hop_weights:
            if (self.k or 0) > len(self.hop_weights):
                raise InputError(f"--k {self.k} needs {self.k} --hop-weights, not {len(self.hop_weights)}.")
            object.__setattr__(self, "max_k", len(self.hop_weights))
            object.__setattr__(self, "k", self.max_k if self.k is None else self.k)
        object.__setattr__(self, "max_k", max(self.max_k, self.k or 0))


@dataclass(frozen=True, kw_only=True)
class Adding(HopWeights):
    name: str | None = option(None, "The new set's name. Default: from its kind and settings.")
    k: int | None = option(None, "The depth. Default: the store's K for hops, else 10.", 1, 1000)
    alpha: float = option(10.0, "gpca: the weight of the graph.", 0)
    beta: float = option(0.0, "gpca: the weight of the training labels.", 0, 1)
    components: int = option(256, "gpca: how many to keep.", 1)
    dtype: Literal["float32", "float16"] = option("float32", "The type of the stored features.")


@dataclass(frozen=True, kw_only=True)
class TableFormat(Options):
    """How to read ids and labels from a table, in every command that does."""

    id_column: str | None = option(None, "Default: id or node_id.")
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
    decimal: Literal[".", ","] | None = option(None, "The decimal mark in text files. Default: found in the file.")
    fill_missing: float | None = option(
        None, "Put this in place of missing numbers. Default: the training median, and a flag."
    )


@dataclass(frozen=True, kw_only=True)
class SplitTable(TableFormat):
    split_column: str | None = option(None, "Default: split.")
    split_files: tuple[str, ...] = option((), "Files that list each split's nodes, like train=a.txt,test=b.txt.")
    split_by_time: str | None = option(None, "Train on the oldest 80% by this column, and test on the newest 10%.")
    split_by_group: str | None = option(None, "Keep nodes with one value of this column in one split.")
    positions: bool = option(False, "Edges and split files name row positions, from 0, and not ids.")


@dataclass(frozen=True, kw_only=True)
class Relabelling(SplitTable):
    seed: int | None = option(None, "labels: draw a new 80/10/10 split with this seed.", 0, 2**32 - 1)
    labels_per_class: int | None = option(None, "Train on this many labelled nodes of each class.", 1)


@dataclass(frozen=True, kw_only=True)
class Tables(NodeTable, SplitTable):
    nodes: Inputs = option((), "The table of nodes: a file, a folder or a glob. May be repeated.")
    edges: Inputs = option((), "The table of edges: a file, a folder or a glob. May be repeated.")
    source_column: str | None = option(None, "Default: src, source or from.")
    target_column: str | None = option(None, "Default: dst, target or to.")
    weight_column: str | None = option(None, "The column of edge weights.")
    adjacency_list: bool = option(False, "Each line of --edges is a node and then its neighbours.")
    drop_unknown_edges: bool = option(False, "Drop edges to ids that are not among the nodes.")
    categorical: tuple[str, ...] = option((), "Columns to one-hot encode.")
    text: tuple[str, ...] = option((), "Columns of free text.")
    index_lists: tuple[str, ...] = option((), "Columns that list the positions of a node's ones.")
    ignore: tuple[str, ...] = option((), "Columns that are no features.")
    vocabulary: int = option(4096, "The most words kept for a text column.", 1, 100_000)
    text_model: str | None = option(None, "Embed text with this sentence-transformers model in place of TF-IDF.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.text or self.text_lines):
            self.refuse(["vocabulary", "text_model"], "without --text")
        if self.text_model:
            self.refuse(["vocabulary"], "with --text-model")
        if self.adjacency_list:
            self.refuse(["source_column", "target_column", "weight_column"], "to an adjacency list")
        if not (self.labels or self.features):
            self.refuse(["by_position"], "without --labels or --features")


@dataclass(frozen=True, kw_only=True)
class Training(Options):
    """An option left at None takes the method's default, or one that suits the store."""

    method: str = option("infomlp", "What to train.")
    epochs: int | None = option(None, "The most passes over the visible nodes.", 1)
    patience: int | None = option(None, "Stop after this many epochs with no better validation score.", 1)
    batch_size: int | None = option(None, "Rows in a batch, on each worker.", 2)
    hidden: int | None = option(None, "The width of a hidden layer; 0 for a linear model.", 0, 65_536)
    layers: int = option(1, "The number of hidden layers.", 1, 64)
    normalisation: Literal["none", "layer"] = option("none", "Normalise each hidden layer before its ReLU.")
    residual: bool = option(False, "Add each hidden layer after the first to the one before it.")
    embedding: int | None = option(None, "The width of Z, the layer between those and the classes.", 1, 65_536)
    ensemble: int = option(1, "Train this many networks, and save their mean as one wider MLP.", 1, 16)
    learning_rate: float | None = option(None, "Adam's step size.", 0)
    weight_decay: float | None = option(None, "The L2 penalty.", 0)
    dropout: float | None = option(None, "Dropout on the hidden layers.", 0, 0.95)
    input_dropout: float | None = option(None, "Dropout on the features.", 0, 0.95)
    label_smoothing: float | None = option(None, "The share of each label that is spread over all classes.", 0, 0.9)
    averaging: float | None = option(None, "The decay of the running average of weights; 0 for none.", 0, 0.9999)
    alpha: float | None = option(
        None, "The weight of agreement between the raw and the diffused view. gpcanet: of the graph.", 0
    )
    beta: float | None = option(None, "The weight of decorrelation. gpcanet: of the training labels.", 0)
    information: Literal["decorrelation", "infonce", "mine"] = option(
        "decorrelation", "The estimator of mutual information."
    )
    renormalise: bool | None = option(
        None, "infomlp, distill: where rows have unit length, give the diffused rows unit length too."
    )
    teacher: Literal["separate", "shared"] | None = option(
        None, "distill: the teacher has its own weights, or the student's."
    )
    teacher_weight: float | None = option(None, "distill: the weight of the teacher's own label loss.", 0)
    soft_weight: float | None = option(None, "distill: the weight of the teacher's labels.", 0)
    temperature: float | None = option(None, "distill: below 1 sharpens the teacher's labels.", 0.01)
    diffusion_steps: int = option(10, "gpcanet: the rounds of diffusion before each layer.", 1, 1000)
    sets: tuple[str, ...] = option((), "The diffused feature sets to use. Default: the method's own.")
    label_set: str | None = option(None, "Labels and splits from `add labels`, in place of the store's own.")
    metric: Metric | None = option(
        None, "The score for early stopping and reports. Default: one that suits the labels."
    )
    class_weights: Literal["none", "balanced"] = option("none", "Weigh classes by their rarity.")
    precision: Literal["auto", "float32", "bf16"] = option("auto", "auto is bf16 where the processor has it.")
    seed: int = option(0, "Seeds every random choice.", 0, 2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "method", self.method.lower())


@dataclass(frozen=True, kw_only=True)
class TrainingResources(Resources):
    workers: int = option(1, "Train on this many Ray workers, one for each GPU.", 1, 4096)
    checkpoint_seconds: float = option(
        30.0, "The least time between checkpoints, which fall at the end of an epoch.", 0
    )


# For each command that has them: its option classes, and those of their options that it does not take.
COMMANDS: dict[str, tuple[list[type[Options]], Sequence[str]]] = {
    "preprocess": ([Preprocessing, Resources, Tables], []),
    "add": ([Adding, Relabelling, Resources], ["positions", "by_position"]),
    "train": ([Training, TrainingResources], []),
    "tune": ([Training, Resources], []),
    "compare": ([Training, Resources], ["method", "ray", "overwrite"]),
    "predict": ([NodeTable], LABEL_OPTIONS),
    "evaluate": ([NodeTable], []),
}


def options_of(command: str) -> list[Field]:
    classes, left_out = COMMANDS[command]
    return [declared for cls in classes for declared in fields(cls) if declared.name not in left_out]
