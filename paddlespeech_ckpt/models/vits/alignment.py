"""Which frames belong to which token."""

import paddle
from paddle import Tensor

from ...devices.device import host_tensor
from ...modules import monotonic
from ...modules.kernels import cpu as cpu_forms
from ...modules.kernels import monotonic_gpu
from ...modules.precision import without_autocast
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
    with paddle.no_grad():
        if cpu_forms.applies_to(flowed):
            arrays = (x.numpy() for x in (_scores(flowed, prior), frame_lengths, token_lengths))
            return host_tensor(monotonic.search(*arrays))
        # float64 also avoids TF32, which is too coarse for the large terms that must cancel.
        precise = Gaussian(*(x.astype("float64") for x in prior))
        scores = _scores(flowed.astype("float64"), precise)
        return monotonic_gpu.search(scores, frame_lengths, token_lengths)


def _scores(flowed: Tensor, prior: Gaussian) -> Tensor:
    """Log densities [batch, frames, tokens] up to a constant, multiplied out to save memory."""
    precision = (prior.log_deviation * -2).exp()
    weighted = prior.mean * precision
    return (
        paddle.matmul(flowed, weighted, transpose_y=True)
        - paddle.matmul(flowed * flowed, precision * 0.5, transpose_y=True)
        - (prior.mean * weighted * 0.5 + prior.log_deviation).sum(2).unsqueeze(1)
    )


def expand(prior: Gaussian, durations: Tensor, frames: int | Tensor) -> Gaussian:
    """Repeat each token's distribution for its `durations`, and pad to `frames` with zeros."""
    ends = durations.cumsum(1).unsqueeze(1)
    times = paddle.arange(frames, dtype=durations.dtype).unsqueeze([0, 2])
    is_within = paddle.logical_and(times >= ends - durations.unsqueeze(1), times < ends)
    path = is_within.astype(prior.mean.dtype)
    with without_autocast():
        return Gaussian(paddle.matmul(path, prior.mean), paddle.matmul(path, prior.log_deviation))
