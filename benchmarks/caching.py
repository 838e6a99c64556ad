"""Fingerprints of source code. What a benchmark keeps between runs is keyed on one, so new code is measured anew."""

import importlib.util
from pathlib import Path

from infomlp.storage.checksums import checksum, fingerprint

BENCHMARKS = Path(__file__).parent
PACKAGES = ("infomlp.jobs", "infomlp.pipeline", "infomlp.storage")


def _checksums(folder, pattern):
    return {str(file.relative_to(folder)): checksum(file.read_bytes()) for file in folder.rglob(pattern)}


def package_fingerprint():
    """Of the infomlp that Python imports, which need not be this checkout's. A version number would miss edits."""
    folders = [Path(importlib.util.find_spec(name).origin).parent for name in PACKAGES]
    return fingerprint([_checksums(folder, "*.py") for folder in folders])


def results_fingerprint():
    """A score also depends on the benchmark scripts and their peers."""
    return fingerprint(package_fingerprint(), _checksums(BENCHMARKS, "*.py"))


def files_fingerprint(*names):
    """Of a few benchmark files, for a result that depends on no other code."""
    return fingerprint([checksum((BENCHMARKS / name).read_bytes()) for name in names])
