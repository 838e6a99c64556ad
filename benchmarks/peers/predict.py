"""Prediction with pandas and plain PyTorch: python predict.py MODEL TABLE OUT."""

import json
import sys

import pandas as pd
import torch
from safetensors.torch import load_file


def sequential(weights):
    layers = []
    for name in ("input0", "embed", "head"):
        layers.append(torch.nn.Linear(*weights[f"{name}.weight"].shape))
        layers[-1].load_state_dict({"weight": weights[f"{name}.weight"].T, "bias": weights[f"{name}.bias"]})
    return torch.nn.Sequential(layers[0], torch.nn.ReLU(), *layers[1:]).eval()


def main(model, table, out):
    weights = load_file(model)
    scaler = json.loads(weights["description.json"].numpy().tobytes())["transforms"][0]
    mean, deviation, network = torch.tensor(scaler["mean"]), torch.tensor(scaler["deviation"]), sequential(weights)
    frame = pd.read_parquet(table) if table.endswith(".parquet") else pd.read_csv(table, engine="pyarrow")
    ids = frame.pop("id")
    with torch.inference_mode():
        chunks = torch.tensor(frame.to_numpy("float32")).split(8192)
        confidence, prediction = torch.cat([network((chunk - mean) / deviation).softmax(1) for chunk in chunks]).max(1)
    pd.DataFrame({"node_id": ids, "prediction": prediction.numpy(), "confidence": confidence.numpy()}).to_parquet(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
