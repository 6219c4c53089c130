"""Monotonic rational-quadratic splines (Durkan et al. 2019, arXiv 1906.04032)."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor

BINS = 10
PARAMETERS = 3 * BINS - 1  # the bins' widths and heights, and the slopes between the bins
_BOUND = 5.0  # Outside [-bound, bound] a spline is the identity.
_LEAST = 1e-3  # of a slope, and of a bin's share of the width and of the height


def _knots(logits: Tensor) -> Tensor:
    """[..., bins] -> the bins' edges [..., bins + 1], from -bound to bound."""
    shares = F.softmax(logits) * (1 - _LEAST * BINS) + _LEAST
    inner = shares.cumsum(2)[:, :, :-1] * (2 * _BOUND) - _BOUND
    bound = paddle.ones_like(logits[:, :, :1]).detach() * _BOUND
    return paddle.concat([-bound, inner, bound], axis=2)


def _softplus(x: Tensor) -> Tensor:
    """`F.softplus`, which paddle2onnx refuses."""
    return (x.clip(max=20).exp() + 1).log() + F.relu(x - 20)


class Spline:
    """One increasing function for each position of [batch, length, 1].

    Args:
        parameters: [batch, length, PARAMETERS].
        temperature: by which the logits of the widths and heights are divided.
    """

    def __init__(self, parameters: Tensor, temperature: float) -> None:
        widths, heights, slopes = parameters.split([BINS, BINS, BINS - 1], axis=2)
        self._xs = _knots(widths / temperature)
        self._ys = _knots(heights / temperature)
        one = paddle.ones_like(slopes[:, :, :1]).detach()
        self._slopes = paddle.concat([one, _softplus(slopes) + _LEAST, one], axis=2)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The value at `x`, and the log of the slope there."""
        inside = x.clip(-_BOUND, _BOUND)
        left, width, bottom, height, first, last = self._bin_of(inside, self._xs)
        slope = height / width
        t = (inside - left) / width
        middle = t * (1 - t)
        denominator = slope + (first + last - 2 * slope) * middle
        y = bottom + height * (slope * t * t + first * middle) / denominator
        numerator = last * t * t + 2 * slope * middle + first * (1 - t) * (1 - t)
        # At the bounds the value is the bound and the slope is 1, so the identity joins on.
        return y + (x - inside), numerator.log() + 2 * (slope / denominator).log()

    def inverse(self, y: Tensor) -> Tensor:
        """The position at which the value is `y`."""
        inside = y.clip(-_BOUND, _BOUND)
        left, width, bottom, height, first, last = self._bin_of(inside, self._ys)
        slope = height / width
        rise = inside - bottom
        # The share t of the bin's width solves a t^2 + b t = c.
        b = height * first - rise * (first + last - 2 * slope)
        a = height * slope - b
        c = slope * rise
        t = 2 * c / (b + (b * b + 4 * a * c).clip(min=0).sqrt())
        return left + t * width + (y - inside)

    def _bin_of(self, value: Tensor, knots: Tensor) -> tuple[Tensor, ...]:
        """The left edge, width, bottom, height and two slopes of the bin that holds `value`."""
        is_beyond = (value >= knots[:, :, 1:-1]).astype(value.dtype)
        one = paddle.ones_like(value)
        chosen = paddle.concat([one, is_beyond], axis=2) - paddle.concat([is_beyond, 0 * one], 2)
        chosen = chosen.detach()
        left, right, bottom, top, first, last = [
            (chosen * part).sum(2, keepdim=True)
            for table in (self._xs, self._ys, self._slopes)
            for part in (table[:, :, :-1], table[:, :, 1:])
        ]
        return left, right - left, bottom, top - bottom, first, last
