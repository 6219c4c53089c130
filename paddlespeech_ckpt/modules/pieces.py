"""Runs a part of a network on a batch, whole or in the pieces that suit the device.

A GPU is fastest with the whole batch. A CPU is fastest with pieces that stay in its caches and
hold no padding. The result is the same either way.
"""

from collections.abc import Callable

import paddle
from paddle import Tensor

from ..process.threads import map_without_gradients
from .kernels import cpu as cpu_forms


def map_large_members(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function(x)` for inference, where one member of the batch `x` keeps a core busy."""
    if not cpu_forms.applies_to(x):
        return function(x)
    return paddle.concat(map_without_gradients(function, x.split(len(x))))
