"""Which frames belong to which token."""

import paddle
from paddle import Tensor

from ...modules import monotonic
from ...modules.precision import at_least_fp32, without_autocast
from ...runtime.device import upload
from .layers import Gaussian


def align(flowed: Tensor, frame_lengths: Tensor, prior: Gaussian, token_lengths: Tensor) -> Tensor:
    """The likeliest monotonic alignment.

    Args:
        flowed: the latent vectors after the flow, [batch, frames, width].
        frame_lengths: each utterance's frames, which are at least as many as its tokens.
        prior: each token's distribution, [batch, tokens, width].
        token_lengths: each utterance's tokens.

    Returns:
        Each token's frames, [batch, tokens] in int64.
    """
    with paddle.no_grad(), without_autocast():
        flowed, precision = at_least_fp32(flowed), (prior.log_deviation * -2).exp()
        weighted = prior.mean * precision
        # The log density, multiplied out, so that no [frames, tokens, width] tensor is needed.
        scores = paddle.matmul(flowed, weighted, transpose_y=True)
        scores -= paddle.matmul(flowed * flowed, precision * 0.5, transpose_y=True)
        scores -= (prior.mean * weighted * 0.5 + prior.log_deviation).sum(2).unsqueeze(1)
    return upload(monotonic.search(scores.numpy(), frame_lengths.numpy(), token_lengths.numpy()))


def expand(prior: Gaussian, durations: Tensor, frames: int | Tensor) -> Gaussian:
    """Repeat each token's distribution for its `durations`, and pad to `frames` with zeros."""
    ends = durations.cumsum(1).unsqueeze(1)
    times = paddle.arange(frames, dtype=durations.dtype).unsqueeze([0, 2])
    is_within = paddle.logical_and(times >= ends - durations.unsqueeze(1), times < ends)
    path = is_within.astype(prior.mean.dtype)
    with without_autocast():
        return Gaussian(paddle.matmul(path, prior.mean), paddle.matmul(path, prior.log_deviation))
