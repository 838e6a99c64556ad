"""`evaluate`: a saved model's score on labelled nodes. Those that it learnt from are never passed off as new."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Unpack

import numpy as np

from ...storage.errors import InputError
from ...storage.labels import Labels, lists_of
from ...storage.location import PathLike
from ...storage.store import FeatureStore
from ..keywords import EvaluateOptions
from ..models.loading import load_model
from ..models.metrics import ClassMap, Outcome, check_metric
from ..models.model import Model, Store
from ..models.scoring import describe, store_report
from ..models.unseen import check_labels, for_scoring, seen_rows
from ..options import TableInput, Training
from ..results import EvaluationResult, Scores
from ..runtime.progress import log
from .predict import Chunks, answering, open_nodes, with_edge_table, with_own_labels

if TYPE_CHECKING:
    from ..sources.columns.new_nodes import NewNodes

UNKNOWN_NODES = "so it cannot be told whether the model was trained on these nodes. If it was, the score flatters."


def _check_labels(model: Model, labels: Labels, rows: np.ndarray, origin: object) -> None:
    if not len(rows):
        raise InputError(f"{origin} has no labelled node to score. See --label-column, --labels and --split.")
    check_labels(model, labels, origin)


def _refuse_all_seen(origin: object) -> InputError:
    return InputError(
        f"The model was trained or validated on every labelled node of {origin}, so none can test it. "
        "Give other nodes, or --split all for the score on these."
    )


def _result(model: Model, metric: str, scores: Scores, split: str, seen: int) -> EvaluationResult:
    result: EvaluationResult = {"metric": metric, **scores, **model.threshold_record()}
    if split == "unseen":
        result["left_out"] = seen
    else:
        result["seen"] = seen
    return result


def _no_labels(model: Model) -> Labels:
    """Labels of no node, which show a reader the model's kind of labels and its classes."""
    if model.target:
        return Labels.of_numbers(np.zeros(0))
    values = lists_of(np.zeros(0), np.zeros(0, np.int32)) if model.decider.multilabel else Labels.none(0).values
    return Labels(values, model.classes)


def _score_table(model: Model, nodes: "NewNodes", chunks: Chunks, metric: str, split: str) -> EvaluationResult:
    if split not in ("unseen", "all"):
        raise InputError("A table has no splits. Give --split unseen, the default, or all.")
    labels = nodes.labels(_no_labels(model))
    _check_labels(model, labels, np.flatnonzero(labels.known), nodes.name)
    seen = np.zeros(len(labels.values), bool)
    if model.membership is None or nodes.ids is None:
        lack = "The model is of format 1" if model.membership is None else f"{nodes.name} has no ids"
        log.warning(f"{lack}, {UNKNOWN_NODES}")
    else:
        seen[labels.known] = model.membership.contains(nodes.ids.filter(labels.known))
    scored = labels.known if split == "all" else labels.known & ~seen
    if not scored.any():
        raise _refuse_all_seen(nodes.name)
    classes = ClassMap(model.classes, labels.classes)

    def outcomes() -> Iterator[Outcome]:
        done = 0
        for _, hidden in chunks:
            chosen = np.flatnonzero(scored[done : done + len(hidden)])
            truth = classes.truth(labels, done + chosen)
            yield model.outcome(truth, hidden[chosen], len(classes.names))
            done += len(hidden)

    scores = describe(outcomes(), model.decider, model.priors, classes, metric)
    result = _result(model, metric, scores, split, int(seen.sum()))
    result["notes"] = nodes.notes()
    return result


def _seen_rows(model: Model, store: FeatureStore, rows: np.ndarray, split: str) -> np.ndarray:
    """Which of `rows` the model learnt from. Validation nodes may be scored as such."""
    seen = seen_rows(model, store, rows, with_validation=split != "valid")
    if seen is None:
        log.warning(f"The model is of format 1 and this is not its own split, {UNKNOWN_NODES}")
        return np.zeros(len(rows), bool)
    return seen


def _score_store(model: Model, store: FeatureStore, metric: str, split: str) -> EvaluationResult:
    store = with_own_labels(model, store)
    model = for_scoring(model, store)
    rows = store.labelled_rows(None if split in ("all", "unseen") else split)
    _check_labels(model, store.labels, rows, store.root)
    seen = _seen_rows(model, store, rows, split)
    if split in ("test", "valid") and seen.any():
        if "refitted_on" in model.description["result"]:
            raise InputError(
                f"With --refit, the model learnt from {seen.sum():,} of the {len(rows):,} {split} nodes too. "
                "`infomlp info` has its score before, and --split unseen scores any nodes that are new to it."
            )
        raise InputError(
            f"The model has learnt from {seen.sum():,} of the {len(rows):,} {split} nodes of {store.root}, which has "
            "another split than its own. Give --split unseen to score the nodes that are new to it, or train again."
        )
    if split == "unseen":
        rows = rows[~seen]
    if not len(rows):
        raise _refuse_all_seen(store.root)
    result = _result(model, metric, store_report(model, store, rows, metric), split, int(seen.sum()))
    result["setting"] = store.setting
    result["split"] = split
    return result


def evaluate(
    model: PathLike | Model,
    input: TableInput | Sequence[TableInput],
    *,
    store: Store = None,
    metric: str | None = None,
    split: str | None = None,
    **options: Unpack[EvaluateOptions],
) -> EvaluationResult:
    """Score a model on a store's test nodes, or on the labelled rows of a table that it has not learnt from."""
    loaded = load_model(model)
    chosen = Training.take({"metric": metric}).metric or loaded.description["options"]["metric"]
    check_metric(chosen, loaded.target is not None)
    given = with_edge_table(options)
    nodes = open_nodes(loaded, input, store, given)
    if isinstance(nodes, FeatureStore):
        return _score_store(loaded, nodes, chosen, split or "test")
    loaded, chunks = answering(loaded, nodes, store, given)
    return _score_table(loaded, nodes, chunks, chosen, split or "unseen")
