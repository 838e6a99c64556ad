"""A model's answers as the user gets them: the columns of a file, or the records of a server."""

import numpy as np
import pyarrow as pa

from ...storage.labels import lists_of
from .model import Model


def _confidence(model: Model, chances: np.ndarray, decided: np.ndarray, alone: np.ndarray | None) -> np.ndarray:
    """With two classes the odds are taken against the threshold's, so that the predicted class has at least 0.5."""
    if model.decider.positive is not None and model.membership is not None:  # format 1 gives the plain probability
        threshold = model.decider.cuts(alone)
        chances = chances * np.where(np.arange(2) == model.decider.positive, 1 - threshold, threshold)
        chances = (chances / chances.sum(axis=1, keepdims=True)).astype(np.float32)
    return chances[np.arange(len(decided)), decided]


def _class_columns(
    model: Model, chances: np.ndarray, alone: np.ndarray | None, probabilities: bool
) -> dict[str, pa.Array | np.ndarray]:
    decided = model.decider.decide(chances, alone)
    names = pa.array(model.classes)
    if model.decider.multilabel:
        counts = decided.sum(axis=1)
        answer = lists_of(counts, names.take(np.nonzero(decided)[1]))
        confidence = lists_of(counts, chances[decided])
    else:
        answer = names.take(decided)
        confidence = _confidence(model, chances, decided, alone)
    columns = {"prediction": answer, "confidence": confidence}
    if probabilities or len(model.classes) == 2:
        columns |= {f"p_{name}": column for name, column in zip(model.classes, chances.T.copy())}
    return columns


def as_records(model: Model, hidden: np.ndarray, probabilities: bool = False) -> list[dict[str, object]]:
    """What `as_table` says of each node, in Python's own types."""
    answers = model.answers(hidden)
    if model.target:
        return [{"prediction": number} for number in answers.tolist()]
    alone = model.alone(hidden)
    decided = model.decider.decide(answers, alone)
    if model.decider.multilabel:
        names = [model.class_names[row].tolist() for row in decided]
        confidences = [chances[row].tolist() for chances, row in zip(answers, decided)]
    else:
        names = model.class_names[decided].tolist()
        confidences = _confidence(model, answers, decided, alone).tolist()
    records = [{"prediction": name, "confidence": confidence} for name, confidence in zip(names, confidences)]
    if probabilities:
        for record, chances in zip(records, answers.tolist()):
            record["probabilities"] = dict(zip(map(str, model.classes), chances))
    return records


def as_table(
    model: Model, ids: pa.Array, hidden: np.ndarray, probabilities: bool = False, embeddings: bool = False
) -> pa.Table:
    """The columns of a predictions file."""
    answers = model.answers(hidden)
    columns = {"node_id": ids}
    columns |= (
        {"prediction": answers} if model.target else _class_columns(model, answers, model.alone(hidden), probabilities)
    )
    if embeddings:
        values = model.embeddings(hidden)
        columns["embedding"] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return pa.table(columns)
