"""Which frames belong to which token."""

import paddle
from paddle import Tensor

from ...modules.alignment import alignment_path, best_durations
from ...modules.precision import cast, without_autocast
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
    inputs = [flowed, prior.mean, prior.log_deviation]
    return best_durations(_scores, inputs, frame_lengths, token_lengths)


def _scores(flowed: Tensor, mean: Tensor, log_deviation: Tensor) -> Tensor:
    """Log densities [batch, frames, tokens] up to a constant, multiplied out to save memory."""
    precision = (log_deviation * -2).exp()
    weighted = mean * precision
    return (
        paddle.matmul(flowed, weighted, transpose_y=True)
        - paddle.matmul(flowed * flowed, precision * 0.5, transpose_y=True)
        - (mean * weighted * 0.5 + log_deviation).sum(2).unsqueeze(1)
    )


def expand(prior: Gaussian, durations: Tensor, frames: int | Tensor) -> Gaussian:
    """Repeat each token's distribution for its `durations`, and pad to `frames` with zeros."""
    path = cast(alignment_path(durations, frames), prior.mean.dtype)
    with without_autocast():
        return Gaussian(paddle.matmul(path, prior.mean), paddle.matmul(path, prior.log_deviation))
