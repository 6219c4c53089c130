"""The CPU as a device."""

import resource
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import paddle
import psutil

from .base import MEGABYTE, Device


class Cpu(Device):
    is_accelerator = False

    def __str__(self) -> str:
        return "cpu"

    @property
    def backend(self) -> str:
        return "gloo"

    def use_deterministic_kernels(self) -> None:
        """All of its kernels are."""

    def has_fused_adam(self) -> bool:
        return True

    def upload(self, array: np.ndarray) -> paddle.Tensor:
        # In Paddle 3.3 `to_tensor` leaks at each call, and a step on a CPU makes hundreds of these.
        tensor = paddle.empty([0])
        tensor.get_tensor().set(array, paddle.CPUPlace())
        return tensor

    def wait(self) -> None:
        """A kernel is done when its call returns."""

    def autocast(self, precision: str) -> AbstractContextManager[Any]:
        return nullcontext()

    def generators(self) -> dict[str, Any]:
        return {"cpu": paddle.base.core.default_cpu_generator()}

    def peak_memory(self) -> dict[str, float]:
        unit = 1 if sys.platform == "darwin" else 1024
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
        return {"max_mem_resident": resident / MEGABYTE}

    def allocated_memory(self) -> int:
        return psutil.Process().memory_info().rss

    def total_memory(self) -> int:
        return psutil.virtual_memory().total

    def profiler_target(self) -> Any:
        return paddle.profiler.ProfilerTarget.CPU
