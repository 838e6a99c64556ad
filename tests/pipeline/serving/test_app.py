"""The server around the answers: access, limits, metrics, and new files taken up while it runs."""

import json
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import ROOT
from loopback import s3_bucket
from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from infomlp.pipeline import add, load_model, serve
from infomlp.pipeline.serving.app import App
from infomlp.pipeline.serving.predictor import Predictor
from infomlp.pipeline.serving.request import MOST_BYTES
from infomlp.storage import InputError
from infomlp.storage.location import Location

FROZEN = ROOT / "tests/storage/version_2_hybrid"
TOKEN = "a-secret-of-some-length"
REQUEST = {"nodes": [{"id": "new", "age": 32, "score": -2.6, "city": "Oslo"}], "edges": [["new", "u60", 2]]}
STORED = {"nodes": [{"id": "u60"}]}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("infomlp.pipeline.serving.reloading.CHECK_SECONDS", 3600)  # the tests say when to look
    return shutil.copytree(FROZEN, tmp_path / "copy")


def client_of(app, address="127.0.0.1"):
    return TestClient(app, "http://localhost:8000", client=(address, 1))


@pytest.fixture
def client(folder):
    with client_of(App(folder / "model", folder / "store")) as opened:
        yield opened


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def answer(client, request=REQUEST):
    return client.post("/predict", json=request).raise_for_status().json()["predictions"][0]


def save_biased(file, name):
    """The frozen model, turned so that it always says `name`."""
    model = load_model(FROZEN / "model")
    model.description["edges"]["shifts"] = [50.0 * (own == name) for own in model.classes]
    model.save(Location.of(file))


def test_bad_bodies_are_refused_and_counted(client):
    bodies = {
        b'{"nodes": [': 400,
        b"\xff\xfe": 400,
        b"[" * 100_000: 400,
        b'{"nodes": [{"id": "\\ud800"}]}': 400,
        b"[]": 422,
        b" " * (MOST_BYTES + 1): 413,
    }
    for body, status in bodies.items():
        response = client.post("/predict", content=body)
        assert (response.status_code, response.json()["field"]) == (status, "body")
    assert client.post("/predict", content=iter([b" " * MOST_BYTES, b" "])).status_code == 413
    assert [client.get(path).status_code for path in ("/predict", "/model")] == [405, 404]
    gap = b'\xef\xbb\xbf{"nodes": [{"id": 1, "age": NaN, "score": 1, "city": null}]}'
    assert "median" in client.post("/predict", content=gap).json()["notes"][0]
    counts = metrics(client)
    assert [counts["infomlp_requests_total", status] for status in ("200", "400", "413", "422")] == [1, 4, 2, 1]
    assert [counts[name,] for name in ("infomlp_nodes_total", "infomlp_request_seconds_count")] == [1, 8]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}, 200),
        ({"Host": "127.0.0.1"}, 200),
        ({"Host": "rebound.example:8000"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_with_no_token_a_web_page_cannot_reach_it(client, headers, status):
    assert client.post("/predict", json=REQUEST, headers=headers).status_code == status
    assert client.get("/openapi.json", headers=headers).status_code == status


def test_other_machines_need_the_token(folder, monkeypatch):
    with client_of(App(folder / "model"), "192.0.2.1") as client:
        assert client.post("/predict", json=STORED).status_code == 403
    with pytest.raises(InputError, match="needs a token"):
        serve(folder / "model", host="0.0.0.0")
    with pytest.raises(InputError, match="at least 16"):
        App(folder / "model", token="")

    monkeypatch.setenv("INFOMLP_TOKEN", TOKEN)
    with client_of(pickle.loads(pickle.dumps(App(folder / "model", folder / "store"))), "192.0.2.1") as client:
        for given, status in [("", 401), (f"Bearer {TOKEN}x", 401), (TOKEN, 401), (f"bearer {TOKEN}", 200)]:
            headers = {"Authorization": given, "Host": "models.example"}
            assert client.post("/predict", json=REQUEST, headers=headers).status_code == status
            assert {client.get(path, headers=headers).status_code for path in ("/metrics", "/openapi.json")} == {status}
        assert client.get("/health").json() == {"status": "ok"}
        page = client.get("/").text
        assert "openapi.json" in page
        assert "//" not in page.replace("// The", "")  # it names no other host


def test_it_can_be_mounted_in_another_app(folder):
    app = App(folder / "model", folder / "store")
    client = client_of(Starlette(routes=[Mount("/colours", app)]))
    assert client.post("/colours/predict", json=REQUEST).status_code == 200
    assert client.get("/colours/openapi.json").json()["servers"] == [{"url": "/colours"}]
    app.close()


def test_a_large_request_holds_up_neither_health_nor_small_ones(client, monkeypatch):
    started, released = threading.Event(), threading.Event()
    original = Predictor.answer

    def slowly(self, request):
        if len(request.nodes) > 1:
            started.set()
            assert released.wait(10)
        return original(self, request)

    monkeypatch.setattr(Predictor, "answer", slowly)
    monkeypatch.setattr("infomlp.pipeline.serving.app.MOST_WAITING_BYTES", 100)
    large = {"nodes": STORED["nodes"] * 100}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(answer, client, large)
        assert started.wait(10)
        assert client.get("/health").json()["status"] == "ok"
        assert client.post("/predict", json=large).status_code == 429
        small = answer(client, STORED)
        released.set()
        assert waiting.result() == pytest.approx(small)


def test_new_files_are_taken_up_and_bad_ones_are_not(folder, client, caplog):
    reloader = client.app.open()
    first = answer(client)
    old_store = weakref.ref(reloader.served.predictor.store)
    for bad in ((FROZEN / "model").read_bytes()[:-50], (FROZEN.parent / "version_2/model").read_bytes(), None):
        (folder / "model").write_bytes(bad) if bad else (folder / "model").unlink()
        reloader.check()
        health = client.get("/health").json()
        assert health["status"] == "stale"
        assert health["problem"] in caplog.records[-1].message
        assert answer(client) == first

    add(folder / "store", "aug", k=1, name="again")
    reloader.check()
    assert [metrics(client)[name,] for name in ("infomlp_stale", "infomlp_store_version")] == [1, 2]
    assert old_store() is None  # at once, so that its files can go

    save_biased(folder / "model", "green")
    reloader.check()
    assert [first["prediction"] != "green", answer(client)["prediction"]] == [True, "green"]
    assert client.get("/health").json()["status"] == "ok"
    assert client.get("/health").json()["model"] != health["model"]


def test_a_commit_is_seen_though_the_manifest_keeps_its_size_and_time(folder, monkeypatch):
    monkeypatch.setattr(Location, "state", lambda self: (1, 1))  # as on S3, within one second
    with client_of(App(folder / "model", folder / "store")) as client:
        add(folder / "store", "aug", k=1, name="again")
        client.app.open().check()
        assert client.get("/health").json()["store_version"] == 2


def test_a_store_and_its_model_may_change_one_after_the_other(folder):
    other = FROZEN.parent / "version_2"
    link = folder / "current"
    link.symlink_to(folder / "store")
    with client_of(App(folder / "model", link)) as client:
        first = answer(client, STORED)
        link.unlink()
        link.symlink_to(shutil.copytree(other / "store", folder / "other"))
        client.app.open().check()
        assert "no neighbour sets" in client.get("/health").json()["problem"]
        assert answer(client, STORED) == first
        shutil.copy(other / "model", folder / "model")
        client.app.open().check()
        assert answer(client, {"nodes": [{"id": "n1"}]})["prediction"] == "common"
        assert "joined" in client.get("/openapi.json").text


def test_a_damaged_store_is_a_fault_of_the_server_and_names_no_path(folder, client):
    for shard in (folder / "store/x").iterdir():
        os.truncate(shard, 10)
    response = client.post("/predict", json=STORED)
    assert response.status_code == 503
    assert str(folder) not in response.text


def test_ray_serve_mounts_it_as_the_docs_say(folder, client):
    (documented,) = re.findall(
        r"^```py\n(from ray import serve\n.*?)^```", (ROOT / "docs/serving.md").read_text(), re.M | re.S
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = f"""
import ray, requests
ray.init(address="local", num_cpus=2, include_dashboard=False)
{documented.replace("8000", str(port))}
for token in ("wrong", "{TOKEN}"):
    headers = {{"Authorization": f"Bearer {{token}}"}}
    print(requests.post("http://127.0.0.1:{port}/companies/predict", json={REQUEST}, headers=headers).text)
"""
    environment = {**os.environ, "INFOMLP_TOKEN": TOKEN}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=folder, env=environment, text=True, timeout=300
    )
    refused, answered = (json.loads(line) for line in printed.splitlines() if line.startswith("{"))
    assert refused["field"] == "Authorization"
    assert answered["predictions"] == [pytest.approx(answer(client))]


def test_files_on_s3(folder, client, monkeypatch):
    with s3_bucket(monkeypatch) as bucket:
        for file in Location.of(folder).files():
            file.copy(Location.of(bucket) / file.relative_to(Location.of(folder)))
        with client_of(App(f"{bucket}/model", f"{bucket}/store")) as remote:
            assert [answer(remote), answer(remote, STORED)] == [answer(client), answer(client, STORED)]
            save_biased(f"{bucket}/model", "green")
            remote.app.open().check()
            assert answer(remote)["prediction"] == "green"
