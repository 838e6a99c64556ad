"""The shapes of the records that a store saves and reports. At run time each is a plain dict.

This module imports neither NumPy nor Arrow, so that a signature can name these types at no cost.
"""

from typing import Any, Literal, NotRequired, TypedDict

# A class is named as the input named it: by a number, a text or a boolean.
ClassName = Any
ChosenBy = Literal["given", "default", "validation", "entropy"]


class StoreConfig(TypedDict):
    """The options of `preprocess` that made a store. `pipeline.options.Preprocessing` explains each."""

    hop_weights: list[float]
    pagerank: float | None
    max_k: int
    k: int | None
    select: str
    scale: str
    setting: str | None
    estimator: str
    distance: str
    held_out_edges: bool
    operator: str
    self_loops: bool
    directed: bool
    edge_fraction: float
    split_index: int
    labels_per_class: int | None
    keep_hops: bool
    rank: NotRequired[int | None]
    neighbours: NotRequired[bool | None]
    dtype: str
    seed: int


class Sweep(TypedDict):
    """What each depth scored. Entry K of a list is for depth K, and is None where it could not be measured."""

    chosen_by: ChosenBy
    entropy: list[float | None]
    entropy_error: list[float | None]
    probe: list[float | None]
    probe_error: list[float | None]
    pairs: int  # the sampled edges; as many non-edges were sampled
    notes: list[str]


class LabelCoding(TypedDict):
    """How labels became the numbers that a set averages over neighbours."""

    classes: list[ClassName]
    scale: NotRequired[dict[str, Any]]  # where the labels are numbers


class SetDetails(TypedDict):
    """How a feature set was made: all that it takes to make it again."""

    kind: str  # x, x_aug, hop, aug, gpca, neighbours or neighbour_labels
    k: int
    basis: NotRequired[str]  # the checksum of the components that were diffused, in place of the features themselves
    # aug
    hop_weights: NotRequired[list[float]]
    pagerank: NotRequired[float | None]
    # gpca
    alpha: NotRequired[float]
    beta: NotRequired[float]
    components: NotRequired[int]
    # neighbours and neighbour_labels
    everything: NotRequired[bool]  # whether validation and test nodes gave their edges and labels
    directed: NotRequired[bool]
    types: NotRequired[int]  # the groups of edge types that are kept apart
    # neighbours
    weighted: NotRequired[bool]
    widths: NotRequired[list[int]]  # the components at each hop, from 0
    type_names: NotRequired[str]  # the fingerprint of those groups
    # neighbour_labels
    coding: NotRequired[LabelCoding]
    labels: NotRequired[str]  # the fingerprint of labels from `add`


class SplitRule(TypedDict):
    """How a split was made, so that a node that comes later, or gets its label later, is treated alike."""

    by: Literal["hash", "given", "time", "group", "store"]  # the last for labels from `add` that kept the store's split
    seed: int
    cuts: NotRequired[list[float]]  # the last time, or draw of a group, in training and in validation
    has_gaps: NotRequired[bool]  # some nodes that training sees have no group, or are of a kind that has no time
    adds_validation: NotRequired[bool]  # from among the training nodes, since none was given
    training_is_fixed: NotRequired[bool]  # by --labels-per-class


class Reading(TypedDict):
    """How the user's tables were read."""

    flags: dict[str, Any]  # those of `pipeline.options.Tables` that were given, but for the files
    has_ids: NotRequired[bool]
    has_unused_labels: NotRequired[bool]  # a column of the nodes, where --labels gave others


class Lineage(TypedDict):
    """Of a store that `update` or `preprocess --like` made."""

    origin: str  # the fingerprint of the store for which the scaling and K were fitted
    added_nodes: int  # since then
    export: NotRequired[str]  # after --like, the fingerprint of its input


class BasisDetails(TypedDict):
    fitted_on: str  # the fingerprint of the store


class LabelDetails(TypedDict):
    """What a table of labels says beside its rows."""

    classes: list[ClassName]
    metric: str | None  # the published one, for a benchmark
    columns: dict[str, Any]  # the options that found the ids and labels in the user's table, for `predict`
    task: NotRequired[str]  # regression; without it, classification
    split_rule: NotRequired[SplitRule]
    reading: NotRequired[Reading]
    # Only for labels from `add`
    fingerprint: NotRequired[str]
    note: NotRequired[str]


class EdgeDetails(TypedDict):
    """The kind of graph, and what cleaning did to the listed edges."""

    directed: bool
    weighted: bool
    listed: int
    loops: int  # dropped
    repeats: int  # dropped
    visible: int  # kept, and between two nodes that training may see
    columns: NotRequired[dict[str, str]]  # the options that named the columns of the user's table, for `predict`
    types: NotRequired[list[list[str]]]  # for each bit of an edge's `types`, the names that it stands for


class StoreSummary(Sweep):
    """A store at a glance, as `preprocess`, `add` and `info` return it."""

    store: str
    version: int
    source: str
    setting: str
    nodes: int
    edges: int
    features: int
    classes: int
    task: str  # classification or regression
    splits: dict[str, int]  # the nodes in train, none, valid and test
    k: int
    sets: dict[str, int]  # the width of each feature set
    label_sets: list[str]
    bytes: int


class VersionSummary(TypedDict):
    """One version of a store, as `info` lists it."""

    version: int
    time: str  # ISO 8601, in UTC
    note: str
    nodes: int
    edges: int
    own_bytes: int  # of the shards that no other version has


class PlanSummary(TypedDict):
    """What a job would need, as a dry run returns it. Memory is for each machine, and sizes are in bytes."""

    nodes: int
    listed_edges: int
    features: int
    memory_budget: int
    memory_needed: int
    memory_planned: int
    disk_peak: int
    store_bytes: int
    graph_in_memory: bool
    panel_width: int
    column_groups: int
    row_bands: int
    machines: int
    busy_machines: int
    panels_in_flight: int
    other_tasks_in_flight: int
