"""How much host memory a process takes, and how much it may."""

import resource
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from .cores import local_ranks

_CGROUPS = Path("/sys/fs/cgroup")


def peak_resident() -> int:
    """The most bytes that this process has had resident."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def held_by_workers() -> int:
    """The bytes that the processes below this one have to themselves."""
    total = 0
    for worker in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # It may have ended.
            total += worker.memory_full_info().uss
    return total


def memory_for_this_rank() -> int:
    """What it holds and its share of what is free, within its container's or job's limit."""
    ranks = local_ranks()
    reachable = psutil.Process().memory_info().rss + psutil.virtual_memory().available // ranks
    return min([reachable, *(limit // ranks for limit in _limits())])


def _limits() -> list[int]:
    """Those of this process's control group and of the groups above it."""
    limits = []
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().strip().rpartition(":/")[2])
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # Without a limit, the file says "max".
                limits.append(int((_CGROUPS / group / "memory.max").read_text()))
    return limits
