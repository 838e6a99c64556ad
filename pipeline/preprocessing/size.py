"""How large a job's graph and its store are."""

from dataclasses import dataclass

DENSE_DEGREE = 100  # edges for each node, from which a hop's time goes on reading rows again and again
STORED_EDGE_BYTES = 3  # sorted and delta-packed


@dataclass(frozen=True, kw_only=True)
class Size:
    """`edges` counts the input's entries, so it overstates a list that has both directions."""

    nodes: int
    edges: int
    features: int
    depth: int
    directed: bool = False
    weighted: bool = False
    typed: bool = False
    held: int = 0  # bytes of ids and labels
    stored: float = 2  # the new feature sets, in float32 copies of the features
    sets: int = 2
    passes: int = 1  # of about this size, which share one order of the nodes
    least_width: int = 1  # of a panel
    neighbour_bytes: int = 0  # of the neighbour sets, which are made last
    neighbour_scratch: int = 0

    @property
    def is_dense(self) -> bool:
        return self.edges >= DENSE_DEGREE * self.nodes

    def entries(self, edges: int) -> int:
        return edges if self.directed else 2 * edges

    def graph_bytes(self, edges: int) -> int:
        """The operator's entries: an int32 neighbour, and perhaps a float32 weight, in each direction."""
        return self.entries(edges) * (8 if self.weighted else 4)

    @property
    def copy_bytes(self) -> int:
        """One copy of the features in float32."""
        return 4 * self.nodes * self.features

    @property
    def edges_and_ids_bytes(self) -> int:
        """What a store holds beside its features. Every set repeats the ids."""
        return (STORED_EDGE_BYTES + self.typed) * self.edges + self.sets * self.held

    @property
    def store_bytes(self) -> int:
        return int(self.stored * self.copy_bytes) + self.edges_and_ids_bytes + self.neighbour_bytes
