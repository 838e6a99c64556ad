"""`preprocess` and `train` as a Python call, as a command and as a Ray job, on a small graph and a large one."""

import shutil
import sys
from functools import partial

import graphs
from records import print_table

from infomlp import pipeline

from .timing import INFOMLP, figure, in_turn, process, seconds

GRAPHS = ("cora", "arxiv")
STORE = graphs.WORK / "interfaces" / "store"
MODEL = graphs.WORK / "interfaces" / "model"
EPOCHS = 2


def _as_call(source):
    preprocessing = seconds(pipeline.preprocess, source, STORE)
    return preprocessing, seconds(pipeline.train, STORE, MODEL, method="distill", epochs=EPOCHS)


def _as_programs(run, source):
    preprocessing = seconds(run, "preprocess", source, "--out", STORE)
    return preprocessing, seconds(run, "train", STORE, "--out", MODEL, "--method", "distill", "--epochs", EPOCHS)


def _job(submit, command, *words):
    done = submit("--", sys.executable, f"jobs/{command}.py", *words)
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)


def _afresh(interface, source):
    shutil.rmtree(STORE.parent, ignore_errors=True)
    return interface(source)


def interfaces(repeats, names):
    """The Ray head is running already, and the Python process has made its imports."""
    from clusters import ray_head

    rows = []
    _afresh(_as_call, graphs.source(GRAPHS[0]))
    with ray_head() as (_, submit, _):
        ways = {
            "Python call": _as_call,
            "command": partial(_as_programs, partial(process, *INFOMLP)),
            "Ray job": partial(_as_programs, partial(_job, submit)),
        }
        for name in names or GRAPHS:
            times = in_turn({key: partial(_afresh, way, graphs.source(name)) for key, way in ways.items()}, repeats)
            for column, step in enumerate(("preprocess", "train")):
                rows.append([f"{step}, {name}", *(figure(runs[:, column]) for runs in times.values())])
        empty = [seconds(submit, "--", sys.executable, "-c", "pass") for _ in range(repeats)]
    rows.append(["a job that does nothing", "", "", figure(empty)])
    print_table(["Seconds", *ways], rows)
