"""Basic layers, which use the faster implementations of `cpu_forms` on a CPU."""

from collections.abc import Callable

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ..training.step.freezing import layer_norm
from .kernels import cpu as cpu_forms
from .kernels import cpu_convolutions
from .kernels import onednn as onednn_forms
from .masks import real_frames
from .precision import at_least_fp32, cast

_LARGEST_EPSILON = 1e-3  # that Paddle's LayerNorm takes


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return paddle.matmul(x, self.weight)
        if cpu_forms.applies_to(x):
            return cpu_forms.linear(x, self.weight, self.bias)
        return F.linear(x, self.weight, self.bias)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        epsilon = float(self._epsilon)
        if self.training and onednn_forms.applies_to(x):  # Only Paddle's backward kernel is slow.
            return onednn_forms.layer_norm(x, self.weight, self.bias, epsilon=epsilon)
        if epsilon > _LARGEST_EPSILON:  # Scaling the variance and epsilon alike changes nothing.
            x, epsilon = x * (1e-5 / epsilon) ** 0.5, 1e-5
        return layer_norm(self, x, epsilon)


class Silu(nn.Layer):
    def forward(self, x: Tensor) -> Tensor:
        return silu(x)


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p):
            return x
        return cpu_forms.dropout(x, self.p) if cpu_forms.applies_to(x) else F.dropout(x, self.p)


class TimeConv(nn.Layer):
    """A convolution over [batch, frames, channels] that gives ceil(frames / stride) frames.

    The kernel size must be odd. With `depthwise`, each channel is convolved separately.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        *,
        stride: int = 1,
        dilation: int = 1,
        depthwise: bool = False,
        gain: float = 1,
    ) -> None:
        super().__init__()
        self.padding = kernel // 2 * dilation
        self.stride, self.dilation = stride, dilation
        self.groups = inputs if depthwise else 1
        group_inputs = inputs // self.groups
        initializer = nn.initializer.Normal(std=gain * (group_inputs * kernel) ** -0.5)
        self.weight = self.create_parameter([outputs, group_inputs, kernel], initializer)
        self.bias = self.create_parameter([outputs], is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        weight, bias, stride, dilation = self.weight, self.bias, self.stride, self.dilation
        if cpu_forms.applies_to(x):
            if stride == 1 and self.groups == 1:
                return cpu_convolutions.convolution(x, weight, bias, dilation)
            if stride == 1:
                return cpu_forms.depthwise(x, weight, bias, dilation=dilation)
            if dilation == 1 and self.groups == 1:
                return cpu_forms.convolution(x, weight, bias, stride)
        x = x.transpose([0, 2, 1])
        y = F.conv1d(x, weight, bias, stride, self.padding, dilation, self.groups)
        return y.transpose([0, 2, 1])


def gelu(x: Tensor) -> Tensor:
    """The exact GELU, not its approximation by tanh."""
    return onednn_forms.gelu(x) if onednn_forms.applies_to(x) else F.gelu(x)


def silu(x: Tensor) -> Tensor:
    return onednn_forms.silu(x) if onednn_forms.applies_to(x) else F.silu(x)


def softmax(x: Tensor) -> Tensor:
    """Over the last axis."""
    return onednn_forms.softmax(x) if onednn_forms.applies_to(x) else F.softmax(x)


def project(x: Tensor, table: Tensor) -> Tensor:
    """[..., width] -> [..., rows]: the dot product with each row of `table`."""
    return paddle.matmul(x, table, transpose_y=True)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """[rows, classes] and [rows] -> each row's loss, in fp32 at least."""
    return F.cross_entropy(at_least_fp32(logits), targets, reduction="none").flatten()


def text_cross_entropy(
    to_logits: Callable[[Tensor], Tensor], states: Tensor, targets: Tensor, lengths: Tensor
) -> Tensor:
    """The summed cross-entropy of `targets` [batch, n] within their `lengths`.

    `to_logits` is the output layer, and `states` [batch, n, width] are its inputs.
    """
    is_real = real_frames(lengths, targets.shape[1]).astype("float32").flatten()
    states = states.flatten(0, 1)
    targets = targets.flatten()
    if cpu_forms.applies_to(states):
        # The output layer is the largest matrix, so the padding is kept away from it. A GPU would
        # have to wait for the number of real rows.
        rows = is_real.nonzero().flatten()
        logits = to_logits(paddle.gather(states, rows))
        return cross_entropy(logits, paddle.gather(targets, rows)).sum()
    losses = cross_entropy(to_logits(states), targets)
    return (losses * is_real.astype(losses.dtype)).sum()


def add_to_each(x: Tensor, table: Tensor) -> Tensor:
    """Add `table` [length, width] to each member of `x` [batch, length, width]."""
    if cpu_forms.applies_to(x) and table.stop_gradient:
        return cpu_forms.add_constant(x, constant=table)
    return x + cast(table, x.dtype)


def add_constant(x: Tensor, constant: Tensor) -> Tensor:
    """`constant` is broadcast to the shape of `x`, and takes no gradient."""
    return cpu_forms.add_constant(x, constant=constant) if cpu_forms.applies_to(x) else x + constant


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Apply rotary positions: rotate [..., n, i] with [..., n, i + half] by `angles[n, i]`."""
    if cpu_forms.applies_to(x):
        return cpu_forms.rotate(x, angles=angles)
    cos, sin = angles.cos().astype(x.dtype), angles.sin().astype(x.dtype)
    a, b = x.split(2, axis=-1)
    return paddle.concat([a * cos - b * sin, a * sin + b * cos], axis=-1)
