import importlib

import pytest
from helpers import ROOT, contents

from infomlp.pipeline import preprocess


@pytest.fixture
def scaling(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    for module in ("recording", "replay"):
        importlib.import_module(f"scaling.{module}")
    return importlib.import_module("scaling")


def test_a_replay_that_can_be_worked_out_by_hand(scaling):
    Cost, Task, Stage = scaling.trace.Cost, scaling.trace.Task, scaling.trace.Stage
    making = [Task(Cost(cpu, file_bytes=100), 0, reads=[0], result=number) for number, cpu in ((1, 3), (2, 1), (3, 1))]
    using = [Task(Cost(2), 50, reads=[0, 1, 2, 3], result=number) for number in (4, 5)]
    stages = [Stage("make", Cost(5), making, returns=False), Stage("use", Cost(0), using, returns=True)]
    trace = scaling.trace.Trace(2, stages, value_bytes=[100, 200, 300, 400, 50, 50])
    cluster = scaling.replay.Cluster(bytes_a_second=100, task_seconds=0, start_seconds=10)
    first, second = scaling.replay.replay(trace, cluster)
    # The driver sends value 0 twice. One machine takes 3 + 1 s, and the other twice 1 + 1 s.
    assert (first.driver, first.sending, first.tasks) == (5, 2, 10 + 4)
    # The first machine gets its arguments and values 2 and 3, and the driver then gets both results.
    assert (second.driver, second.sending, second.tasks) == (0, 7.5 + 1, 2)


def test_a_traced_run_is_a_real_one(scaling, source, tmp_path):
    trace = scaling.recording.record(source, tmp_path / "traced", machines=3, memory="2GiB")
    preprocess(source, tmp_path / "plain", machines=3, memory="2GiB")
    assert contents(tmp_path / "traced") == contents(tmp_path / "plain")
    stages = {stage.title: stage for stage in trace.stages}
    blocks = {task.result for task in stages["Preparing the graph"].tasks}
    assert all(blocks <= set(task.reads) for task in stages["Sweeping K"].tasks)
    written = sum(file.stat().st_size for file in (tmp_path / "traced/x").iterdir())
    assert sum(task.cost.file_bytes for task in stages["Writing x"].tasks) > written
