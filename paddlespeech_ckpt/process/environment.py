"""What the process knows before Paddle is imported: its rank, its cores, its launcher."""

import ctypes
import importlib.util
import os
import platform
import sys
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import INSTALL_PADDLE, InputError
from .cores import cores

_FIRST_PARENT = os.getppid()

# glibc's variable -> (its number for mallopt, value). Left alone, glibc hands each large tensor
# back to the kernel, and every step then pays again for its pages.
MALLOC = {"MALLOC_MMAP_MAX_": (-4, 0), "MALLOC_TRIM_THRESHOLD_": (-1, 1 << 30)}

# MKL takes a slow path on AMD by default. These are faster, best first, with their CPU features.
_MKL_PATHS = {
    "7": {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"},
    "5": {"avx2", "fma"},
}


def rank() -> int:
    return int(os.environ.get("PADDLE_TRAINER_ID", 0))


def world_size() -> int:
    return int(os.environ.get("PADDLE_TRAINERS_NUM", 1))


def is_launched() -> bool:
    return "PADDLE_LOCAL_SIZE" in os.environ


def launcher_has_died() -> bool:
    return is_launched() and os.getppid() != _FIRST_PARENT


def cpu_settings(environ: Mapping[str, str], cpuinfo: str, cores: int) -> dict[str, str]:
    """The variables that make Paddle fast on this CPU, keeping values that `environ` has set."""
    share = max(1, cores // int(environ.get("PADDLE_LOCAL_SIZE", 1)))
    requested = [environ.get(name, "") for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS")]
    valid = [count for count in requested if count.isdigit() and int(count) > 0]
    settings = {"OMP_NUM_THREADS": valid[0] if valid else str(share)}
    features = set(cpuinfo.split())
    paths = [path for path, needed in _MKL_PATHS.items() if needed <= features]
    if "AuthenticAMD" in features and paths:
        settings["MKL_DEBUG_CPU_TYPE"] = environ.get("MKL_DEBUG_CPU_TYPE", paths[0])
    return settings


def _users_environment() -> dict[str, str]:
    """The environment, without the OMP_NUM_THREADS=1 that Paddle sets in the launcher."""
    environ = dict(os.environ)
    if is_launched() and environ.get("OMP_NUM_THREADS") == "1":
        with suppress(OSError):
            parent = Path(f"/proc/{os.getppid()}")
            is_launcher = b"launch" in (parent / "cmdline").read_bytes()
            inherited = (parent / "environ").read_bytes().split(b"\0")
            is_set_by_user = any(entry.startswith(b"OMP_NUM_THREADS=") for entry in inherited)
            if is_launcher and not is_set_by_user:
                del environ["OMP_NUM_THREADS"]
    return environ


def threads() -> int:
    return int(os.environ.get("OMP_NUM_THREADS", 1))


def keep_freed_memory() -> None:
    is_set_by_user = any(name.startswith(("MALLOC_MMAP_", "MALLOC_TRIM_")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_set_by_user:
        for option, value in MALLOC.values():
            ctypes.CDLL(None).mallopt(option, value)


def release_freed_memory() -> None:
    """Hand the holes in glibc's heap back to the kernel.

    Paddle asks for aligned blocks, and glibc often cannot reuse a freed one for the next of the
    same size. So a temporary copy of each weight in turn may leave holes as large as the model.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def import_paddle() -> None:
    """Import Paddle, tuned for this machine. A program that has imported it keeps its settings."""
    if sys.modules.get("paddle"):
        return
    if not importlib.util.find_spec("paddle"):
        raise InputError(INSTALL_PADDLE)
    cpuinfo = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    settings = cpu_settings(_users_environment(), cpuinfo, cores())
    # Paddle warns on import if there are several threads, so the count is raised later.
    os.environ.update(settings, OMP_NUM_THREADS="1")
    os.environ.setdefault("GLOG_minloglevel", "1")
    warnings.filterwarnings("ignore", "No ccache found")
    keep_freed_memory()
    import paddle

    os.environ.update(settings)
    paddle.base.core.set_num_threads(threads())
