"""What the toolkit asks of a device. `cpu.py`, `accelerator.py` and `cuda.py` answer."""

import os
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import paddle

MEGABYTE = 1 << 20
HALF_TYPES = {"fp16": "float16", "bf16": "bfloat16"}  # by the value of `train.precision`


@dataclass(frozen=True)
class Device(ABC):
    """One device, such as the second GPU of a node. Its text is Paddle's name for it."""

    kind: str  # "cpu", "gpu", "xpu", or the name of a plug-in
    index: int = 0

    is_accelerator: ClassVar[bool]  # with memory and streams of its own

    @property
    @abstractmethod
    def backend(self) -> str:
        """Paddle's name for the library that sums over the ranks."""

    def prepare(self) -> None:
        """Set Paddle's flags for this device. Raises `InputError` if Paddle cannot use it."""
        # Slices and transposes are views by default. A CPU reads those several times slower, and
        # Paddle scrambles a gradient that is such a view when it unscales or sums it.
        if "FLAGS_use_stride_kernel" not in os.environ:
            paddle.set_flags({"FLAGS_use_stride_kernel": False})

    @abstractmethod
    def use_deterministic_kernels(self) -> None:
        """Ask for kernels that give the same bits every time."""

    @abstractmethod
    def has_fused_adam(self) -> bool:
        """Whether optimizers should update many tensors in each call of a kernel."""

    @abstractmethod
    def upload(self, array: np.ndarray) -> paddle.Tensor:
        """A copy of `array` on this device."""

    @abstractmethod
    def wait(self) -> None:
        """Return when the kernels that have been started are done. Other streams go on."""

    @abstractmethod
    def autocast(self, precision: str) -> AbstractContextManager[Any]:
        """A block whose matrix products and convolutions compute in `precision`, if they can."""

    @abstractmethod
    def generators(self) -> dict[str, Any]:
        """Paddle's generators of random numbers that a model here may use, by kind of device."""

    @abstractmethod
    def peak_memory(self) -> dict[str, float]:
        """The most memory that this process has held, in MB, by the figure's name."""

    @abstractmethod
    def allocated_memory(self) -> int:
        """The bytes that this process holds here now."""

    @abstractmethod
    def total_memory(self) -> int:
        """The bytes that the device has."""

    @abstractmethod
    def profiler_target(self) -> Any:
        """The `ProfilerTarget` that traces this device's kernels."""

    def computes_in(self, precision: str) -> bool:
        """Whether `autocast` really gives `precision`. Where it cannot, Paddle stays in fp32."""
        with self.autocast(precision):
            product = paddle.matmul(paddle.ones([8, 8]), paddle.ones([8, 8]))
        return product.dtype == getattr(paddle, HALF_TYPES.get(precision, "float32"))

    def is_out_of_memory(self, error: BaseException) -> bool:
        """A library's failure reaches Python as a general error, so only its text can tell."""
        return isinstance(error, MemoryError) or "out of memory" in str(error).lower()
