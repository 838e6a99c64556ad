import numpy as np
import pytest
from sklearn import metrics

from infomlp.pipeline.models.metrics import Decider, Outcome


def case(seed, classes, multilabel=False):
    rng = np.random.default_rng(seed)
    truth = rng.random((200, classes)) < 0.3 if multilabel else rng.integers(classes, size=200)
    scores = (rng.random((200, classes)) + 0.4 * (truth if multilabel else np.eye(classes)[truth])).round(1) + 0.1
    return truth, scores / (1.5 if multilabel else scores.sum(1, keepdims=True))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("classes", "multilabel"), [(2, False), (5, False), (4, True)])
def test_every_metric_agrees_with_scikit_learn(seed, classes, multilabel):
    truth, scores = case(seed, classes, multilabel)
    decider = Decider(multilabel, 1 if classes == 2 else None)
    decided = decider.decide(scores)
    ranked = (truth, scores[:, 1]) if classes == 2 else (truth if multilabel else np.eye(classes)[truth], scores)
    expected = {
        "accuracy": metrics.accuracy_score(truth, decided),
        "macro-f1": metrics.f1_score(truth, decided, average="macro"),
        "micro-f1": metrics.f1_score(truth, decided, average="micro"),
        "roc-auc": metrics.roc_auc_score(*ranked),
        "average-precision": metrics.average_precision_score(*ranked),
    }
    assert {
        name: Outcome.of(truth, scores, classes, decider, name).score(name, decider) for name in expected
    } == pytest.approx(expected)
    recalls = [row["recall"] for row in Outcome(truth, scores, classes).counts(decider).by_class(range(classes))]
    assert recalls == pytest.approx(metrics.recall_score(truth, decided, average=None))


@pytest.mark.parametrize(("metric", "classes"), [("accuracy", 2), ("macro-f1", 2), ("micro-f1", 4), ("macro-f1", 4)])
def test_no_threshold_beats_the_fitted_one(metric, classes):
    outcome, plain = Outcome(*case(0, classes, classes > 2), classes), Decider(classes > 2, 1 if classes == 2 else None)
    best = max(outcome.score(metric, Decider(plain.multilabel, plain.positive, (t,))) for t in np.linspace(0, 1, 301))
    assert outcome.score(metric, outcome.fit_thresholds(plain, metric)) >= best - 1e-12
