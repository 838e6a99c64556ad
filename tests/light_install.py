"""Tries the light install as a user would. Run it with that install's Python; .ci/run does."""

import csv
import json
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path

from servers import running_server

FROZEN = Path(__file__).resolve().parent / "storage"
MOST_BYTES = 500e6


def infomlp(*words):
    return subprocess.run([Path(sys.executable).with_name("infomlp"), *map(str, words)], capture_output=True, text=True)


def rows(file):
    with open(file, encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def check(folder, nodes, out, edges=None):
    """The command and the server both give a frozen model's frozen answers."""
    expected = [row["prediction"] for row in rows(folder / "predictions.csv")]
    request = {"nodes": rows(folder / nodes)}
    with_edges = []
    if edges:
        request["edges"] = [list(row.values()) for row in rows(folder / edges)]
        with_edges = ["--edges", folder / edges, "--store", folder / "store"]
    done = infomlp("predict", folder / "model", folder / nodes, *with_edges, "--out", out, "--overwrite")
    assert done.returncode == 0, done.stderr
    assert [row["prediction"] for row in rows(out)] == expected

    with running_server(folder / "model", "--store", folder / "store") as (_, port):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("POST", "/predict", json.dumps(request))
        assert [one["prediction"] for one in json.load(connection.getresponse())["predictions"]] == expected
        for path in ("/docs", "/openapi.json", "/metrics"):
            connection.request("GET", path)
            response = connection.getresponse()
            assert (response.status, len(response.read()) > 1000) == (200, True)


def main():
    assert [name for name in ("torch", "ray", "numba", "llvmlite") if find_spec(name)] == []
    size = sum(file.stat().st_size for file in Path(sys.prefix).rglob("*") if file.is_file() and not file.is_symlink())
    assert size < MOST_BYTES, size
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out.csv"
        check(FROZEN / "version_2_hybrid", "new.csv", out, edges="new_edges.csv")
        check(FROZEN / "version_1_tables", "nodes.csv", out)
        refused = infomlp("train", FROZEN / "version_2/store", "--out", Path(folder) / "model")
    assert (refused.returncode, refused.stderr.count("\n"), "`pip install .`" in refused.stderr) == (1, 1, True), (
        refused
    )
    print(f"The light install takes {size / 1e6:.0f} MB, and serves and predicts.")


if __name__ == "__main__":
    main()
