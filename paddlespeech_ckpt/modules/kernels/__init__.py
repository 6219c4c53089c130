"""Faster forms of some operations, each for one kind of device.

The functions here are the only place that says which forms a tensor gets. Only the layers and
functions of `modules/` ask them. If all say no, as in an export, Paddle's
standard operators run.
"""

import paddle
from paddle import Tensor

from ...devices.host_memory import can_view


def on_cpu(x: Tensor) -> bool:
    """Whether `x` gets the CPU's forms, which read its memory through NumPy."""
    return paddle.in_dynamic_mode() and can_view(x)


def on_accelerator(x: Tensor) -> bool:
    """Whether `x` gets the forms that never wait for the device."""
    return paddle.in_dynamic_mode() and not x.place.is_cpu_place()


def on_cuda(x: Tensor) -> bool:
    """Whether `x` gets the forms that rest on CUDA's own kernels."""
    return paddle.in_dynamic_mode() and x.place.is_gpu_place()
