"""A GPU of NVIDIA's, or a DCU, which Paddle's ROCm build also calls "gpu"."""

import os
from contextlib import suppress
from typing import Any

import numpy as np
import paddle

from ..process.environment import world_size
from . import gpu_install
from .accelerator import Accelerator

_STRIDED_KERNELS = "FLAGS_use_stride_compute_kernel"


class Cuda(Accelerator):
    @property
    def backend(self) -> str:
        return "nccl"

    def prepare(self) -> None:
        super().prepare()
        if not paddle.is_compiled_with_rocm():
            gpu_install.check_gpu(self.index, needs_nccl=world_size() > 1)
        if _STRIDED_KERNELS not in os.environ:  # Those of Paddle 3.3.1 can write out of bounds.
            with suppress(ValueError):  # Paddle 2.6 has neither the kernels nor the flag.
                paddle.set_flags({_STRIDED_KERNELS: False})

    def use_deterministic_kernels(self) -> None:
        paddle.set_flags({"FLAGS_cudnn_deterministic": True, "FLAGS_embedding_deterministic": 1})

    def upload(self, array: np.ndarray) -> paddle.Tensor:
        """From pinned memory, so that the host does not wait for the device."""
        pinned = paddle.to_tensor(array, place=paddle.CUDAPinnedPlace())
        return pinned.cuda(self.index, blocking=False)

    def host_buffer(self, tensor: paddle.Tensor) -> paddle.Tensor:
        return tensor.detach().pin_memory()

    def _own_generator(self) -> Any:
        return paddle.base.core.default_cuda_generator(self.index)

    def total_memory(self) -> int:
        return paddle.device.cuda.get_device_properties(self.index).total_memory

    def _memory_figures(self) -> Any:
        return paddle.device.cuda  # Paddle 2.6 has them only here.

    def profiler_target(self) -> Any:
        return paddle.profiler.ProfilerTarget.GPU
