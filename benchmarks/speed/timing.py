"""Timing contenders in turn, and reporting ratios with their spread."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

PEERS = Path(__file__).parent.parent / "peers"
INFOMLP = (sys.executable, "-m", "infomlp.jobs.cli")


def seconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def _usage(process, folder):
    """Peak resident memory so far. With a folder to watch: the summed PSS, which is slow to read, and the disk."""
    try:
        if not folder:
            return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]), 0
        memory = sum(member.memory_full_info().pss for member in [process, *process.children(recursive=True)])
    except (psutil.Error, FileNotFoundError, IndexError):
        return 0, 0
    try:
        return memory, sum(file.stat().st_size for file in folder.rglob("*"))
    except FileNotFoundError:
        return memory, 0


def process(*command, fresh=None, watch=None, every=0.1, environment=None):
    """Run a command after deleting `fresh`. Returns its seconds, its peak memory, and the peak bytes in `watch`."""
    if fresh:
        shutil.rmtree(fresh, ignore_errors=True)
    os.sync()
    with tempfile.TemporaryFile() as log:
        started, peaks = time.perf_counter(), np.zeros(2)
        child = psutil.Popen([*map(str, command)], stdout=log, stderr=log, env={**os.environ, **(environment or {})})
        waiting = threading.Thread(target=os.waitid, args=(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT))
        waiting.start()
        while waiting.is_alive():
            peaks = np.maximum(peaks, _usage(child, watch))
            waiting.join(every)
        elapsed = time.perf_counter() - started
        if child.wait():
            log.seek(0)
            raise subprocess.SubprocessError(f"{command} failed:\n{log.read().decode()}")
    return elapsed, *peaks


def in_turn(contenders, repeats):
    """Each contender's results, from rounds in which all take a turn, so that a slow minute is slow for all."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(repeats)]
    return {name: np.array([results[name] for results in rounds]) for name in contenders}


def ratio(slower, faster):
    """The median over rounds, and the range."""
    ratios = np.asarray(slower) / np.asarray(faster)
    return f"{np.median(ratios):.2f}x" + (f" ({ratios.min():.2f}-{ratios.max():.2f})" if ratios.size > 1 else "")


def figure(values):
    return f"{np.median(values):.3g}"


def gib(values):
    return f"{np.median(values) / 2**30:.2f}"
