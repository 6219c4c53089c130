"""HiFi-GAN's generator (Kong et al. 2020, arXiv 2010.05646).

Its layers take the fast layout of `modules/convolutions.py`. What lies between them works on
single numbers, and so in any layout.
"""

import functools
from collections.abc import Sequence

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...audio.mel import Mel
from ...audio.statistics import Statistics
from ...modules.convolutions import (
    convolve_in_fast_layout,
    normalised_weight,
    to_fast_layout,
    upsample_in_fast_layout,
)
from ...modules.pieces import map_small_members
from ...modules.precision import at_least_fp32, cast
from ...modules.spectra import constant
from .settings import GeneratorSettings

SLOPE = 0.1  # of the leaky ReLUs


class Weights(nn.Layer):
    """A convolution's kernel and bias.

    With weight normalisation, each row of the kernel is a length `weight_g` and a direction
    `weight_v`. Paddle's own `weight_norm` works through a hook, and holds a stale copy of the
    weight. With `is_plain`, the kernel is just `weight`.
    """

    def __init__(self, shape: list[int], biases: int, fan_in: float, is_plain: bool) -> None:
        super().__init__()
        self.is_plain = is_plain
        # The deviation of PyTorch's default, with which the paper's models were trained.
        deviation = (3 * fan_in) ** -0.5
        normal = nn.initializer.Normal(std=deviation)
        if is_plain:
            self.weight = self.create_parameter(shape, normal)
        else:
            length = nn.initializer.Constant(deviation * float(np.prod(shape[1:])) ** 0.5)
            self.weight_g = self.create_parameter(shape[:1], length)
            self.weight_v = self.create_parameter(shape, normal)
        self.bias = self.create_parameter([biases], is_bias=True) if biases else None

    def kernel(self) -> Tensor:
        if self.is_plain:
            return self.weight
        return normalised_weight(self.weight_v, self.weight_g)


class Conv(Weights):
    """A convolution that keeps the length at a stride of 1."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        is_plain: bool = False,
        has_bias: bool = True,
    ) -> None:
        shape = [outputs, inputs // groups, size]
        super().__init__(shape, outputs if has_bias else 0, inputs // groups * size, is_plain)
        self.stride = stride
        self.dilation = dilation
        self.groups = groups

    def forward(self, x: Tensor) -> Tensor:
        return convolve_in_fast_layout(
            x, self.kernel(), self.bias, self.stride, self.dilation, self.groups
        )


class Upsample(Weights):
    """A transposed convolution that makes the signal `scale` times as long."""

    def __init__(self, inputs: int, outputs: int, scale: int, is_plain: bool) -> None:
        super().__init__([inputs, outputs, 2 * scale], outputs, 2 * inputs, is_plain)
        self.scale = scale

    def forward(self, x: Tensor) -> Tensor:
        return upsample_in_fast_layout(x, self.kernel(), self.bias, self.scale)


class ResidualBlock(nn.Layer):
    def __init__(
        self, channels: int, size: int, dilations: Sequence[int], second: bool, is_plain: bool
    ) -> None:
        super().__init__()
        conv = functools.partial(Conv, channels, channels, size, is_plain=is_plain)
        self.dilated = nn.LayerList(conv(dilation=dilation) for dilation in dilations)
        self.second = nn.LayerList(conv() for _ in dilations if second)

    def forward(self, x: Tensor) -> Tensor:
        for number, dilated in enumerate(self.dilated):
            y = dilated(F.leaky_relu(x, SLOPE))
            if len(self.second):
                y = self.second[number](F.leaky_relu(y, SLOPE))
            x = x + y
        return x


class Generator(nn.Layer):
    """Upsamples vectors of `inputs` numbers to `hop_length` samples each.

    With `is_plain` it is laid out as in an exported VITS: without weight normalisation, and
    without a bias in the last layer.
    """

    def __init__(
        self, settings: GeneratorSettings, inputs: int, hop_length: int, is_plain: bool = False
    ) -> None:
        super().__init__()
        scales = settings.scales_for(hop_length)
        widths = [settings.channels // 2**stage for stage in range(len(scales) + 1)]
        shapes = list(zip(settings.block_kernels, settings.block_dilations, strict=True))
        self.blocks_per_stage = len(shapes)
        self.input = Conv(inputs, widths[0], settings.kernel, is_plain=is_plain)
        self.upsamples = nn.LayerList(
            Upsample(widths[stage], widths[stage + 1], scale, is_plain)
            for stage, scale in enumerate(scales)
        )
        self.blocks = nn.LayerList(
            ResidualBlock(width, size, dilations, settings.second_convolution, is_plain)
            for width in widths[1:]
            for size, dilations in shapes
        )
        self.output = Conv(widths[-1], 1, settings.kernel, is_plain=is_plain, has_bias=not is_plain)

    def generate(self, x: Tensor, offset: Tensor | None = None) -> Tensor:
        """[batch, frames, inputs] -> [batch, frames * hop_length].

        `offset` [batch, 1, channels] is added after the first layer.
        """
        x = self.input(to_fast_layout(x))
        if offset is not None:
            x = x + to_fast_layout(offset)
        return map_small_members(self._to_samples, x)

    def _to_samples(self, x: Tensor) -> Tensor:
        count = self.blocks_per_stage
        for stage, upsample in enumerate(self.upsamples):
            x = upsample(F.leaky_relu(x, SLOPE))
            x = paddle.add_n([self.blocks[stage * count + n](x) for n in range(count)]) / count
        # The last activation has the default slope, in the paper's code as in PaddleSpeech.
        return at_least_fp32(self.output(F.leaky_relu(x, 0.01))).tanh().flatten(1)


class HifiGan(Generator):
    """`statistics` are those of the log mel, which the network normalises itself."""

    def __init__(self, settings: GeneratorSettings, mel: Mel, statistics: Statistics) -> None:
        super().__init__(settings, mel.mel_bins, mel.hop_length)
        constant(self, "mean", statistics.mean)
        constant(self, "deviation", statistics.deviation)

    def forward(self, log_mel: Tensor) -> Tensor:
        """[batch, frames, mel_bins] -> [batch, frames * hop_length]."""
        normalised = (at_least_fp32(log_mel) - self.mean) / self.deviation
        return self.generate(cast(normalised, log_mel.dtype))
