import pytest

from infomlp import pipeline
from infomlp.jobs import text


@pytest.mark.parametrize(("raw", "is_better"), [(0.9, True), (0.5, False), (None, False)])
def test_the_summary_says_when_the_features_alone_separate_the_classes_better(shared_store, raw, is_better):
    summary = pipeline.info(shared_store) | {"chosen_by": "validation"}
    summary["probe"] = [raw] + [0.7] * (len(summary["probe"]) - 1)
    sentence = text.store(summary).splitlines()[1]
    assert "of the depths from 1" in sentence
    assert ("at K = 0, separate the classes better" in sentence) == is_better


@pytest.mark.parametrize(
    ("connected", "isolated", "words"),
    [
        ((9, 0.5), (0, None), "Every scored node has edges."),
        ((0, None), (9, 0.5), "No scored node has an edge."),
        ((9, 0.5), (1, None), "Nodes with no edge (1) get no score"),
        ((9, 0.5), (2, 0.0), "Nodes with no edge (2) get 0.0000."),
    ],
)
def test_a_group_with_no_score_is_put_in_words(model, connected, isolated, words):
    groups = {"connected": connected, "isolated": isolated}
    result = pipeline.info(model) | {name: {"nodes": nodes, "score": score} for name, (nodes, score) in groups.items()}
    assert words in text.training(result)
    assert "get -" not in text.training(result)
