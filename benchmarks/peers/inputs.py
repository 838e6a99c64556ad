"""A graph as plain arrays, and what the peers make of it. Nothing here uses infomlp."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

EDGE_COUNTS = (0, 1, 2, 5)  # that a new node is given, beside all of its edges


@dataclass(frozen=True)
class Graph:
    edges: np.ndarray  # (2, E) positions, as the files list them
    labels: np.ndarray  # classes, numbers, or a boolean matrix
    split: np.ndarray  # train, valid, test or empty
    metric: str
    numbers: np.ndarray | None = None
    words: sp.csr_matrix | None = None
    texts: np.ndarray | None = None

    def rows(self, split):
        return np.flatnonzero(self.split == split)

    def adjacency(self, edges=None):
        """Symmetric zeros and ones, with no loops. By default of all edges."""
        sources, targets = self.edges if edges is None else edges
        kept = sources != targets
        matrix = sp.csr_matrix((np.ones(kept.sum()), (sources[kept], targets[kept])), (len(self.split),) * 2)
        return (matrix + matrix.T > 0).astype(np.float32)

    def edges_without(self, *splits):
        return self.edges[:, ~np.isin(self.split, splits)[self.edges].any(axis=0)]

    def new_edges(self, count, seed):
        """The edges that the test nodes arrive with: "all", or for each a number drawn from those to older nodes."""
        is_new = self.split == "test"
        if count == "all":
            return self.edges[:, is_new[self.edges].any(axis=0)]
        links = np.stack(self.adjacency().nonzero())
        links = links[:, is_new[links[0]] & ~is_new[links[1]]]
        return links[:, random_ranks(links[0], np.random.default_rng(seed)) < count]

    def tfidf(self):
        """Rows of unit length, or None where there are no words. The weights come from the training nodes."""
        from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

        if self.texts is not None:
            weighting, given = TfidfVectorizer(min_df=2), self.texts
        elif self.words is not None:
            weighting, given = TfidfTransformer(), self.words
        else:
            return None
        return weighting.fit(given[self.rows("train")]).transform(given).astype(np.float32)


def random_ranks(groups, rng):
    """Each entry's place in a shuffle of its group. `groups` are ascending."""
    ranks = np.empty(len(groups), np.int64)
    ranks[np.argsort(groups + rng.random(len(groups)))] = np.arange(len(groups)) - np.searchsorted(groups, groups)
    return ranks
