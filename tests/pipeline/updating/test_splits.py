"""The split that a new or newly labelled node gets."""

import shutil

import numpy as np
import pandas as pd
import pytest
from changing import node_table

from infomlp.pipeline import preprocess, update
from infomlp.storage import InputError

QUICK = {"k": 1, "max_k": 1, "neighbours": False, "edges": pd.DataFrame({"src": ["n0"], "dst": ["n1"]})}


def nodes(count, first=0):
    numbers = np.arange(first, first + count)
    return pd.DataFrame({"id": [f"n{n}" for n in numbers], "size": numbers % 7 / 2, "label": numbers % 2})


def splits(store):
    return node_table(store)["split"].fillna("none")


def test_a_hashed_split_is_that_of_a_fresh_store_however_the_labels_came(tmp_path):
    every = nodes(200)
    preprocess(out=tmp_path / "fresh", nodes=every, seed=4, **QUICK)
    preprocess(out=tmp_path / "s", nodes=[every[:50], every[50:100].drop(columns="label")], seed=4, **QUICK)
    update(tmp_path / "s", nodes=every[100:].drop(columns="label"), labels=every[["id", "label"]][150:])
    result = update(tmp_path / "s", labels=every[["id", "label"]][::-1])
    assert splits(tmp_path / "s").equals(splits(tmp_path / "fresh"))
    assert result["change"]["nodes_split"] == 100 == sum(result["new_splits"].values())


def test_a_held_out_node_never_moves_and_a_given_split_is_not_guessed(tmp_path, caplog):
    store = tmp_path / "s"
    preprocess(out=store, nodes=nodes(4).assign(fold=["train", "valid", "test", None]), split_column="fold", **QUICK)
    update(store, nodes=[nodes(5).assign(fold="train", label=[0, 1, None, 1, 0]), nodes(1, first=5)])
    assert splits(store).tolist() == ["train", "valid", "test", "train", "train", "none"]
    assert "2 nodes keep the split that they have" in caplog.text
    assert "1 newly labelled nodes are in no split" in caplog.text
    update(store, nodes=[{"id": "n5", "fold": "val"}])
    assert splits(store)["n5"] == "valid"


def test_a_split_by_time_keeps_its_dates(tmp_path):
    store = tmp_path / "s"
    preprocess(out=store, nodes=nodes(100).assign(day=range(100)), split_by_time="day", **QUICK)
    later = nodes(5, first=100).assign(day=[79, 80, 89, 90, 3], label=[0, 0, 0, None, None], split="train")
    update(store, nodes=later)
    assert splits(store)[later["id"]].tolist() == ["train", "valid", "valid", "test", "none"]
    result = update(store, nodes=nodes(30, first=200).assign(day=200), labels={"id": ["n104"], "label": [1]})
    assert splits(store)["n104"] == "train"
    assert "of the test period" in result["preprocess_afresh"][0]
    with pytest.raises(InputError, match="'n300' has a label but no time"):
        update(store, nodes=nodes(1, first=300))
    update(store, nodes=nodes(1, first=300).assign(day=300, part="train"), split_column="part")
    assert splits(store)["n300"] == "train"


@pytest.mark.parametrize("groups", [4, 60])
def test_a_group_stays_together(tmp_path, groups):
    every = nodes(240).assign(team=[f"t{n % groups}" for n in range(240)])
    preprocess(out=tmp_path / "s", nodes=every[:120], split_by_group="team", **QUICK)
    update(tmp_path / "s", nodes=every[120:])
    found = splits(tmp_path / "s")[every["id"]]
    assert found.nunique() == 3
    assert found.groupby(every["team"].to_numpy()).nunique().max() == 1
    update(tmp_path / "s", nodes=nodes(1, first=500).drop(columns="label"))
    with pytest.raises(InputError, match="'n500' has a label but no group"):
        update(tmp_path / "s", labels={"id": ["n500"], "label": [1]})


def test_a_few_training_nodes_stay_few_and_made_up_validation_goes_on(tmp_path):
    given = nodes(300).assign(split=["train", "train", "test"] * 100)
    preprocess(out=tmp_path / "fresh", nodes=given, **QUICK)
    preprocess(out=tmp_path / "s", nodes=given[:100], **QUICK)
    update(tmp_path / "s", nodes=given)
    assert splits(tmp_path / "s").equals(splits(tmp_path / "fresh"))

    shutil.rmtree(tmp_path / "s")
    preprocess(out=tmp_path / "s", nodes=nodes(100), labels_per_class=3, **QUICK)
    result = update(tmp_path / "s", nodes=nodes(300))
    assert result["splits"]["train"] == 6 < result["new_splits"]["test"]
