"""LayerNorm, activations and softmax from oneDNN, as rules like those of `cpu.py`.

Paddle's own kernels for these use one core, and take two to ten times as long on it.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from ...devices.host_memory import contiguous, empty_like, view
from .. import kernels
from . import onednn_library as onednn
from .cpu import Result, differentiable
from .onednn_library import Role

_LEAST_SIZE = 1 << 13  # With fewer numbers, the call takes longer than Paddle's kernel.


def can_take(x: Tensor) -> bool:
    """Whether `x` gets the CPU's forms, and has a type and a size that suit oneDNN."""
    if not (kernels.on_cpu(x) and x.dtype == paddle.float32):
        return False
    return math.prod(x.shape) >= _LEAST_SIZE and onednn.is_available()


def _as_rows(x: Tensor) -> tuple[int, int]:
    """The shape [rows, width] under which a kernel sees `x`."""
    *leading, width = x.shape
    return math.prod(leading), width


@differentiable
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, *, epsilon: float) -> Result:
    x = contiguous(x)
    shape = _as_rows(x)
    result = empty_like(x)
    shared = {Role.INPUT: x, Role.SCALE: weight, Role.SHIFT: bias}
    shared |= {role: empty_like(x, shape[:1]) for role in (Role.MEAN, Role.VARIANCE)}
    settings = shape, shape, shape[:1], epsilon, onednn.SCALE_AND_SHIFT
    kernel = "layer_normalization"
    onednn.run(f"{kernel}_forward", (onednn.FORWARD, *settings), shared | {Role.OUTPUT: result})

    def gradients(gradient: Tensor) -> Sequence[Any]:
        found = {Role.INPUT_GRAD: x, Role.SCALE_GRAD: weight, Role.SHIFT_GRAD: bias}
        found = {role: empty_like(tensor) for role, tensor in found.items()}
        tensors = shared | found | {Role.OUTPUT_GRAD: contiguous(gradient)}
        onednn.run(f"{kernel}_backward", (onednn.BACKWARD, shape, *settings, None), tensors)
        return list(found.values())

    return result, gradients


@differentiable
def _activation(x: Tensor, *, function: int) -> Result:
    x = contiguous(x)
    shape = _as_rows(x)
    result = empty_like(x)
    settings = shape, shape, 1.0, 0.0  # SiLU is x * sigmoid(1.0 * x). The 0.0 is not used.
    tensors = {Role.INPUT: x, Role.OUTPUT: result}
    onednn.run("eltwise_forward", (onednn.FORWARD, function, *settings), tensors)

    def gradients(gradient: Tensor) -> Sequence[Any]:
        x_grad = empty_like(x)
        tensors = {Role.INPUT: x, Role.OUTPUT_GRAD: contiguous(gradient), Role.INPUT_GRAD: x_grad}
        onednn.run("eltwise_backward", (function, shape, *settings, None), tensors)
        return [x_grad]

    return result, gradients


silu = functools.partial(_activation, function=onednn.SILU)
gelu = functools.partial(_activation, function=onednn.GELU)


@differentiable
def softmax(x: Tensor) -> Result:
    shape = _as_rows(x)
    result = empty_like(x)
    tensors = {Role.INPUT: contiguous(x), Role.OUTPUT: result}
    onednn.run("softmax_forward", (onednn.FORWARD, onednn.SOFTMAX, shape, shape, 1), tensors)
    weights = view(result)

    def gradients(gradient: Tensor) -> Sequence[Any]:
        # oneDNN's kernel for this is not vectorised for AVX2.
        grad, x_grad = view(gradient), empty_like(gradient)
        expected = np.einsum("...i,...i->...", grad, weights)[..., None]
        np.subtract(grad, expected, out=view(x_grad))
        view(x_grad)[...] *= weights
        return [x_grad]

    return result, gradients
