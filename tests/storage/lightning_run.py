"""One epoch on two CPU ranks: python lightning_run.py STORE OUT. Each rank writes down the rows that it saw."""

import json
import os
import sys
from pathlib import Path

import lightning
import torch
from torch.utils.data import DataLoader

from infomlp.storage import FeatureStore


class Classifier(lightning.LightningModule):
    def __init__(self, store):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(store.sets["x_aug"], store.num_classes), {"train": [], "valid": []}

    def training_step(self, batch):
        self.seen["train"] += batch["row"].tolist()
        return torch.nn.functional.cross_entropy(self.layer(batch["x_aug"]), batch["label"])

    def validation_step(self, batch):
        self.seen["valid"] += batch["row"].tolist()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    if sys.platform == "linux":
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store, out = FeatureStore(sys.argv[1]), Path(sys.argv[2])
    loaders = [
        DataLoader(store.dataset("x_aug", split, batch_size=37), batch_size=None, num_workers=n)
        for split, n in (("train", 2), ("valid", 0))
    ]
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "num_sanity_val_steps": 0}
    model, trainer = (
        Classifier(store),
        lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, **quiet),
    )
    trainer.fit(model, *loaders)
    (out / f"rank-{trainer.global_rank}.json").write_text(json.dumps({"steps": trainer.global_step, **model.seen}))
