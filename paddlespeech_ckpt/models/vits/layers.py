"""What the parts of VITS share. All sequences are [batch, length, width]."""

from collections.abc import Callable
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.layers import Linear, TimeConv
from ...modules.masks import zero_padding
from ...modules.precision import at_least_fp32, cast

GAIN = 3**-0.5  # of PyTorch's first weights, with which the paper's models were trained
_WAVENET_KERNEL = 5

# As `noise_like`, for which None stands: an export cannot trace a function as a default.
Noise = Callable[[Tensor], Tensor]


def noise_like(x: Tensor) -> Tensor:
    """Standard normal noise in the shape and the type of `x`."""
    return cast(paddle.randn(paddle.shape(x), "float32"), x.dtype)


class Gaussian(NamedTuple):
    """Independent normal distributions. Both tensors are [batch, length, width]."""

    mean: Tensor
    log_deviation: Tensor

    @classmethod
    def from_halves(cls, x: Tensor) -> "Gaussian":
        return cls(*at_least_fp32(x).split(2, axis=2))

    def sample(self, scale: Tensor | float = 1.0, noise: Noise | None = None) -> Tensor:
        """A random draw, with the deviations multiplied by `scale`."""
        return self.mean + (noise or noise_like)(self.mean) * scale * self.log_deviation.exp()


def pointwise(inputs: int, outputs: int, gain: float = GAIN) -> Linear:
    """A linear layer whose first weights have the deviation `gain / sqrt(inputs)`."""
    normal = nn.initializer.Normal(std=gain * inputs**-0.5)
    return Linear(inputs, outputs, normal if gain else nn.initializer.Constant(0))


def speaker_projection(speaker_width: int, outputs: int) -> Linear | None:
    """It is zero at first, so it can be added to a voice that was trained without speakers."""
    return pointwise(speaker_width, outputs, gain=0) if speaker_width else None


class WaveNet(nn.Layer):
    """Gated convolutions with residual and skip connections, between two linear layers.

    With an `output_gain` of 0 its result is zero at first. A `speaker_width` of 0 means none.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        width: int,
        layers: int,
        speaker_width: int,
        output_gain: float = GAIN,
    ) -> None:
        super().__init__()
        self.input = pointwise(inputs, width)
        self.speaker = speaker_projection(speaker_width, 2 * width * layers)
        self.gates = nn.LayerList(
            TimeConv(width, 2 * width, _WAVENET_KERNEL, gain=GAIN) for _ in range(layers)
        )
        # Each gives a residual and a skip connection, except that the last needs no residual.
        self.mixers = nn.LayerList(
            pointwise(width, width if n == layers - 1 else 2 * width) for n in range(layers)
        )
        self.output = pointwise(width, outputs, output_gain)

    def forward(self, x: Tensor, lengths: Tensor, speaker: Tensor | None) -> Tensor:
        """[batch, frames, inputs] -> [batch, frames, outputs], which is zero on the padding."""
        x = self.input(cast(x, self.input.weight.dtype))
        count = len(self.gates)
        offsets = None if self.speaker is None else self.speaker(speaker).split(count, axis=2)
        skips = []
        for number in range(count):
            y = self.gates[number](zero_padding(x, lengths))
            value, gate = (y if offsets is None else y + offsets[number]).split(2, axis=2)
            skip = self.mixers[number](value.tanh() * F.sigmoid(gate))
            if number < count - 1:
                residual, skip = skip.split(2, axis=2)
                x = x + residual
            skips.append(skip)
        return zero_padding(self.output(paddle.add_n(skips)), lengths)
