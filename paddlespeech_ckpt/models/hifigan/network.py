"""HiFi-GAN's generator (Kong et al. 2020, arXiv 2010.05646)."""

from collections.abc import Sequence

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...audio.mel import Mel
from ...audio.statistics import Statistics
from ...modules.precision import at_least_fp32, cast
from ...modules.spectra import constant
from .settings import HifiGanSettings

SLOPE = 0.1  # of the leaky ReLUs


class WeightNorm(nn.Layer):
    """A kernel as a length `weight_g` and a direction `weight_v` for each of its rows.

    Paddle's own `weight_norm` works through a hook, and holds a stale copy of the weight.
    """

    def __init__(self, shape: list[int], outputs: int, fan_in: float) -> None:
        super().__init__()
        # The deviation of PyTorch's default, with which the paper's models were trained.
        deviation = (3 * fan_in) ** -0.5
        length = nn.initializer.Constant(deviation * float(np.prod(shape[1:])) ** 0.5)
        self.weight_g = self.create_parameter(shape[:1], length)
        self.weight_v = self.create_parameter(shape, nn.initializer.Normal(std=deviation))
        self.bias = self.create_parameter([outputs], is_bias=True)

    def kernel(self) -> Tensor:
        direction = at_least_fp32(self.weight_v)
        norms = ((direction * direction).sum([1, 2]) + 1e-12).sqrt()
        scales = at_least_fp32(self.weight_g) / norms
        return cast(direction * scales.reshape([-1, 1, 1]), self.weight_v.dtype)


class Conv(WeightNorm):
    """A convolution over [batch, channels, time], which keeps the length at a stride of 1."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__([outputs, inputs // groups, size], outputs, inputs // groups * size)
        self.stride, self.dilation, self.groups = stride, dilation, groups
        self.padding = size // 2 * dilation

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.kernel()
        return F.conv1d(x, kernel, self.bias, self.stride, self.padding, self.dilation, self.groups)


class Upsample(WeightNorm):
    """A transposed convolution: [batch, inputs, time] -> [batch, outputs, time * scale]."""

    def __init__(self, inputs: int, outputs: int, scale: int) -> None:
        super().__init__([inputs, outputs, 2 * scale], outputs, 2 * inputs)
        self.scale = scale

    def forward(self, x: Tensor) -> Tensor:
        y = F.conv1d_transpose(x, self.kernel(), self.bias, self.scale)
        return y[:, :, (self.scale + 1) // 2 : -(self.scale // 2)]


class ResidualBlock(nn.Layer):
    def __init__(self, channels: int, size: int, dilations: Sequence[int], second: bool) -> None:
        super().__init__()
        self.dilated = nn.LayerList(Conv(channels, channels, size, dilation=d) for d in dilations)
        self.second = nn.LayerList(Conv(channels, channels, size) for _ in dilations if second)

    def forward(self, x: Tensor) -> Tensor:
        for number, dilated in enumerate(self.dilated):
            y = dilated(F.leaky_relu(x, SLOPE))
            if len(self.second):
                y = self.second[number](F.leaky_relu(y, SLOPE))
            x = x + y
        return x


class HifiGan(nn.Layer):
    """`statistics` are those of the log mel, which the network normalises itself."""

    def __init__(self, settings: HifiGanSettings, mel: Mel, statistics: Statistics) -> None:
        super().__init__()
        constant(self, "mean", statistics.mean)
        constant(self, "deviation", statistics.deviation)
        scales = settings.scales_for(mel.hop_length)
        widths = [settings.channels // 2**stage for stage in range(len(scales) + 1)]
        shapes = list(zip(settings.block_kernels, settings.block_dilations, strict=True))
        self.blocks_per_stage = len(shapes)
        self.input = Conv(mel.mel_bins, widths[0], settings.kernel)
        self.upsamples = nn.LayerList(map(Upsample, widths, widths[1:], scales))
        self.blocks = nn.LayerList(
            ResidualBlock(width, size, dilations, settings.second_convolution)
            for width in widths[1:]
            for size, dilations in shapes
        )
        self.output = Conv(widths[-1], 1, settings.kernel)

    def forward(self, log_mel: Tensor) -> Tensor:
        """[batch, frames, mel_bins] -> [batch, frames * hop_length]."""
        normalised = cast((at_least_fp32(log_mel) - self.mean) / self.deviation, log_mel.dtype)
        x, count = self.input(normalised.transpose([0, 2, 1])), self.blocks_per_stage
        for stage, upsample in enumerate(self.upsamples):
            x = upsample(F.leaky_relu(x, SLOPE))
            x = paddle.add_n([self.blocks[stage * count + n](x) for n in range(count)]) / count
        # The last activation has the default slope, in the paper's code as in PaddleSpeech.
        return at_least_fp32(self.output(F.leaky_relu(x, 0.01))).tanh().squeeze(1)
