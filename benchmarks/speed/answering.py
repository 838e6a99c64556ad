"""One new node with 10 edges: in this process against PyG's GraphSAGE, and over HTTP."""

import asyncio
import json
import os
import time
from functools import partial

import graphs
import numpy as np
import psutil
import uvloop
from records import print_table
from servers import running_server
from threadpoolctl import threadpool_limits

from infomlp.pipeline import load_model, train
from infomlp.pipeline.serving.predictor import Predictor
from infomlp.storage import FeatureStore

from .timing import figure, in_turn, ratio, seconds

SHAPE = graphs.GENERATED["reddit"]
EDGES = 10
CALLS = 50  # of each contender in a round, each time with other nodes
FAN_OUT = 25  # the GraphSAGE paper's, beside 10 for the other hop
SECONDS = 10  # of each load
TIMER_SECONDS = 0.001  # the shortest sleep of the loop, by which a request may go out late
RATE = 1000
CONNECTIONS = 32


def _files():
    """One epoch is enough: the time depends on the networks' shapes, which are the default ones."""
    store = graphs.store("reddit", neighbours=True, k=2, max_k=2)
    model = store.with_suffix(".model")
    if not model.exists():
        train(store, model, method="hybrid", epochs=1)
    return model, store


def _requests(count, rng):
    return [
        {
            "nodes": [{"id": SHAPE.nodes, "features": rng.standard_normal(SHAPE.features).tolist()}],
            "edges": [[SHAPE.nodes, other] for other in rng.choice(SHAPE.nodes, EDGES, replace=False).tolist()],
        }
        for _ in range(count)
    ]


def _peer():
    import scipy.sparse as sp
    from peers.one_node import OneNode

    folder = graphs.generated("reddit")
    features = np.load(next(folder.rglob("reddit_data.npz")))["feature"].astype(np.float32)
    return OneNode(features, sp.load_npz(next(folder.rglob("reddit_graph.npz"))).tocsr(), SHAPE.classes)


def one_node(repeats, names):
    import torch

    file, path = _files()
    model, store, peer, rng = load_model(file), FeatureStore(path), _peer(), np.random.default_rng(0)
    calls = {
        "`Predictor.predict`": Predictor(file, path).predict,
        "`Model.predict`": lambda request: model.predict(request["nodes"], edges=request["edges"], store=store),
    }
    forms = {"PyG's model": peer.whole_model, "PyG's layers": peer.by_layer, "plain torch": peer.by_hand}
    for fan_out, words in ((None, "every neighbour"), (FAN_OUT, f"fan-out {FAN_OUT}")):
        for form, call in forms.items():
            calls[f"{form}, {words}"] = partial(call, fan_out=fan_out)

    def median_call(call):
        return 1000 * np.median([seconds(call, request) for request in _requests(CALLS, rng)])

    torch.set_num_threads(1)
    with torch.inference_mode(), threadpool_limits(1):
        (sample,) = _requests(1, rng)
        assert all(torch.allclose(call(sample, None), peer.by_hand(sample, None), atol=1e-4) for call in forms.values())
        contenders = {name: partial(median_call, call) for name, call in calls.items()}
        in_turn(contenders, 2)  # a `Model` holds the store's rows from its hundredth call
        rounds = in_turn(contenders, 3 * repeats)
    ours = next(iter(rounds.values()))
    rows = [[name, figure(own), f"{own.min():.2f}-{own.max():.2f}", ratio(own, ours)] for name, own in rounds.items()]
    print_table(["One node, one thread", "ms", "range", "over ours"], rows)


async def _load(port, bodies, connections, rate):
    """Each request's seconds. With a `rate` they count from when it was due, so a server that lags cannot hide it."""
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    messages = [head % len(body) + body for body in bodies]
    started = time.perf_counter() + 0.1
    turns = iter(range(10**9))
    latencies = []

    async def send_in_turn():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for turn in turns:
            due = max(started, started + turn / rate if rate else time.perf_counter())
            if due >= started + SECONDS:
                break
            while (early := due - time.perf_counter()) > 0:
                await asyncio.sleep(max(early, TIMER_SECONDS))
            writer.write(messages[turn % len(messages)])
            answer = await reader.readuntil(b"]}")
            assert answer.startswith(b"HTTP/1.1 200"), answer
            latencies.append(time.perf_counter() - due)
        writer.close()

    await asyncio.gather(*(send_in_turn() for _ in range(connections)))
    return np.array(latencies), time.perf_counter() - started


def http(repeats, names):
    """The server has one core, and the client the others."""
    model, store = _files()
    bodies = [json.dumps(request).encode() for request in _requests(5000, np.random.default_rng(0))]
    loads = {
        "one caller, each request after the last answer": (1, None),
        f"{RATE:,} a second, evenly spaced": (CONNECTIONS, RATE),
        f"{CONNECTIONS} callers, as fast as it goes": (CONNECTIONS, None),
    }

    def measure(port, connections, rate):
        latencies, elapsed = uvloop.run(_load(port, bodies, connections, rate))
        return len(latencies) / elapsed, *(1000 * np.percentile(latencies, [50, 99]))

    own_core, *other_cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [own_core])
    with running_server(model, "--store", store) as (process, port):
        os.sched_setaffinity(0, other_cores or [own_core])
        rounds = in_turn({name: partial(measure, port, *load) for name, load in loads.items()}, repeats)
        print(f"The server holds {psutil.Process(process.pid).memory_info().rss / 2**20:.0f} MiB.")
    os.sched_setaffinity(0, [own_core, *other_cores])
    rows = [
        [name, f"{np.median(own[:, 0]):,.0f}", figure(own[:, 1]), figure(own[:, 2]), f"{own[:, 2].max():.3g}"]
        for name, own in rounds.items()
    ]
    print_table(["Load", "requests a second", "median, ms", "99th percentile, ms", "in the worst round"], rows)
