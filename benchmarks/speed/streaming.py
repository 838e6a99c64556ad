"""Training on rows that are streamed, against training on rows in memory."""

import numpy as np
from records import print_table

from infomlp.pipeline.options import Training
from infomlp.pipeline.runtime.machine import reusing_memory
from infomlp.pipeline.training.budget import stream_budget
from infomlp.pipeline.training.device import Device
from infomlp.pipeline.training.loop import Trainer
from infomlp.pipeline.training.resolving import resolve
from infomlp.pipeline.training.task import Task
from infomlp.storage import FeatureStore

from .reading import wide_store, write_again
from .timing import ratio, seconds
from .training import PLAIN, TIGHT

BOTH_SETS = {"alpha": 2e-3, "beta": 1e-5}  # with so few edges, training would otherwise leave `x_aug` out


def _trainer(path, memory):
    task = Task(FeatureStore(path))
    settings = resolve(Training(**PLAIN, **BOTH_SETS), task, 1)
    device = Device.choose("cpu", "auto")  # the faster precision here: slow steps would hide the cost of reading
    trainer = Trainer(settings, task, device, stream_budget(settings, task, device, memory))
    trainer.feed.main.preload()
    return trainer


def _step_seconds(trainer, epoch):
    """For each step, the time to get its batch and to learn from it."""
    batches = trainer.feed.epoch(epoch)
    for _ in range(trainer.feed.steps):
        yield seconds(lambda: trainer.step(next(batches)))


def streaming(repeats, names):
    """The two take turns at every step, since the machine's speed drifts by more than they differ."""
    path = wide_store()
    write_again(path, "x", "x_aug")
    trainers = _trainer(path, TIGHT), _trainer(path, None)
    assert [trainer.feed.main.fits for trainer in trainers] == [False, True]
    epochs = []
    for epoch in range(repeats):
        with reusing_memory():
            epochs.append(np.sum(list(zip(*(_step_seconds(trainer, epoch) for trainer in trainers))), axis=0))
    streamed, held = trainers[0].feed.rows / np.array(epochs).T
    rates = (f"{np.median(rate):,.0f}" for rate in (streamed, held))
    print_table(
        ["Training, rows/s", "streamed", "in memory", "share"],
        [[trainers[0].device.dtype, *rates, ratio(streamed, held)]],
    )
