"""Servers on loopback for tests: a free port, one for files, which can misbehave, and one that is like S3."""

import contextlib
import gzip
import hashlib
import http.server
import logging
import re
import socket
import threading


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class FileServer(http.server.ThreadingHTTPServer):
    """Serves `content` at every path. Each of `faults` spoils one answer, in turn.

    A fault is a number of bytes after which the connection is cut, an `HTTPStatus`, or a function to call first.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.content = b""
        self.faults = []
        self.sent = []  # the range of each body
        self.honours = {"Range", "If-Range"}
        self.gives = {"ETag", "Content-Length"}
        self.longest_range = 1 << 40


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *words):
        pass

    def do_GET(self):
        server = self.server
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, http.HTTPStatus):
            return self.send_error(fault)
        if callable(fault):
            fault = fault()
        content = gzip.compress(server.content, 1, mtime=0) if "Content-Encoding" in server.gives else server.content
        etag = f'"{hashlib.md5(content).hexdigest()}"'
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", "")) if "Range" in server.honours else None
        if "If-Range" in server.honours and self.headers.get("If-Range", etag) != etag:
            asked = None
        start = int(asked[1]) if asked else 0
        if asked and start >= len(content):
            return self.send_error(416)
        stop = min(len(content), start + server.longest_range) if asked else len(content)
        self.send_response(206 if asked else 200)
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{len(content)}")
        for name, value in {"ETag": etag, "Content-Length": stop - start, "Content-Encoding": "gzip"}.items():
            if name in server.gives:
                self.send_header(name, value)
        self.end_headers()
        body = content[start:stop][:fault]
        server.sent.append((start, start + len(body)))
        with contextlib.suppress(ConnectionError):  # a client may hang up on an answer that it cannot use
            self.wfile.write(body)


@contextlib.contextmanager
def file_server():
    with FileServer() as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def s3_bucket(monkeypatch):
    """Yields the address of an empty bucket."""
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # or it logs every request
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = "http://{}:{}".format(*server.get_host_and_port())
        access = {"ENDPOINT_URL": endpoint, "REGION": "us-east-1", "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}
        for name, value in access.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        name = f"bucket-{server.get_host_and_port()[1]}"
        boto3.Session().client("s3", endpoint_url=endpoint, region_name="us-east-1").create_bucket(Bucket=name)
        yield f"s3://{name}"
    finally:
        server.stop()
