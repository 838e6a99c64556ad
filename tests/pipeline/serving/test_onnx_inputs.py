"""What the docs tell those who use ONNX is enough to get the model's own answers from raw columns."""

import json
import re

import numpy as np
import onnxruntime
import pandas as pd
from helpers import ROOT

from infomlp.pipeline import export
from infomlp.pipeline.sources.columns.words import words_of

FROZEN = ROOT / "tests/storage/version_2"
(CODE,) = re.findall(r"^```py\n(import unicodedata.*?)^```", (ROOT / "docs/export.md").read_text(), re.M | re.S)
DOCUMENTED = {}
exec(CODE, DOCUMENTED)


def encoded(row, block):
    cells = [row[column] for column in block["columns"]]
    match block["kind"]:
        case "numbers":
            return cells
        case "missing":
            return pd.isna(cells)
        case "categorical":
            ones = [word == ("" if pd.isna(cells[0]) else cells[0]) for word in block["vocabulary"]]
            return ones + [not any(ones)] * block["other"]
        case "date":
            days = (pd.Timestamp(cells[0]) - pd.Timestamp(0)) / pd.Timedelta(days=1)
            angles = 2 * np.pi * np.array([days / 365.2425, np.floor(days) / 7, days])
            return [days, *np.stack([np.sin(angles), np.cos(angles)], axis=1).ravel()]
    return DOCUMENTED["tfidf"](cells[0], block)


def test_the_documented_encodings_give_the_frozen_answers(tmp_path):
    export(FROZEN / "model", tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    blocks = json.loads(session.get_modelmeta().custom_metadata_map["blocks"])
    assert {block["kind"] for block in blocks} == {"numbers", "missing", "categorical", "date", "tfidf"}
    rows = pd.read_csv(FROZEN / "nodes.csv", dtype={"region": str}).to_dict("records")
    features = np.array([np.concatenate([encoded(row, block) for block in blocks]) for row in rows])
    (found,) = session.run(["probabilities"], {"features": features})
    assert np.allclose(found, pd.read_csv(FROZEN / "predictions.csv").filter(like="p_"), atol=1e-4)


def test_the_documented_tokeniser_finds_the_same_words():
    text = "It's A_b 42 x \uff21\uff22 Cafe\u0301 東京タワー ภาษาไทย 한 국어 🙂 नमक, it's"
    words = words_of(text, version=2)
    vocabulary = [*dict.fromkeys(words), "x"]
    block = {"vocabulary": vocabulary, "idf": [1] * len(vocabulary)}
    assert DOCUMENTED["tfidf"](text, block) == [words.count(word) for word in vocabulary]
