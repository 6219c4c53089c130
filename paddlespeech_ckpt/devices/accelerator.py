"""A device with memory and streams of its own: an XPU, or a plug-in such as Ascend's."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import paddle
from paddle.base import core

from ..errors import InputError
from ..terminal import log
from .base import HALF_TYPES, MEGABYTE, Device

# All that Paddle passes on when a plug-in cannot allocate memory.
_FAILED_ALLOCATION = "CustomDevice error, the error code is : 2."


class Accelerator(Device):
    """It needs only what Paddle offers for every kind of device. `Cuda` adds CUDA's own."""

    is_accelerator = True

    def __str__(self) -> str:
        return f"{self.kind}:{self.index}"

    @property
    def backend(self) -> str:
        return "bkcl" if self.kind == "xpu" else "xccl"

    def prepare(self) -> None:
        if not hasattr(self._memory_figures(), "max_memory_reserved"):
            raise InputError(
                f"{self} needs Paddle 3.3 or newer, and this is {paddle.__version__}. Upgrade "
                "Paddle, or choose the device cpu."
            )
        super().prepare()

    def use_deterministic_kernels(self) -> None:
        log.warning("train.deterministic has no effect on %s. Paddle has no such switch.", self)

    def has_fused_adam(self) -> bool:
        kernels = core._get_registered_phi_kernels().get("fused_adam", ())
        return any(kernel.lower().startswith(f"({self.kind.lower()},") for kernel in kernels)

    def upload(self, array: np.ndarray) -> paddle.Tensor:
        return paddle.to_tensor(array, place=str(self))

    def host_buffer(self, tensor: paddle.Tensor) -> paddle.Tensor:
        """A copy in host memory, into which a stream can later copy `tensor` again."""
        return tensor.detach().cpu()

    def wait(self) -> None:
        paddle.device.current_stream().synchronize()

    def autocast(self, precision: str) -> AbstractContextManager[Any]:
        if precision not in HALF_TYPES:
            return nullcontext()
        return paddle.amp.auto_cast(dtype=HALF_TYPES[precision])

    def generators(self) -> dict[str, Any]:
        return {"cpu": core.default_cpu_generator(), self.kind: self._own_generator()}

    def _own_generator(self) -> Any:
        if self.kind == "xpu":
            return core.default_xpu_generator(self.index)
        return core.default_custom_device_generator(paddle.CustomPlace(self.kind, self.index))

    def peak_memory(self) -> dict[str, float]:
        figures = self._memory_figures()
        # Without the index, Paddle would give the figures of a plug-in's first device.
        return {
            "max_mem_reserved": figures.max_memory_reserved(self.index) / MEGABYTE,
            "max_mem_allocated": figures.max_memory_allocated(self.index) / MEGABYTE,
        }

    def allocated_memory(self) -> int:
        return self._memory_figures().memory_allocated(self.index)

    def total_memory(self) -> int:
        if self.kind == "xpu":
            return paddle.device.xpu.memory_total(self.index)
        return core.libpaddle._get_device_total_memory(self.kind, self.index)

    def _memory_figures(self) -> Any:
        return paddle.device

    def profiler_target(self) -> Any:
        targets = paddle.profiler.ProfilerTarget
        return targets.XPU if self.kind == "xpu" else targets.CUSTOM_DEVICE

    def is_out_of_memory(self, error: BaseException) -> bool:
        return super().is_out_of_memory(error) or _FAILED_ALLOCATION in str(error)
