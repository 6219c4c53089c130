"""Learns which frames belong to which token while the voice trains.

After Badlani et al. 2021 (arXiv 2108.10447): a forward-sum loss with a diagonal prior, then a
monotonic search. The score of a frame is its likelihood under a Gaussian that the token predicts,
where the paper takes a softmax over tokens; with a likelihood no token gains by swallowing its
neighbours' frames.
"""

import numpy as np
import paddle
from paddle import Tensor, nn

from ..runtime.device import upload
from ..runtime.spans import span
from . import monotonic
from .layers import Linear, TimeConv
from .masks import zero_padding

_WIDTH = 64
_SHARPNESS = 0.3  # neighbouring frames are far from independent, so their evidence is discounted


class Aligner(nn.Layer):
    def __init__(self, tokens: int, features: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, _WIDTH, weight_attr=nn.initializer.Normal())
        self.context = TimeConv(_WIDTH, _WIDTH // 4, 3)
        # Zero weights make all tokens alike, so that the prior alone decides at first.
        self.gaussians = Linear(_WIDTH + _WIDTH // 4, 2 * features, nn.initializer.Constant(0))

    def forward(
        self, tokens: Tensor, token_lengths: Tensor, frames: Tensor, frame_lengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        """[batch, tokens], [batch, frames, features] -> durations [batch, tokens], and the loss."""
        x = zero_padding(self.embedding(tokens), token_lengths)
        x = paddle.concat([x, paddle.tanh(self.context(x))], axis=-1)
        with paddle.amp.auto_cast(False):
            scores = _SHARPNESS * _log_likelihoods(
                frames, *self.gaussians(x.astype("float32")).split(2, -1)
            )
        lengths = frame_lengths.numpy(), token_lengths.numpy()
        guided = scores.numpy()
        for row, n, m in zip(guided, *lengths, strict=True):
            row[:n, :m] += monotonic.diagonal_prior(n, m)
        totals, posteriors = monotonic.forward_sum(guided, *lengths)
        with span("search"):
            durations = monotonic.search(guided, *lengths)
        # This has the value of the forward sum and, the posteriors being constants, its gradient.
        expected = (scores * upload(posteriors)).sum()
        total = expected - expected.detach() + float(totals.sum())
        count = float(np.sum(lengths[0])) * frames.shape[2] * _SHARPNESS
        return upload(durations), -total / count


def _log_likelihoods(frames: Tensor, means: Tensor, spreads: Tensor) -> Tensor:
    """[batch, frames, tokens], up to a constant, as one matrix product."""
    log_deviations = 1.5 * paddle.tanh(spreads / 1.5)  # a silent token must not shrink to a point
    precisions = paddle.exp(-2 * log_deviations)
    offsets = (-0.5 * means**2 * precisions - log_deviations).sum(-1, keepdim=True)
    powers = paddle.concat([frames**2, frames, paddle.ones_like(frames[:, :, :1])], axis=-1)
    weights = paddle.concat([-0.5 * precisions, means * precisions, offsets], axis=-1)
    return paddle.matmul(powers, weights, transpose_y=True)
