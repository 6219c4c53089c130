"""How many cores there are to use. `environment` imports Paddle, which `data` must not."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path


def cores() -> int:
    """The cores this process may use, within its affinity and its container's quota."""
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # Without a quota, the file says "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def local_ranks() -> int:
    """The number of ranks that share those cores."""
    return int(os.environ.get("PADDLE_LOCAL_SIZE", 1))
