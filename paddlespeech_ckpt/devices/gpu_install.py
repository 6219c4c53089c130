"""Checks that the installed Paddle can compute on a GPU, before anything is sent to it.

Without these checks, a build that lacks kernels for the card returns zeros or crashes, and a
missing library ends the process in the middle of the first step.
"""

import ctypes
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import paddle

from ..errors import InputError
from ..terminal import log

SKIP_VARIABLE = "PADDLESPEECH_CKPT_SKIP_GPU_CHECK"

# Paddle 2.6 does not say which cards it was compiled for. This is what its CUDA 11 wheel holds.
_ARCHITECTURES_OF_CUDA_11_WHEEL = (61, 70, 75, 80, 86)
_LIBRARIES = ("cublas", "cudnn", "curand", "cufft")
_CUDA_TOOLKIT = Path("/usr/local/cuda/lib64")  # Paddle looks here after the system's search path
_DRIVER_CARDS = Path("/proc/driver/nvidia/gpus")


@dataclass(frozen=True)
class Build:
    """The installed GPU build of Paddle."""

    version: str
    cuda: str
    architectures: Sequence[int]  # such as 86 for sm_86; empty if they are not known
    pip_libraries: Path | None  # the folder of NVIDIA's wheels, if the build uses them

    @classmethod
    def installed(cls) -> "Build":
        cuda = str(paddle.version.cuda())
        if hasattr(paddle.version, "cuda_archs"):
            architectures = [int(number) for number in paddle.version.cuda_archs() or ()]
        elif paddle.__version__.startswith("2.") and cuda.startswith("11."):
            architectures = list(_ARCHITECTURES_OF_CUDA_11_WHEEL)
        else:
            architectures = []
        uses_wheels = getattr(paddle.version, "with_pip_cuda_libraries", "OFF") == "ON"
        wheels = Path(paddle.__file__).parents[1] / "nvidia" if uses_wheels else None
        return cls(paddle.__version__, cuda, architectures, wheels)


def check_gpu(index: int, needs_nccl: bool) -> None:
    """Raise an `InputError` with the cure if Paddle cannot compute on the GPU `index`."""
    if os.environ.get(SKIP_VARIABLE):
        return
    card = paddle.device.cuda.get_device_properties(index)
    check_build(Build.installed(), card.name, 10 * card.major + card.minor, needs_nccl)


def check_build(build: Build, card: str, capability: int, needs_nccl: bool) -> None:
    """Compare a build with a card, whose compute `capability` is written as 90 for sm_90."""
    other_build = (
        f"Install a build for this card:\n  pip uninstall -y paddlepaddle-gpu\n  "
        f"{install_command(capability)}\nIf you know that this build works, set {SKIP_VARIABLE}=1."
    )
    if build.architectures and not has_kernels(build.architectures, capability):
        compiled = ", ".join(f"sm_{number}" for number in build.architectures)
        raise InputError(
            f"paddlepaddle-gpu {build.version} has no kernels for the {card} (sm_{capability}). "
            f"It was compiled for {compiled}. {other_build}"
        )
    needed = (*_LIBRARIES, "nccl") if needs_nccl else _LIBRARIES
    if missing := [f"lib{name}.so" for name in needed if not _is_available(name, build)]:
        raise InputError(
            f"paddlepaddle-gpu {build.version} needs {', '.join(missing)} for CUDA {build.cuda}, "
            "which the system cannot load. Install them, and add their folder to LD_LIBRARY_PATH. "
            f"Paddle 3 installs these libraries by itself. {other_build}"
        )


def has_kernels(architectures: Collection[int], capability: int) -> bool:
    """A kernel runs on cards of its own major version whose minor version is not lower."""
    return any(
        number // 10 == capability // 10 and number <= capability for number in architectures
    )


def install_command(capability: int) -> str:
    """The command that installs Paddle for a card."""
    if capability < 70:
        return "pip install paddlepaddle-gpu==2.6.2"
    cuda = "cu118" if capability < 75 else "cu126" if capability < 100 else "cu129"
    index = f"https://www.paddlepaddle.org.cn/packages/stable/{cuda}/"
    return f'pip install "paddlepaddle-gpu>=3.3" -i {index}'


def warn_of_unused_cards() -> None:
    """Call it when `auto` has chosen the CPU, which is a surprise on a machine with a GPU."""
    if "CUDA_VISIBLE_DEVICES" not in os.environ and any(_DRIVER_CARDS.glob("*")):
        is_gpu_build = paddle.is_compiled_with_cuda()
        log.warning(
            "this machine has an NVIDIA GPU, but %s, so the CPU is used. See "
            "docs/guides/install.md.",
            "Paddle cannot use its driver" if is_gpu_build else "Paddle's CPU build is installed",
        )


def _is_available(library: str, build: Build) -> bool:
    # Paddle 2.6 asks for the name without a version, which only the full toolkit provides.
    names = [f"lib{library}.so"]
    if build.pip_libraries:
        if any(build.pip_libraries.glob(f"*/lib/lib{library}.so*")):
            return True
        names += [f"lib{library}.so.{version}" for version in range(2, 14)]
    flags = (os.environ.get(f"FLAGS_{name}_dir") for name in (library, "cuda"))
    folders = ["", str(_CUDA_TOOLKIT), *filter(None, flags)]
    return any(_loads(os.path.join(folder, name)) for folder in folders for name in names)


def _loads(path: str) -> bool:
    try:
        ctypes.CDLL(path)
    except OSError:
        return False
    return True
