"""Limits are read from made-up /proc and cgroup folders, laid out as each system lays them out."""

import os

import pyarrow as pa
import pytest
import torch

from infomlp.pipeline.options import Resources
from infomlp.pipeline.runtime import limits, machine
from infomlp.pipeline.runtime.runner import Runner
from infomlp.pipeline.training.device import Device

GIB = 1 << 30
HOST = (64, 256 * GIB)
NO_V1_LIMIT = 9223372036854771712
V2 = "30 24 0:26 / ROOT rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = """25 1 8:1 / / rw - ext4 /dev/sda1 rw
31 24 0:27 TOP ROOT/cpu,cpuacct rw shared:5 - cgroup cgroup rw,cpu,cpuacct
32 24 0:28 TOP ROOT/cpuset rw - cgroup cgroup rw,cpuset
33 24 0:29 TOP ROOT/memory rw - cgroup cgroup rw,memory
34 24 0:30 / ROOT/unified rw - cgroup2 cgroup2 rw"""


def v1_groups(name):
    return f"5:cpuset:{name}\n4:memory:{name}\n3:cpu,cpuacct:{name}\n1:name=systemd:{name}\n0::/"


# The mounts, the process's groups, the groups' files, and the cores and memory that follow.
SYSTEMS = {
    "no cgroups": ("", "", {}, HOST),
    "v2 with no limit": (V2, "0::/", {"cpu.max": "max 100000", "memory.max": "max"}, HOST),
    "docker v2": (V2, "0::/", {"cpu.max": "150000 100000", "memory.max": 4 * GIB}, (2, 4 * GIB)),
    "half a core": (V2, "0::/", {"cpu.max": "50000 100000"}, (1, HOST[1])),
    "more than the host has": (V2, "0::/", {"cpu.max": "9900000 100000", "memory.max": 999 * GIB}, HOST),
    "systemd": (
        V2,
        "0::/user.slice/run.scope",
        {
            "user.slice/cpu.max": "300000 100000",
            "user.slice/memory.max": 16 * GIB,
            "user.slice/run.scope/cpu.max": "800000 100000",
            "user.slice/run.scope/memory.high": 6 * GIB,
            "user.slice/other.scope/memory.max": GIB,
        },
        (3, 6 * GIB),
    ),
    "slurm v1": (
        V1.replace("TOP", "/"),
        v1_groups("/slurm/job_7/step_0"),
        {
            "cpu,cpuacct/slurm/job_7/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/slurm/job_7/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": NO_V1_LIMIT,
            "memory/slurm/job_7/memory.limit_in_bytes": 8 * GIB,
            "memory/slurm/job_7/step_0/memory.limit_in_bytes": NO_V1_LIMIT,
        },
        (HOST[0], 8 * GIB),
    ),
    "docker v1 under a limit that it cannot see": (
        V1.replace("TOP", "/docker/ab12"),
        v1_groups("/docker/ab12"),
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 200000,
            "cpu,cpuacct/cpu.cfs_period_us": 50000,
            "memory/memory.limit_in_bytes": NO_V1_LIMIT,
            "memory/memory.stat": f"cache 4096\nhierarchical_memory_limit {2 * GIB}",
        },
        (4, 2 * GIB),
    ),
}


def forget_limits():
    limits.core_limits.cache_clear()
    limits.memory_limits.cache_clear()


@pytest.fixture
def system(tmp_path, monkeypatch):
    def lay_out(mounts="", groups="", files=None):
        (tmp_path / "mountinfo").write_text(mounts.replace("ROOT", str(tmp_path / "fs")))
        (tmp_path / "cgroup").write_text(groups)
        for name, content in (files or {}).items():
            (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "fs" / name).write_text(f"{content}\n")
        forget_limits()

    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(limits, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "cpu_count", lambda: HOST[0])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(HOST[0]), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": HOST[1] // 4096}.get)
    yield lay_out
    forget_limits()


def assert_allowed(cores, memory):
    runner = Runner(Resources())
    assert (runner.threads(1), runner.memory) == (cores, int(machine.DEFAULT_SHARE * memory))


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_tightest_limit_above_the_process_binds(system, name):
    *layout, allowed = SYSTEMS[name]
    system(*layout)
    assert_allowed(*allowed)


@pytest.mark.parametrize(
    ("variables", "allowed"),
    [
        ({"CPUS_ON_NODE": 8, "MEM_PER_NODE": 4096}, (8, 4 * GIB)),
        ({"CPUS_ON_NODE": 8, "CPUS_PER_TASK": 2, "MEM_PER_CPU": 2048}, (2, 16 * GIB)),
        ({"CPUS_ON_NODE": 64, "MEM_PER_NODE": 0}, HOST),
    ],
)
def test_a_share_that_slurm_states_and_does_not_enforce(system, monkeypatch, variables, allowed):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    system()
    assert_allowed(*allowed)


@pytest.mark.parametrize(("started", "left"), [(8, 2), (1, 1)])
def test_training_has_no_more_threads_than_the_quota(system, started, left):
    system(*SYSTEMS["docker v2"][:3])
    before = torch.get_num_threads(), pa.cpu_count()
    try:
        torch.set_num_threads(started)
        pa.set_cpu_count(started)
        Device.choose("cpu", "float32")
        assert (torch.get_num_threads(), pa.cpu_count()) == (left, left)
    finally:
        torch.set_num_threads(before[0])
        pa.set_cpu_count(before[1])
