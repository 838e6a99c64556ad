"""A hop against `torch.sparse`, and training against eager PyTorch, on a GPU."""

from functools import partial

import graphs
import numpy as np
import torch
from peers.training import train_plain
from records import print_table

from infomlp.storage import FeatureStore

from .diffusion import SHAPED, OurHop, adjacency_of
from .timing import figure, in_turn, ratio, seconds
from .training import last_epoch, ours


def _milliseconds(function, calls=10):
    def run():
        for _ in range(calls):
            function()
        torch.cuda.synchronize()

    torch.cuda.synchronize()
    return 1000 * seconds(run) / calls


def gpu(repeats, names):
    if not torch.cuda.is_available():
        return print("No GPU.\n")
    from infomlp.pipeline.diffusion.gpu import GpuEngine

    rows = []
    for name in names or SHAPED:
        store = FeatureStore(graphs.store(name, k=2, max_k=2))
        x, adjacency = store.read("x", store.rows()), adjacency_of(store)
        hop = OurHop(store, x, GpuEngine)
        depths, panels = hop.engine.run(partial(hop.fill, 0), [0.1] * 1000), -(-x.shape[1] // hop.engine.width)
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
    print(torch.cuda.get_device_name())
    print_table(["One hop on the device, ms", "ours", "torch.sparse", "ratio"], rows)

    path = graphs.store("reddit", k=2, max_k=2)
    store, (settings, _) = FeatureStore(path), ours(path, 1, device="cuda")
    contenders = {
        "ours": lambda: last_epoch(ours(path, 3, device="cuda")[1]),
        "eager, rows on the device (like for like)": lambda: last_epoch(train_plain(store, settings, 3, True, "cuda")),
        "eager, DataLoader": lambda: last_epoch(train_plain(store, settings, 3, True, "cuda", loader=True)),
        "ours, streamed": lambda: last_epoch(ours(path, 3, device="cuda", memory="1GiB")[1]),
    }
    times = in_turn(contenders, repeats)
    print_table(
        ["Reddit-shaped training", "rows/s", "ours against it"],
        [[key, f"{len(store) / np.median(t):,.0f}", ratio(t, times["ours"])] for key, t in times.items()],
    )
