"""Keeps Ray, ogb and S3 clients on this machine. Left alone, each contacts other hosts."""

import atexit
import os
import secrets
import shutil
import sys
import tempfile
from pathlib import Path


def apply():
    """Call this before importing any of them."""
    os.environ.setdefault("INFOMLP_DATA", str(Path.home() / ".cache" / "infomlp"))
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    home, owner = tempfile.mkdtemp(prefix="h"), os.getpid()  # short: Ray's socket paths are built on it
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(home, ignore_errors=True))
    # Without this file, every Ray head asks the cloud metadata addresses.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=home,
        RAY_TMPDIR=home,
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="disabled",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
        RAY_GRAFANA_HOST="DISABLED",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        AWS_EC2_METADATA_DISABLED="true",
        DGLBACKEND="pytorch",
        no_proxy=",".join(filter(None, ["127.0.0.1,localhost", os.environ.get("no_proxy")])),
    )
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        os.environ.pop(name, None)
    sys.modules["outdated"] = None  # importing ogb would ask PyPI for versions
