"""A baseline that learns nothing: each node takes the classes of its neighbours among the training nodes.

Where the labels are numbers, it takes their mean, on the scale that a model learns on.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import csr_matrix

from ..graph.edges import store_edges
from ..models.metrics import ClassMap, Outcome
from ..models.scoring import STREAM_BYTES, describe
from ..results import Scores, VoteScores
from ..sources.source import EdgeChunk, chunk_rows
from .task import Task

TOTAL_BYTES = 8  # float64, since a float32 stops counting at 17 million


def can_vote(task: Task) -> bool:
    """In a cold-start store, validation and test nodes have no edges."""
    return task.store.setting != "cold-start" and task.store.manifest.edges > 0


class Vote:
    """Only training labels are read. Every setting but cold-start lets a scored node use its edges to those nodes.

    An edge counts by its weight, and in a directed store from source to target, as in diffusion. The training nodes'
    class shares count as one more neighbour, which breaks ties and answers for a node that has no other.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        store = task.store
        self.edges = store_edges(store)
        self.classes = ClassMap(task.classes, store.classes)
        self.decider = task.decider
        self._ballots = csr_matrix(self._entries(), shape=(len(store), task.outputs))
        self._votes = np.zeros(len(store), bool)
        self._votes[task.train] = True

    def _entries(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """(values, (rows, columns)): each training node's scaled number, or a 1 for each of its classes."""
        labels = self.task.store.labels
        train = self.task.train
        if self.task.target:
            return self.task.target.scaled(labels.dense(train)), (train, np.zeros_like(train))
        places, classes = self.classes.pairs(labels, train)
        return np.ones(len(places), np.float32), (train[places], classes)

    def _arriving(self) -> Iterator[EdgeChunk]:
        """The edges from a training node."""
        for sources, targets, weights in self.edges.chunks():
            ways = [(sources, targets)] if self.edges.directed else [(sources, targets), (targets, sources)]
            for senders, receivers in ways:
                kept = self._votes[senders]
                yield senders[kept], receivers[kept], None if weights is None else weights[kept]

    def _answers(self, rows: np.ndarray) -> np.ndarray:
        """One pass over the edges."""
        place_of = np.full(self.edges.nodes, -1, np.int32)
        place_of[rows] = np.arange(len(rows))
        totals = np.zeros((len(rows), self.task.outputs))
        voters = np.zeros(len(rows))
        strength = np.zeros(len(rows))
        for senders, receivers, weights in self._arriving():
            places = place_of[receivers]
            kept = np.flatnonzero(places >= 0)
            places = places[kept]
            sizes = np.ones(len(kept)) if weights is None else weights[kept].astype(np.float64)
            links = csr_matrix((sizes, (places, senders[kept])), shape=(len(rows), self.edges.nodes))
            cast = (links @ self._ballots).tocoo()
            totals[cast.row, cast.col] += cast.data
            voters += np.bincount(places, sizes > 0, len(rows))
            strength += np.bincount(places, sizes, len(rows))
        # A node's weights are given a mean of 1, so that their unit does not matter.
        totals *= np.divide(voters, strength, out=np.zeros(len(rows)), where=strength > 0)[:, None]
        target = self.task.target
        totals += 0 if target else self.task.priors  # scaled numbers have a mean of 0
        totals /= voters[:, None] + 1
        return target.unscaled(totals[:, 0]) if target else totals.astype(np.float32)

    def outcomes(self, rows: np.ndarray) -> Iterator[Outcome]:
        """For labelled rows, in chunks. Where their totals would not fit in memory, the edges are read again."""
        classes = self.task.outputs
        rows_a_pass = max(STREAM_BYTES // (TOTAL_BYTES * classes), 1)
        step = chunk_rows(classes)
        for block in np.split(rows, range(rows_a_pass, len(rows), rows_a_pass)):
            answers = self._answers(block)
            for start in range(0, len(block), step):
                truth = self.classes.truth(self.task.store.labels, block[start : start + step])
                yield Outcome(truth, answers[start : start + step], len(self.classes.names))

    def fit(self, valid_rows: np.ndarray, metric: str) -> Scores | None:
        """Fit any thresholds as a model's are fitted. Returns the validation scores, if there are such rows."""
        if not len(valid_rows):
            return None
        outcomes: Iterable[Outcome] = self.outcomes(valid_rows)
        if self.decider.has_thresholds and self.task.fits_thresholds(metric):
            outcome = Outcome.join(list(outcomes))
            self.decider = outcome.fit_thresholds(self.decider, metric)
            outcomes = [outcome]
        return self.scores(outcomes, metric)

    def scores(self, outcomes: Iterable[Outcome], metric: str) -> Scores:
        return describe(outcomes, self.decider, self.task.priors, self.classes, metric)


def vote_scores(task: Task, metric: str) -> VoteScores:
    """The task has at least one labelled test node."""
    vote = Vote(task)
    valid = vote.fit(task.valid, metric)
    test = vote.scores(vote.outcomes(task.store.labelled_rows("test")), metric)
    return {"valid": valid["score"] if valid else None, "test": test["score"], "needs_graph": True}
