"""The stochastic duration predictor: a flow from noise to the log of each token's frames."""

import math

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.layers import Dropout, LayerNorm, TimeConv, gelu
from ...modules.masks import zero_padding
from ...modules.precision import at_least_fp32, cast
from .layers import GAIN, Noise, noise_like, pointwise, speaker_projection
from .settings import VitsSettings
from .spline import PARAMETERS, Spline

_KERNEL = 3
_DILATIONS = (1, 3, 9)


class SeparableBlock(nn.Layer):
    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.depthwise = TimeConv(
            width, width, _KERNEL, dilation=dilation, depthwise=True, gain=GAIN
        )
        self.depthwise_norm = LayerNorm(width)
        self.pointwise = pointwise(width, width)
        self.pointwise_norm = LayerNorm(width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        y = gelu(self.depthwise_norm(self.depthwise(zero_padding(x, lengths))))
        return x + self.dropout(gelu(self.pointwise_norm(self.pointwise(y))))


class SeparableStack(nn.Layer):
    """Dilated depthwise-separable convolutions, between two linear layers."""

    def __init__(
        self, inputs: int, width: int, outputs: int, dropout: float, output_gain: float = GAIN
    ) -> None:
        super().__init__()
        self.input = pointwise(inputs, width)
        self.blocks = nn.LayerList(SeparableBlock(width, step, dropout) for step in _DILATIONS)
        self.output = pointwise(width, outputs, output_gain)

    def forward(self, x: Tensor, lengths: Tensor, condition: Tensor | None = None) -> Tensor:
        x = self.input(cast(x, self.input.weight.dtype))
        if condition is not None:
            x = x + condition
        for block in self.blocks:
            x = block(x, lengths)
        return self.output(x)


class SplineFlow(nn.Layer):
    """An invertible map of two numbers for each token. Each tensor is [batch, tokens, 1].

    After a shift and a scale, the two take turns: one chooses the spline that moves the other.
    """

    def __init__(self, width: int, couplings: int) -> None:
        super().__init__()
        self.temperature = width**0.5
        self.shift = self.create_parameter([2], is_bias=True)
        self.log_scale = self.create_parameter([2], is_bias=True)
        self.couplings = nn.LayerList(
            SeparableStack(1, width, PARAMETERS, 0, output_gain=0) for _ in range(couplings)
        )

    def forward(
        self, a: Tensor, b: Tensor, lengths: Tensor, condition: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The two new numbers, and the log of the map's determinant."""
        a, b = (paddle.concat([a, b], 2) * self.log_scale.exp() + self.shift).split(2, axis=2)
        log_determinant = self.log_scale.sum()
        for coupling in self.couplings:
            moved, log_slope = self._spline(coupling(a, lengths, condition)).forward(b)
            a, b = moved, a
            log_determinant = log_slope + log_determinant
        return a, b, log_determinant

    def first_input(self, a: Tensor, b: Tensor, lengths: Tensor, condition: Tensor) -> Tensor:
        """The `a` that `forward` maps to these two. It does not depend on the first coupling."""
        for number in range(len(self.couplings) - 1, 0, -1):
            a, b = b, self._spline(self.couplings[number](b, lengths, condition)).inverse(a)
        return (b - at_least_fp32(self.shift)[:1]) * (-at_least_fp32(self.log_scale)[:1]).exp()

    def _spline(self, parameters: Tensor) -> Spline:
        return Spline(at_least_fp32(parameters), self.temperature)


class DurationPredictor(nn.Layer):
    """No gradient flows from here to the text encoder or to the speakers' vectors.

    A flow needs continuous values. So in training a second flow, which sees the durations, draws
    a fraction to take off each of them, and the second number that goes with it.
    """

    def __init__(self, settings: VitsSettings, speaker_width: int) -> None:
        super().__init__()
        width = settings.width
        dropout = settings.duration_dropout
        self.speaker = speaker_projection(speaker_width, width)
        self.text = SeparableStack(width, width, width, dropout)
        self.flow = SplineFlow(width, settings.duration_couplings)
        self.posterior = SeparableStack(1, width, width, dropout)
        self.posterior_flow = SplineFlow(width, settings.duration_couplings)

    def forward(
        self,
        hidden: Tensor,
        lengths: Tensor,
        speaker: Tensor | None,
        noise_scale: Tensor | float,
        noise: Noise | None = None,
    ) -> Tensor:
        """Draw each token's frames [batch, tokens], not yet rounded, and zero on the padding."""
        drawn = (noise or noise_like)(at_least_fp32(hidden[:, :, :2]))
        a, b = (drawn * noise_scale).split(2, axis=2)
        logs = self.flow.first_input(a, b, lengths, self._condition(hidden, lengths, speaker))
        return zero_padding(logs.exp(), lengths).squeeze(2)

    def loss(
        self,
        hidden: Tensor,
        lengths: Tensor,
        speaker: Tensor | None,
        durations: Tensor,
        noise: Noise = noise_like,
    ) -> Tensor:
        """A bound on the negative log-likelihood of `durations` [batch, tokens], per token."""
        condition = self._condition(hidden, lengths, speaker)
        frames = durations.astype(self.flow.shift.dtype).unsqueeze(2)
        drawn = noise(paddle.concat([frames, frames], 2)).split(2, axis=2)
        informed = condition + self.posterior(frames, lengths)
        logit, extra, log_determinant = self.posterior_flow(*drawn, lengths, informed)
        log_determinant = log_determinant + F.log_sigmoid(logit) + F.log_sigmoid(-logit)
        log_posterior = _log_normal(*drawn) - log_determinant
        logs = (frames - F.sigmoid(logit)).clip(min=1e-5).log()
        a, b, log_determinant = self.flow(logs, extra, lengths, condition)
        log_prior = _log_normal(a, b) + log_determinant - logs
        bounds = zero_padding(log_posterior - log_prior, lengths)
        return bounds.sum() / lengths.sum().astype(bounds.dtype)

    def _condition(self, hidden: Tensor, lengths: Tensor, speaker: Tensor | None) -> Tensor:
        if speaker is None or self.speaker is None:
            return self.text(hidden.detach(), lengths)
        return self.text(hidden.detach(), lengths, self.speaker(speaker.detach()))


def _log_normal(a: Tensor, b: Tensor) -> Tensor:
    """The log density of two independent standard normal numbers."""
    return (a * a + b * b) * -0.5 - math.log(2 * math.pi)
