"""Prediction with pandas and onnxruntime: python predict.py EXPORTED_MODEL TABLE OUT."""

import sys

import numpy as np
import onnxruntime
import pandas as pd

CHUNK_ROWS = 2048


def main(model, table, out):
    session = onnxruntime.InferenceSession(model)
    frame = pd.read_parquet(table) if table.endswith(".parquet") else pd.read_csv(table, engine="pyarrow")
    ids = frame.pop("id")
    features = frame.to_numpy("float32")
    predictions = []
    confidences = []
    for start in range(0, len(features), CHUNK_ROWS):
        chances, classes = session.run(None, {"features": features[start : start + CHUNK_ROWS]})
        predictions.append(classes)
        confidences.append(chances[np.arange(len(classes)), classes])
    columns = {"node_id": ids, "prediction": np.concatenate(predictions), "confidence": np.concatenate(confidences)}
    pd.DataFrame(columns).to_parquet(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
