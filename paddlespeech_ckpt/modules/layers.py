"""Basic layers and functions. Each chooses between Paddle's operators and those of `kernels/`."""

import math
from collections.abc import Callable

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ..devices.weights import is_halved
from ..training.step.freezing import layer_norm
from . import kernels
from .convolutions import convolve
from .kernels import cpu, onednn
from .masks import real_frames
from .precision import at_least_fp32, cast, matmul_dtype

_LARGEST_EPSILON = 1e-3  # that Paddle's LayerNorm takes


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight_for(x)
        if self.bias is None:
            return paddle.matmul(x, weight)
        if kernels.on_cpu(x):
            return cpu.linear(x, weight, self.bias)
        return F.linear(x, weight, self.bias)

    def weight_for(self, x: Tensor) -> Tensor:
        """The matrix to multiply `x` by. A frozen one in half precision is widened for fp32."""
        weight = self.weight
        return cast(weight, matmul_dtype(x)) if is_halved(weight) else weight


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        epsilon = float(self._epsilon)
        if self.training and onednn.can_take(x):  # Only Paddle's backward kernel is slow.
            return onednn.layer_norm(x, self.weight, self.bias, epsilon=epsilon)
        if epsilon > _LARGEST_EPSILON:  # Scaling the variance and epsilon alike changes nothing.
            x = x * (1e-5 / epsilon) ** 0.5
            epsilon = 1e-5
        return layer_norm(self, x, epsilon)


class Silu(nn.Layer):
    def forward(self, x: Tensor) -> Tensor:
        return silu(x)


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p):
            return x
        return cpu.dropout(x, self.p) if kernels.on_cpu(x) else F.dropout(x, self.p)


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
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.stride = stride
        self.dilation = dilation
        self.groups = inputs if depthwise else 1
        group_inputs = inputs // self.groups
        initializer = nn.initializer.Normal(std=gain * (group_inputs * kernel) ** -0.5)
        self.weight = self.create_parameter([outputs, group_inputs, kernel], initializer)
        self.bias = self.create_parameter([outputs], is_bias=True) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return convolve(x, self.weight, self.bias, self.stride, self.dilation, self.groups)


def gelu(x: Tensor) -> Tensor:
    """The exact GELU, not its approximation by tanh."""
    return onednn.gelu(x) if onednn.can_take(x) else F.gelu(x)


def tanh_gelu(x: Tensor) -> Tensor:
    """GELU as approximated by tanh."""
    if paddle.in_dynamic_mode():
        return F.gelu(x, approximate=True)
    # An export needs the formula, because paddle2onnx would write the exact GELU instead.
    return 0.5 * x * (1 + paddle.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def silu(x: Tensor) -> Tensor:
    return onednn.silu(x) if onednn.can_take(x) else F.silu(x)


def softmax(x: Tensor) -> Tensor:
    """Over the last axis."""
    return onednn.softmax(x) if onednn.can_take(x) else F.softmax(x)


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
    if kernels.on_cpu(states):
        # The output layer is the largest matrix, so the padding is kept away from it. A GPU would
        # have to wait for the number of real rows.
        rows = is_real.nonzero().flatten()
        logits = to_logits(paddle.gather(states, rows))
        return cross_entropy(logits, paddle.gather(targets, rows)).sum()
    losses = cross_entropy(to_logits(states), targets)
    return (losses * is_real.astype(losses.dtype)).sum()


def add_to_each(x: Tensor, table: Tensor) -> Tensor:
    """Add `table` [length, width] to each member of `x` [batch, length, width]."""
    if kernels.on_cpu(x) and table.stop_gradient:
        return cpu.add_constant(x, constant=table)
    return x + cast(table, x.dtype)


def add_constant(x: Tensor, constant: Tensor) -> Tensor:
    """`constant` is broadcast to the shape of `x`, and takes no gradient."""
    return cpu.add_constant(x, constant=constant) if kernels.on_cpu(x) else x + constant


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Apply rotary positions: `x * cos + swapped * sin`, with the last axis's halves swapped.

    The tables are [n, size] for `x` [..., n, size]. The first half of `sin` is negated.
    """
    if kernels.on_cpu(x):
        return cpu.rotate(x, cos=cos, sin=sin)
    first, second = x.split(2, axis=-1)
    return x * cast(cos, x.dtype) + paddle.concat([second, first], axis=-1) * cast(sin, x.dtype)
