"""Many requests to a real server, a tenth of them bad, while its store is updated and its model replaced.

    python tests/soak.py 100000

Every answer is checked against what `predict` writes, from files, for a model and store that may be served just then.
"""

import json
import random
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from helpers import QUICK
from servers import running_server

from infomlp.pipeline import predict, preprocess, train, update
from infomlp.pipeline.serving.request import MOST_BYTES, MOST_NODES
from infomlp.pipeline.sources.generator import Shape, generate

CALLERS = 4
NEW_NODES = 200
STAGES = 3  # as it starts; after the update; and with the new model too
TOLERANCE = 1e-4
READINGS = 20  # of the server's memory
MOST_GROWTH = 2 << 20  # while the files stay as they are
MOST_KEPT = 16 << 20  # over the whole run: the allocators keep some of what a switch frees


def tables(count):
    """Three tables of nodes: those of the store, those of the update, and those of the requests. And all the edges."""
    shape = Shape(
        layout="graphsaint", nodes=count, edges=8 * count, features=6, classes=4, communities=8, split=(0.5, 0.25)
    )
    graph = generate(shape, 0)
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame(graph.features.astype(float)).add_prefix("f")
    nodes["id"] = [f"n{row}" for row in range(count)]
    nodes["city"] = rng.choice(["Oslo", "Lima", "Pune"], count)
    nodes["about"] = [" ".join(words) for words in rng.choice(["red", "green", "tea", "wine", "rice"], (count, 3))]
    nodes["label"] = [f"c{label}" for label in graph.labels]
    edges = pd.DataFrame({"src": nodes["id"].values[graph.pairs[0]], "dst": nodes["id"].values[graph.pairs[1]]})
    old = count * 3 // 4
    asked = nodes.sample(NEW_NODES, random_state=0).drop(columns="label").assign(id=[f"q{n}" for n in range(NEW_NODES)])
    return nodes[:old], nodes[old:], asked, edges


class Scenario:
    def __init__(self, folder, count):
        self.folder, self.store, self.model = folder, folder / "store", folder / "model"
        self.stored, added, self.asked, edges = tables(count)
        is_old = edges.isin(self.stored["id"].tolist()).all(axis=1)
        self.change = {"nodes": added, "edges": edges[~is_old]}
        rng = random.Random(0)
        stored_ids = self.stored["id"].tolist()
        self.edges = {own: [[own, other] for other in rng.sample(stored_ids, 10)] for own in self.asked["id"]}
        self.records = self.asked.to_dict("records")
        self.stored_ids = stored_ids[:NEW_NODES]

        preprocess(
            out=self.store, nodes=self.stored, edges=edges[is_old], categorical="city", text="about", k=1, max_k=1
        )
        train(self.store, self.model, **{**QUICK, "epochs": 1})
        later = shutil.copytree(self.store, folder / "later")
        update(later, **self.change)
        train(later, folder / "new-model", **{**QUICK, "epochs": 1}, seed=1)
        pairs = [(self.model, self.store), (self.model, later), (folder / "new-model", later)]
        self.expected = [self._written(*pair) for pair in pairs]
        for before, after in zip(self.expected, self.expected[1:]):  # or a stale answer would pass
            assert np.mean([abs(before[own][1] - after[own][1]) > TOLERANCE for own in self.edges]) > 0.5

    def _written(self, model, store):
        self.asked.to_csv(self.folder / "asked.csv", index=False)
        edges = pd.DataFrame([edge for own in self.edges.values() for edge in own], columns=["src", "dst"])
        edges.to_csv(self.folder / "edges.csv", index=False)
        found = {}
        for given, options in [("asked.csv", {"edges": self.folder / "edges.csv", "store": store}), (store, {})]:
            predict(model, self.folder / given, self.folder / "out.parquet", overwrite=True, **options)
            for row in pd.read_parquet(self.folder / "out.parquet").itertuples():
                found[row.node_id] = row.prediction, row.confidence
        return found

    def good_request(self, rng):
        nodes = rng.sample(self.records, rng.choices([1, 3, 40], [95, 4, 1])[0])
        edges = [edge for node in nodes for edge in self.edges[node["id"]]]
        if rng.random() < 0.1:
            return {"nodes": [{"id": rng.choice(self.stored_ids)}, *nodes[1:]], "edges": edges[10:]}
        return {"nodes": nodes, "edges": edges}

    def bad_body(self, rng):
        """With the status and the field that it must get. Keys and ids are new each time, so that no cache can hide."""
        node = rng.choice(self.records)
        edges = self.edges[node["id"]]
        junk = f"junk-{rng.random()}"
        if rng.random() < 0.03:
            return b" " * (MOST_BYTES + 1), 413, "body"
        request, status, field = rng.choice(
            [
                ({"nodes": [{}] * (MOST_NODES + 1)}, 413, "nodes"),
                ({"nodes": [node | {"f1": junk, junk: 0}], "edges": edges}, 422, "nodes[0].f1"),
                ({"nodes": [node | {"f2": float("inf")}]}, 422, "nodes[0].f2"),
                ({"nodes": [*self.records[:20], node | {"city": {junk: 1}}]}, 422, "nodes[20].city"),
                ({"nodes": [{"id": junk, junk: 1}]}, 422, "nodes[0].f0"),
                ({"nodes": [{"id": junk}]}, 422, "nodes[0].id"),
                ({"nodes": [node], "edges": [*edges, [node["id"], junk]]}, 422, "edges[10][1]"),
                ({"nodes": [node], junk: 1}, 422, junk),
                ({"nodes": [node]}, 400, "body"),
                ({"nodes": [node]}, 400, "body"),
            ]
        )
        body = json.dumps(request).encode()
        if status == 400:
            body = rng.choice([body[: rng.randrange(len(body))], b"\xff" + rng.randbytes(200), b"[" * 5000])
        return body, status, field

    def stage_of(self, request, predictions, stages):
        """The first of `stages` at which all of these are right, or None."""
        if [one["node_id"] for one in predictions] != [node["id"] for node in request["nodes"]]:
            return None

        def is_right(one, stage):
            name, confidence = self.expected[stage][one["node_id"]]
            return one["prediction"] == name and abs(one["confidence"] - confidence) <= TOLERANCE

        return next((stage for stage in stages if all(is_right(one, stage) for one in predictions)), None)


class Soak:
    def __init__(self, scenario, port, server, requests):
        self.scenario, self.port, self.server, self.requests = scenario, port, psutil.Process(server.pid), requests
        self.lock = threading.Lock()
        self.outcomes = Counter()
        self.begun = 0  # the last stage whose files may be in place
        self.reached = 0  # the last that an answer has shown, before which no later answer may be
        self.memory = []
        self.has_failed = False

    def _outcome(self, connection, rng):
        if rng.random() < 0.1:
            body, status, field = self.scenario.bad_body(rng)
            connection.request("POST", "/predict", body)
            response = connection.getresponse()
            answer = json.load(response)
            assert (response.status, answer.get("field")) == (status, field), (body[:300], answer)
            return f"refused with {status}"
        request = self.scenario.good_request(rng)
        earliest = self.reached
        connection.request("POST", "/predict", json.dumps(request))
        response = connection.getresponse()
        answer = json.load(response)
        assert response.status == 200, (request, answer)
        stage = self.scenario.stage_of(request, answer["predictions"], range(earliest, self.begun + 1))
        assert stage is not None, (request, answer)
        with self.lock:
            self.reached = max(self.reached, stage)
        return f"right at stage {stage}"

    def call(self, seed):
        """It goes on past its share until the last stage has answered, however slow the machine."""
        connection, rng = HTTPConnection("127.0.0.1", self.port, timeout=60), random.Random(seed)
        while not self.has_failed and (self.outcomes.total() < self.requests or self.reached < STAGES - 1):
            outcome = self._outcome(connection, rng)
            with self.lock:
                self.outcomes[outcome] += 1
                if self.outcomes.total() % (self.requests // READINGS) == 0:
                    self.memory.append(self.server.memory_info().rss)

    def _wait_for(self, stage, share):
        deadline = time.monotonic() + 60 + self.requests / 100
        while not self.has_failed and (self.reached < stage or self.outcomes.total() < share * self.requests):
            assert time.monotonic() < deadline, f"stage {stage} was never served"
            time.sleep(0.01)

    def change_files(self):
        scenario = self.scenario
        self._wait_for(0, 0.3)
        self.begun = 1
        update(scenario.store, **scenario.change)
        self._wait_for(1, 0.6)
        content = (scenario.folder / "new-model").read_bytes()
        scenario.model.write_bytes(content[:1000])  # as a slow `cp` does, in place
        time.sleep(1.2)
        self.begun = 2
        scenario.model.write_bytes(content)
        self._wait_for(2, 0)

    def run(self):
        def guarded(function, *arguments):
            try:
                function(*arguments)
            except BaseException:
                self.has_failed = True
                raise

        with ThreadPoolExecutor(CALLERS + 1) as pool:
            tasks = [pool.submit(guarded, self.call, seed) for seed in range(CALLERS)]
            for task in [*tasks, pool.submit(guarded, self.change_files)]:
                task.result()
        return self


def soak(folder, requests, nodes):
    scenario = Scenario(folder, nodes)
    with running_server(scenario.model, "--store", scenario.store) as (server, port):
        return Soak(scenario, port, server, requests).run()


def main(requests):
    with tempfile.TemporaryDirectory() as folder:
        done = soak(Path(folder), requests, nodes=8000)
    print(dict(sorted(done.outcomes.items())))
    print("MiB:", *(f"{size / 2**20:.0f}" for size in done.memory))
    # A reading may catch a large body, so each is the lesser of two.
    first, settled, last = (min(done.memory[place : place + 2]) for place in (1, READINGS - 6, READINGS - 2))
    print(
        f"Growth: {(last - first) / 2**20:+.1f} MiB in all, and {(last - settled) / 2**20:+.1f} after the last switch"
    )
    assert last - settled < MOST_GROWTH
    assert last - first < MOST_KEPT


if __name__ == "__main__":
    main(int(sys.argv[1]))
