"""The options that say how features are diffused and stored."""

from dataclasses import dataclass
from typing import Literal

from ...storage.errors import InputError
from .checking import Options, option

MAX_K = 64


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
    rank: int | None = option(
        None, "Diffuse sparse features as so many components; 0 diffuses each. Default: 256 if they are large.", 0, 4096
    )
    keep_hops: bool = option(False, "Also store hop_1 to hop_K.")
    neighbours: bool | None = option(
        None, "Write the sets that --method hybrid reads. Default: unless it is a benchmark, or cold-start."
    )
    dtype: Literal["float32", "float16"] = option("float32", "The type of the stored features.")
    seed: int = option(0, "Seeds every random choice.", 0, 2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k is not None or self.hop_weights:
            self.refuse(["select"], "where --k or --hop-weights fixes the depth")
        if self.rank and self.scale == "standard":
            self.refuse(["rank"], "with --scale standard, which leaves no feature sparse")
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
class Spreading(Options):
    machines: int | None = option(
        None, "Cut the work for this many machines. Default: as many as the cluster has, or 1.", 1, 10_000
    )
