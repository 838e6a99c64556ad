"""The limits on cores and memory that a container, systemd or Slurm has set for this process."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")
UNIFIED = ""  # in the place of a controller's name: cgroup v2 has one tree for all


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""


def _numbers(file: Path) -> list[int]:
    """Empty where the file sets no limit: it is absent, or says max or -1."""
    with suppress(ValueError):
        return [number for number in map(int, _text(file).split()) if number > 0]
    return []


def _mounts(controller: str) -> Iterator[tuple[PurePosixPath, Path]]:
    """For each mount of a controller's tree, the group at its top and the folder where that is."""
    for line in _text(PROCESS / "mountinfo").splitlines():
        place, _, system = line.partition(" - ")
        kind, *_, options = system.split()
        if (kind == "cgroup2") if controller == UNIFIED else (kind == "cgroup" and controller in options.split(",")):
            top, folder = place.split()[3:5]
            yield PurePosixPath(top), Path(folder)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, since each one's limit binds it."""
    for line in _text(PROCESS / "cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        for top, folder in _mounts(controller):
            group = PurePosixPath(name)
            below = group.relative_to(top) if group.is_relative_to(top) else PurePosixPath()
            yield from (folder / path for path in (below, *below.parents))


def _slurm(*names: str) -> int:
    """The first of these variables that is set, or 0. Some sites only tell a job its share, and do not enforce it."""
    values = (os.environ.get(f"SLURM_{name}", "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), 0)


@cache
def core_limits() -> list[float]:
    quotas = [_numbers(group / "cpu.max") for group in _groups(UNIFIED)]
    quotas += [_numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us") for group in _groups("cpu")]
    limits = [numbers[0] / numbers[1] for numbers in quotas if len(numbers) == 2]
    limits.append(_slurm("CPUS_PER_TASK", "CPUS_ON_NODE"))
    return [limit for limit in limits if limit]


@cache
def memory_limits() -> list[int]:
    """In bytes."""
    limits = []
    for group in _groups(UNIFIED):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.high")
    for group in _groups("memory"):
        limits += _numbers(group / "memory.limit_in_bytes")
        # This one covers the groups above a container's own, which it cannot see.
        limits += map(int, re.findall(r"hierarchical_memory_limit (\d+)", _text(group / "memory.stat")))
    mebibytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")
    limits.append(mebibytes << 20)
    return [limit for limit in limits if limit]
