"""Starting `infomlp serve` as a user does."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def running_server(*words, python=sys.executable):
    """Yields the process and its port, which is any free one on loopback. It must log no traceback."""
    with tempfile.NamedTemporaryFile() as log:
        command = [python, "-m", "infomlp.jobs.cli", "serve", *map(str, words), "--port", "0"]
        with subprocess.Popen(command, stderr=log) as process:
            try:
                while not (address := re.search(r"http://127.0.0.1:(\d+)", Path(log.name).read_text())):
                    assert process.poll() is None, Path(log.name).read_text()
                    time.sleep(0.05)
                yield process, int(address[1])
            finally:
                process.terminate()
        assert "Traceback" not in Path(log.name).read_text(), Path(log.name).read_text()
