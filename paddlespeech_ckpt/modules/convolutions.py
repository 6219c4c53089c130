"""Convolutions over time.

The fast layout of a signal is [batch, time, channels] on a CPU, and [batch, channels, time] on
other devices and in an export. A stack of convolutions saves transposes if it stays in that layout.
"""

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from . import kernels
from .kernels import cpu, cpu_convolutions
from .precision import at_least_fp32, cast

_EPSILON = 1e-12


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, dilation: int, groups: int
) -> Tensor:
    """Convolve [batch, time, channels] with `weight` [outputs, inputs / groups, size].

    An odd size gives ceil(time / stride) positions.
    """
    outputs, group_inputs, size = weight.shape
    if kernels.on_cpu(x) and size % 2:
        offsets = paddle.zeros([outputs], x.dtype) if bias is None else bias
        if stride == 1 and groups == 1:
            return cpu_convolutions.convolution(x, weight, offsets, dilation)
        if stride == 1 and groups == outputs and group_inputs == 1:
            return cpu.depthwise(x, weight, offsets, dilation=dilation)
        if dilation == 1 and groups == 1:
            return cpu.convolution(x, weight, offsets, stride)
    padding = size // 2 * dilation
    y = F.conv1d(x.transpose([0, 2, 1]), weight, bias, stride, padding, dilation, groups)
    return y.transpose([0, 2, 1])


def convolve_unpadded(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """Convolve [batch, time, inputs] with `weight` [size, inputs, outputs], without padding."""
    if kernels.on_cpu(x) and x.stop_gradient:
        return cpu_convolutions.unpadded(x, weight, bias, stride)
    y = F.conv1d(x.transpose([0, 2, 1]), weight.transpose([2, 1, 0]), bias, stride)
    return y.transpose([0, 2, 1])


def to_fast_layout(x: Tensor) -> Tensor:
    """[batch, time, channels] -> the fast layout."""
    return x if kernels.on_cpu(x) else x.transpose([0, 2, 1])


def convolve_in_fast_layout(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, dilation: int, groups: int
) -> Tensor:
    """As `convolve`, from the fast layout to the fast layout."""
    if kernels.on_cpu(x):
        return convolve(x, weight, bias, stride, dilation, groups)
    return F.conv1d(x, weight, bias, stride, weight.shape[2] // 2 * dilation, dilation, groups)


def upsample_in_fast_layout(x: Tensor, weight: Tensor, bias: Tensor, scale: int) -> Tensor:
    """A transposed convolution by [inputs, outputs, 2 * scale], to `scale` times the length."""
    if kernels.on_cpu(x):
        return cpu_convolutions.upsample(x, weight, bias)
    y = F.conv1d_transpose(x, weight, bias, scale)
    return y[:, :, (scale + 1) // 2 : -(scale // 2)]


def normalised_weight(direction: Tensor, length: Tensor) -> Tensor:
    """Weight normalisation: scale each row of `direction` [rows, a, b] to its `length` [rows]."""
    if kernels.on_cpu(direction):
        return cpu_convolutions.normalised_rows(direction, length, epsilon=_EPSILON)
    rows = at_least_fp32(direction)
    norms = ((rows * rows).sum([1, 2]) + _EPSILON).sqrt()
    scales = at_least_fp32(length) / norms
    return cast(rows * scales.reshape([-1, 1, 1]), direction.dtype)
