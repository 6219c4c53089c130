"""The parts of VITS's objective that are its own. The rest is the GAN objective."""

import paddle
from paddle import Tensor

from ...modules.masks import zero_padding
from .layers import Gaussian


def kl_divergence(flowed: Tensor, posterior: Gaussian, prior: Gaussian, lengths: Tensor) -> Tensor:
    """The posterior's divergence from the prior, per frame, as estimated from one draw.

    Args:
        flowed: that draw from the posterior, after the flow: [batch, frames, width].
        posterior: each frame's.
        prior: each frame's, as `alignment.expand` gives it.
        lengths: each utterance's frames.
    """
    distance = (flowed - prior.mean) * (-prior.log_deviation).exp()
    terms = prior.log_deviation - posterior.log_deviation + (distance * distance - 1) * 0.5
    return zero_padding(terms, lengths).sum() / lengths.sum().astype(terms.dtype)


def segments(x: Tensor, starts: Tensor, frames: int) -> Tensor:
    """[batch, length, width] -> [batch, frames, width], from each utterance's start on."""
    firsts = paddle.arange(len(x), dtype=starts.dtype) * x.shape[1] + starts
    rows = firsts.unsqueeze(1) + paddle.arange(frames, dtype=starts.dtype).unsqueeze(0)
    return paddle.gather(x.flatten(0, 1), rows.flatten()).reshape([len(x), frames, -1])
