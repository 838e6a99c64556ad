import re
import shutil

import numpy as np
import pyarrow as pa
import pytest
import torch
from helpers import assert_close

from infomlp.pipeline import evaluate, load_model, predict, train
from infomlp.pipeline.sources.columns import text_models
from infomlp.storage import FeatureStore, InputError
from infomlp.storage.errors import ResourceError

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["a small kitten", "a loud puppy", "the cat purrs", "the dog barks"]
NODES = f"""id,title,label,split
a,{TEXTS[0]},cat,val
b,{TEXTS[1]},dog,train
c,{TEXTS[2]},cat,train
d,{TEXTS[3]},dog,train
"""


@pytest.fixture(scope="module")
def reference():
    return pytest.importorskip("sentence_transformers").SentenceTransformer(NAME, device="cpu")


@pytest.fixture(autouse=True)
def loaded(monkeypatch):
    monkeypatch.setattr(text_models, "_loaded", {})
    return text_models._loaded


def test_a_model_embeds_text_and_its_commit_is_recorded(reference, load, loaded, tmp_path):
    rows = load(NODES, text="title", text_model=NAME)
    assert_close(np.array([rows[node]["x"] for node in "abcd"]), reference.encode(TEXTS), 1e-4)
    (exact,) = [block["text_model"] for block in FeatureStore(tmp_path / "s").manifest.transforms]
    assert re.fullmatch(rf"{NAME}@[0-9a-f]{{40}}", exact)
    assert list(loaded) == [(exact, "auto")]

    train(tmp_path / "s", tmp_path / "m", epochs=30, hidden=16, learning_rate=0.01)
    assert evaluate(tmp_path / "m", tmp_path / "nodes.csv", split="all", text_device="cpu")["nodes"] == 4
    assert load_model(tmp_path / "m").predict(pa.table({"title": TEXTS[1:]})).tolist() == ["dog", "cat", "dog"]


def test_a_folder_that_has_changed_is_refused(reference, load, loaded, tmp_path):
    folder = tmp_path / "our@model"
    reference.save(str(folder), create_model_card=False)
    load(NODES, text="title", text_model=folder)
    train(tmp_path / "s", tmp_path / "m", epochs=1, hidden=4)
    model = load_model(tmp_path / "m")

    loaded.clear()
    (folder / "README.md").write_text("Notes change no embedding.")
    assert len(model.predict(pa.table({"title": TEXTS}))) == 4

    loaded.clear()
    shutil.copy(folder / "config.json", folder / "tokenizer_config.json")
    with pytest.raises(InputError, match="has changed since"):
        model.predict(pa.table({"title": TEXTS}))


def test_the_device_is_obeyed_and_changes_no_fingerprint(reference, load, monkeypatch, tmp_path):
    fingerprints = set()
    for device in ("auto", "cpu"):
        load(NODES, text="title", text_model=NAME, text_device=device)
        fingerprints.add(FeatureStore(tmp_path / "s").manifest.fingerprint)
    assert len(fingerprints) == 1
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ResourceError, match="--text-device cuda was given, but torch finds no GPU"):
        load(NODES.replace("small", "tiny"), text="title", text_model=NAME, text_device="cuda")


def test_a_device_is_refused_where_no_text_is_embedded(load, model, tmp_path):
    with pytest.raises(InputError, match="--text-device does not apply"):
        load(text_device="cpu")
    with pytest.raises(InputError, match="--text-device does not apply"):
        predict(model, tmp_path / "nodes.csv", tmp_path / "out.csv", text_device="cpu")
