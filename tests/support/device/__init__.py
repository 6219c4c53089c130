"""A simulated accelerator: a plug-in for Paddle 3, through the interface that Ascend's cards use.

It has four devices with their own places, allocators, generators, streams and collectives. They
compute with the CPU's kernels, also in fp16 and bf16. A stream does its work only when somebody
waits for it, so that a missing wait gives wrong numbers every time.
"""

import functools
import importlib.metadata
import importlib.util
import shutil
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import xxhash
from filelock import FileLock

_SOURCES = Path(__file__).parent
_BUILDS = _SOURCES.parents[2] / "build" / "simulated_device"


def environment(name="npu", megabytes=8192, lacks=(), fault=""):
    """The variables that give a new process the device, which is built if need be.

    Args:
        name: The kind of device. Paddle allows bf16 only for a few names, such as "npu".
        megabytes: The memory of each rank.
        lacks: Kernels that it does not have. Paddle runs them on the CPU, through copies.
        fault: "never-connects" or "does-not-sum", for its collectives.
    """
    return {
        "CUSTOM_DEVICE_ROOT": str(_build()),
        "SIMULATED_DEVICE_NAME": name,
        "SIMULATED_DEVICE_MEGABYTES": str(megabytes),
        "SIMULATED_DEVICE_LACKS": ",".join(lacks),
        "SIMULATED_DEVICE_FAULT": fault,
    }


@functools.cache
def what_is_missing():
    """What this machine lacks to build the device, or None."""
    if not _paddle_version().startswith("3.3."):
        return "the CPU build of Paddle 3.3"
    if not shutil.which("g++"):
        return "g++"
    probe = ["g++", "-E", "-x", "c++", "-include", "ffi.h", "/dev/null"]
    return "libffi-dev" if subprocess.run(probe, capture_output=True).returncode else None


def _paddle_version():
    return next((d.version for d in importlib.metadata.distributions(name="paddlepaddle")), "")


@functools.cache
def _build():
    """Return the folder of the plug-in. Each state of the sources is compiled once."""
    paddle = Path(importlib.util.find_spec("paddle").origin).parent
    sources = sorted(_SOURCES.glob("*.cc"))
    text = "".join(path.read_text() for path in (*sources, *sorted(_SOURCES.glob("*.h"))))
    folder = _BUILDS / xxhash.xxh3_64_hexdigest(f"{paddle} {_paddle_version()} {text}".encode())
    library = folder / "libsimulated_device.so"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not library.exists():
            with ThreadPoolExecutor(2) as pool:
                objects = list(pool.map(lambda path: _compile(path, folder, paddle), sources))
            libraries = ["-lffi", "-l:libphi_core.so", "-l:libcommon.so", f"-L{paddle}/libs"]
            partial = folder / "partial"
            link = ["g++", "-shared", *objects, *libraries, f"-Wl,-rpath,{paddle}/libs"]
            subprocess.run([*link, "-o", partial], check=True)
            partial.rename(library)
    return folder


def _compile(source, folder, paddle):
    headers = (paddle / "include", paddle / "include/third_party", sysconfig.get_path("include"))
    options = ["-std=c++17", "-O2", "-fPIC", "-DPADDLE_WITH_CUSTOM_DEVICE"]
    options += [f"-isystem{path}" for path in headers]
    compiled = folder / f"{source.stem}.o"
    subprocess.run(["g++", *options, "-c", source, "-o", compiled], check=True)
    return compiled
