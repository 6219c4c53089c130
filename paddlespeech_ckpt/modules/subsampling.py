"""The convolutional front ends of the recognisers, which reduce the number of frames."""

import math

import paddle.nn.functional as F
from paddle import Tensor, nn

from . import kernels
from .kernels import cpu, cpu_convolutions, cpu_separable
from .layers import Linear, TimeConv
from .masks import real_frames, zero_padding


def front_end(features: int, width: int, factor: int, planes: int | None) -> nn.Layer:
    """Build a subsampling layer: 2-D convolutions with `planes` channels, or else 1-D ones.

    The layer maps [batch, frames, features] and lengths to [batch, ceil(frames / factor), width]
    and the new lengths.
    """
    strides = (factor // 2, 2) if factor >= 4 else (factor, 1)
    if planes:
        return OverTimeAndFrequency(features, width, strides, planes)
    return OverTime(features, width, strides)


def _projection(inputs: int, width: int) -> Linear:
    """Without a bias at first, masked frames would reach a LayerNorm as zeros.

    It would divide them by the root of its epsilon, and so give gradients many times too large.
    """
    return Linear(inputs, width, bias_attr=nn.initializer.Normal(std=0.1))


class OverTime(nn.Layer):
    def __init__(self, features: int, width: int, strides: tuple[int, int]) -> None:
        super().__init__()
        self.strides = strides
        self.convolutions = nn.LayerList(
            TimeConv(inputs, width, 5, stride=stride, gain=2**0.5)
            for inputs, stride in zip((features, width), strides, strict=True)
        )

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        for number, stride in enumerate(self.strides):
            x = F.relu(self.convolutions[number](zero_padding(x, lengths)))
            lengths = (lengths + (stride - 1)) // stride
        return x, lengths


class OverTimeAndFrequency(nn.Layer):
    """2-D convolutions. Sharing filters across frequencies helps with unseen speakers."""

    def __init__(self, features: int, width: int, strides: tuple[int, int], planes: int) -> None:
        super().__init__()
        self.factor = math.prod(strides)
        self.first = nn.Conv2D(1, planes, 5, (strides[0], 2), 2, bias_attr=False)
        # This convolution is causal, so it never reads the first one's output for the padding.
        self.second = nn.Conv2D(planes, planes, 3, (strides[1], 2), [2, 0, 1, 1], bias_attr=False)
        self.output = _projection(planes * math.ceil(features / 4), width)

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x = F.relu(self.second(F.relu(self.first(zero_padding(x, lengths).unsqueeze(1)))))
        x = self.output(x.transpose([0, 2, 1, 3]).flatten(2))
        return x, (lengths + (self.factor - 1)) // self.factor


class UnpaddedSubsampling(nn.Layer):
    """WeNet's front end: two unpadded 3x3 convolutions of stride 2, and a linear layer."""

    def __init__(self, features: int, planes: int, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2D(1, planes, 3, 2)
        self.second = nn.Conv2D(planes, planes, 3, 2)
        self.output = Linear((features - 3) // 4 * planes, width)

    def forward(self, features: Tensor) -> Tensor:
        """[batch, frames, features] -> [batch, (frames - 3) // 4, width]."""
        if kernels.on_cpu(features) and features.stop_gradient:
            x = cpu_convolutions.subsample(features.numpy(), self.first, self.second)
            return self.output(x)
        x = F.relu(self.second(F.relu(self.first(features.unsqueeze(1)))))
        return self.output(x.transpose([0, 2, 3, 1]).flatten(2))


class SeparableSubsampling(nn.Layer):
    """FastConformer's front end: 3x3 convolutions of stride 2, separable after the first."""

    def __init__(self, features: int, planes: int, width: int, factor: int) -> None:
        super().__init__()
        further = range(int(math.log2(factor)) - 1)
        self.first = nn.Conv2D(1, planes, 3, 2, 1)
        # Paddle's default counts the inputs of all groups, and would let the signal fade.
        keeping_size = nn.initializer.Normal(std=1 / 3)
        self.depthwise = nn.LayerList(
            nn.Conv2D(planes, planes, 3, 2, 1, groups=planes, weight_attr=keeping_size)
            for _ in further
        )
        self.pointwise = nn.LayerList(nn.Conv2D(planes, planes, 1) for _ in further)
        self.output = _projection(planes * math.ceil(features / factor), width)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if kernels.on_cpu(features) and features.stop_gradient:
            return self._on_cpu(features, lengths)
        x = F.relu(self.first(_without_padding(features.unsqueeze(1), lengths)))
        lengths = (lengths + 1) // 2
        for number, depthwise in enumerate(self.depthwise):
            x = F.relu(self.pointwise[number](depthwise(_without_padding(x, lengths))))
            lengths = (lengths + 1) // 2
        return self.output(x.transpose([0, 2, 1, 3]).flatten(2)), lengths

    def _on_cpu(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x = cpu_separable.first_planes(features, lengths.numpy(), self.first)
        lengths = (lengths + 1) // 2
        for layers in zip(self.depthwise, self.pointwise, strict=True):
            x = cpu_separable.next_planes(x, lengths.numpy(), *layers)
            lengths = (lengths + 1) // 2
        return self.output(cpu.swap_axes(F.relu(x), axes=(2, 3)).flatten(2)), lengths


def _without_padding(x: Tensor, lengths: Tensor) -> Tensor:
    """Set the padding of [batch, planes, frames, bins] to zero."""
    return x * real_frames(lengths, x.shape[2]).unsqueeze([1, 3]).astype(x.dtype)
