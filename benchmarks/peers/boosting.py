"""scikit-learn's boosting on a node's features, its neighbours' means, its neighbours' labels and its degree.

It sees every node's features and edges, and only the training labels. There are no loops and it looks one hop away, so
no node's own label is among its inputs.
"""

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from .scores import scores

SPLITS = ("train", "valid", "test")
SETTINGS = ("components", "learning_rate", "max_leaf_nodes", "min_samples_leaf", "l2_regularization", "max_features")
TRIALS = (
    (64, 0.1, 8, 50, 10, 0.2),
    (128, 0.1, 16, 20, 10, 0.2),
    (32, 0.1, 31, 20, 1, 0.5),
    (128, 0.1, 4, 20, 10, 0.5),
    (64, 0.05, 16, 10, 1, 0.2),
    (32, 0.05, 4, 50, 1, 1.0),
    (64, 0.05, 63, 20, 10, 0.2),
    (128, 0.05, 31, 100, 1, 0.1),
)
MANY_CLASSES = 20  # each takes a tree a round, so only the first trials are run
TRIALS_WITH_MANY = 3


def choices(graph):
    trials = [dict(zip(SETTINGS, trial)) for trial in TRIALS]
    if graph.metric != "r2":
        return trials[:TRIALS_WITH_MANY] if len(np.unique(graph.labels)) > MANY_CLASSES else trials
    is_count = graph.labels[graph.rows("train")].min() >= 0
    losses = ("squared_error", "poisson", "log") if is_count else ("squared_error",)
    return [trial | {"loss": loss} for trial in trials for loss in losses]


def _neighbour_means(adjacency, values):
    """Of the values that are not NaN. NaN where there is none, which the trees take as missing."""
    with np.errstate(invalid="ignore"):
        return (adjacency @ np.nan_to_num(values)) / (adjacency @ np.isfinite(values).astype(np.float32))


def inputs(graph, targets, components, seed):
    """`targets` has a column for each class, or one of numbers. Only its training rows are read."""
    train = graph.rows("train")
    own = [] if graph.numbers is None else [graph.numbers]
    if (words := graph.tfidf()) is not None:
        own.append(TruncatedSVD(components, random_state=seed).fit(words[train]).transform(words))
    own = np.hstack(own)
    known = np.full(targets.shape, np.nan, np.float32)
    known[train] = targets[train]
    adjacency = graph.adjacency()
    degrees = adjacency @ np.column_stack([np.ones(len(own)), graph.split == "train"])
    return np.hstack([own, _neighbour_means(adjacency, own), _neighbour_means(adjacency, known), degrees])


def _answers(kind, x, y, rows, settings):
    """For the validation and test nodes. The number of trees is chosen on validation."""
    model = kind(max_iter=1000, max_bins=63, early_stopping=True, n_iter_no_change=15, **settings)
    model.fit(x[rows["train"]], y[rows["train"]], X_val=x[rows["valid"]], y_val=y[rows["valid"]])
    answer = model.predict if kind is HistGradientBoostingRegressor else model.predict_proba
    return {split: answer(x[rows[split]]) for split in ("valid", "test")}


def _numbers(graph, rows, components, settings):
    loss = settings.pop("loss")
    logs = graph.labels if loss == "squared_error" else np.log1p(graph.labels)
    x = inputs(graph, logs[:, None], components, settings["random_state"])
    if loss != "log":
        return _answers(HistGradientBoostingRegressor, x, graph.labels, rows, settings | {"loss": loss})
    answers = _answers(HistGradientBoostingRegressor, x, logs, rows, settings)
    return {split: np.expm1(values) for split, values in answers.items()}


def fit(graph, choice, seed, device):
    rows = {split: graph.rows(split) for split in SPLITS}
    settings = choice | {"random_state": seed}
    components = settings.pop("components")
    labels = graph.labels
    if graph.metric == "r2":
        answers = _numbers(graph, rows, components, settings)
    elif labels.ndim == 2:
        x = inputs(graph, labels, components, seed)
        each = [_answers(HistGradientBoostingClassifier, x, column, rows, settings) for column in labels.T]
        answers = {split: np.column_stack([one[split][:, 1] for one in each]) for split in ("valid", "test")}
    else:
        one_hot = labels[:, None] == np.unique(labels[rows["train"]])
        labels = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), -1)  # a class that training lacks is missed
        x = inputs(graph, one_hot, components, seed)
        rows["valid"] = rows["valid"][labels[rows["valid"]] >= 0]
        answers = _answers(HistGradientBoostingClassifier, x, labels, rows, settings)
    return scores(graph.metric, {split: labels[rows[split]] for split in answers}, answers)
