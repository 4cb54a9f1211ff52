"""The limits that Slurm or a container sets on cores and memory, which the usual counts ignore."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_ROOT = Path("/")


@cache
def core_limit(root: Path = _ROOT) -> float:
    limits = [math.inf]
    for folder in _folders(root):
        with suppress(OSError, ValueError):  # a quota of "max" is none
            quota, period = map(int, (folder / "cpu.max").read_text().split())
            limits.append(quota / period)
        with suppress(OSError, ValueError):
            quota = int((folder / "cpu.cfs_quota_us").read_text())
            period = int((folder / "cpu.cfs_period_us").read_text())
            if quota > 0:
                limits.append(quota / period)
    return min(limits)


def memory_limit(root: Path = _ROOT) -> float:
    limits = [math.inf]
    for folder in _folders(root):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text()))
    return min(limits)


def _folders(root: Path) -> Iterator[Path]:
    """The folders of this process's groups and their parents, in cgroups 1 and 2."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            for each in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controllers / each
