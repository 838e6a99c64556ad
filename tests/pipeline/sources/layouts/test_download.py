import http.server
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from infomlp.pipeline import preprocess
from infomlp.storage import InputError


class CutShort(bytes):
    """An answer that ends before the length that the server promised."""


@pytest.fixture
def mirror(source, tmp_path, monkeypatch):
    """A server on loopback that gives each queued answer once, and a good zip."""
    answers = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.pop(0)
            self.send_response(200)
            if isinstance(answer, CutShort):
                self.send_header("Content-Length", str(len(answer) + 1))
            self.end_headers()
            self.wfile.write(answer)

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
    monkeypatch.setenv("INFOMLP_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("INFOMLP_DATA", str(tmp_path / "cache"))
    yield answers, Path(shutil.make_archive(tmp_path / "good", "zip", source)).read_bytes()
    server.shutdown()


def test_a_web_page_and_a_truncated_zip_are_never_cached(mirror, tmp_path):
    answers, good = mirror
    answers += [b"<!DOCTYPE html><p>Quota exceeded", good[:1000], good]
    for reason in ("web page", "not a whole zip"):
        with pytest.raises(InputError, match=reason):
            preprocess("flickr", tmp_path / "s")
        assert not list((tmp_path / "cache").rglob("*zip*"))
    assert preprocess("flickr", tmp_path / "s")["nodes"] == 600


def test_two_jobs_share_one_download(mirror, tmp_path):
    answers, good = mirror
    answers += [good, b"unused"]
    with ThreadPoolExecutor(2) as pool:
        assert [s["nodes"] for s in pool.map(lambda name: preprocess("yelp", tmp_path / name), "ab")] == [600, 600]
    assert answers == [b"unused"]
    assert (tmp_path / "cache/yelp/yelp.zip").read_bytes() == good


def test_a_pinned_checksum_is_enforced(mirror, tmp_path):
    mirror[0].append(mirror[1])
    with pytest.raises(InputError, match="checksum differs"):
        preprocess("reddit", tmp_path / "s")


def test_a_file_of_any_kind_that_is_cut_short_is_never_cached(mirror, tmp_path):
    mirror[0].append(CutShort(b"a pickle"))
    with pytest.raises(InputError, match=r"Cannot download .*ind\.cora\.graph"):
        preprocess("cora", tmp_path / "s")
    assert not list((tmp_path / "cache").rglob("*ind.cora*"))
