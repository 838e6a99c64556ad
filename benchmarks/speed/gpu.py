"""A hop against `torch.sparse`, and training against eager PyTorch, on a GPU."""

from functools import partial

import graphs
import numpy as np
import torch
from peers.training import train_plain
from records import print_table

from infomlp.pipeline.runtime import machine
from infomlp.storage import FeatureStore

from .diffusion import OTHERS, SHAPED, OurHop, adjacency_of
from .reading import wide_store
from .streaming import BOTH_SETS
from .timing import figure, in_turn, ratio, seconds
from .training import TIGHT, last_epoch, ours


def _milliseconds(function, calls=10):
    def run():
        for _ in range(calls):
            function()
        torch.cuda.synchronize()

    torch.cuda.synchronize()
    return 1000 * seconds(run) / calls


def _hops(repeats, names):
    from infomlp.pipeline.diffusion.gpu import GpuEngine

    rows = []
    for name in names or (*SHAPED, *OTHERS):
        store = FeatureStore(graphs.store(name, k=2, max_k=2, neighbours=False))
        x, adjacency = store.read("x", store.rows()), adjacency_of(store)
        hop = OurHop(store, x, GpuEngine)
        (engine,) = hop.engines
        depths, panels = engine.run(partial(hop.fill, 0), [0.1] * 1000), -(-x.shape[1] // engine.width)
        parts = (
            torch.tensor(array, device="cuda")
            for array in (adjacency.indptr, adjacency.indices, adjacency.data.astype(np.float32))
        )
        matrix, values = torch.sparse_csr_tensor(*parts, adjacency.shape), torch.tensor(x, device="cuda")
        contenders = {
            "ours": partial(_milliseconds, partial(next, depths)),
            "peer": partial(_milliseconds, partial(torch.mm, matrix, values)),
        }
        in_turn(contenders, 1)
        own, peer = in_turn(contenders, repeats).values()
        rows.append([name, figure(panels * own), figure(peer), ratio(peer, panels * own)])
    print_table(["One hop on the device, ms", "ours", "torch.sparse", "ratio"], rows)


def _training(repeats):
    path = wide_store()
    store = FeatureStore(path)
    settings, _ = ours(path, 1, device="cuda", **BOTH_SETS)

    def epoch(**options):
        return last_epoch(ours(path, 3, device="cuda", **BOTH_SETS, **options)[1])

    contenders = {
        "ours": epoch,
        "eager, rows on the device (like for like)": lambda: last_epoch(train_plain(store, settings, 3, True, "cuda")),
        "eager, DataLoader": lambda: last_epoch(train_plain(store, settings, 3, True, "cuda", loader=True)),
        "ours, streamed": partial(epoch, memory=TIGHT),
    }
    times = in_turn(contenders, repeats)
    print_table(
        ["Reddit-shaped training", "rows/s", "ours against it", "ours, streamed, against it"],
        [
            [key, f"{len(store) / np.median(t):,.0f}", ratio(t, times["ours"]), ratio(t, times["ours, streamed"])]
            for key, t in times.items()
        ],
    )


def gpu(repeats, names):
    if not torch.cuda.is_available():
        return print("No GPU.\n")
    print(f"{torch.cuda.get_device_name()}, {machine.cores()} cores, torch {torch.__version__}\n")
    _hops(repeats, names)
    _training(repeats)
