"""What the vote of neighbours says about a trained model: its baseline, or that it would gain by reading edges."""

from ..models.metrics import Outcome, lead, threshold_rows
from ..models.model import Model
from ..models.scoring import sample_of, store_outcomes
from ..neighbours.names import suits_hybrid
from .task import Task
from .vote import Vote, can_vote, vote_scores

MOST_ROWS = 20_000
MUCH = 0.03  # of a score; of an error, a share
FEWEST_ROWS = 100  # on fewer, chance alone often gives that much


def _notes_on_edges(model: Model, task: Task, metric: str) -> list[str]:
    """The vote, alone or averaged with the model, is the least that the edges are worth."""
    rows = sample_of(task.valid, min(MOST_ROWS, threshold_rows(task.outputs)))
    own = Outcome.join(list(store_outcomes(model, task.store, rows)))
    votes = Outcome.join(list(Vote(task).outcomes(rows)))
    both = Outcome(own.truth, (own.scores + votes.scores) / 2, own.classes)
    deciders = [one.fit_thresholds(task.decider, metric) for one in (own, votes, both)]
    alone, *with_votes = (one.score(metric, decider) for one, decider in zip((own, votes, both), deciders))
    if alone is None:
        return []
    gain, best = max((lead(metric, score, alone), score) for score in with_votes if score is not None)
    if gain < MUCH:
        return []
    return [
        f"The edges are worth more than this model makes of them: a vote of neighbours takes its validation {metric} "
        f"from {alone:.4g} to {best:.4g}. For nodes that have edges, train with --method hybrid."
    ]


def record_advice(model: Model, task: Task) -> None:
    result = model.description["result"]
    if not (can_vote(task) and suits_hybrid(task.store)):
        return
    if "without_edges" in result:
        if "test_nodes" in result:
            result["vote"] = vote_scores(task, result["metric"])["test"]
    elif len(task.valid) >= FEWEST_ROWS and "refitted_on" not in result:
        result["notes"] = [*result.get("notes", []), *_notes_on_edges(model, task, result["metric"])]
