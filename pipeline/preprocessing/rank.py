"""Whether sparse features are diffused as they are, or as a few components, and as how many."""

from ..options import Preprocessing
from ..sources.source import Source

USUAL_RANK = 256
SPARSE_DENSITY = 0.1
SMALL_VALUES = 1 << 24  # of sparse features, over all nodes. A dense set of these is 64 MiB, which is no burden.
SPARSE_KINDS = ("tfidf", "indices", "categorical")


def rank_for(options: Preprocessing, nodes: int, width: int, sparse_width: int) -> int:
    """0 where every set is to be exact and dense. `sparse_width` of the `width` features are mostly zeros."""
    if options.scale == "standard":
        return 0
    if options.rank is not None:
        return options.rank if options.rank < sparse_width else 0
    halves = width - sparse_width + USUAL_RANK < width / 2
    return USUAL_RANK if halves and nodes * sparse_width > SMALL_VALUES else 0


def may_narrow(source: Source, options: Preprocessing) -> bool:
    """Whether it would, were all the features sparse."""
    return bool(rank_for(options, len(source.ids), source.width, source.width))


def expected_width(source: Source, options: Preprocessing) -> int:
    """Of the diffused sets, as far as one can tell before any feature has been read."""
    of_matrices = {part.first_column: sum(part.widths) for part in source.features if part.is_sparse}
    of_tables = [block.width for block in source.blocks if block.kind in SPARSE_KINDS]
    sparse_width = sum(of_matrices.values()) + sum(of_tables)
    rank = rank_for(options, len(source.ids), source.width, sparse_width)
    return source.width - sparse_width + rank if rank else source.width
