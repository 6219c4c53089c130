"""Which frames belong to which token: finding the durations, and spreading tokens over frames."""

from collections.abc import Callable, Sequence

import numpy as np
import paddle
from paddle import Tensor

from ..devices.device import host_tensor, upload
from ..devices.spans import span
from . import kernels, monotonic
from .kernels import monotonic_gpu
from .precision import cast

# Gives the log likelihood of each frame under each token, [batch, frames, tokens].
Score = Callable[..., Tensor]


def best_durations(
    score: Score, inputs: Sequence[Tensor], frame_lengths: Tensor, token_lengths: Tensor
) -> Tensor:
    """Each token's frames [batch, tokens] in the best monotonic alignment by `score(*inputs)`."""
    with paddle.no_grad():
        if kernels.on_cpu(inputs[0]):
            scores = score(*inputs).numpy()
            durations = monotonic.search(scores, frame_lengths.numpy(), token_lengths.numpy())
            return host_tensor(durations)
        return monotonic_gpu.search(_in_float64(score, inputs), frame_lengths, token_lengths)


def durations_and_loss(
    score: Score,
    inputs: Sequence[Tensor],
    frame_lengths: Tensor,
    token_lengths: Tensor,
    frame_weight: float,
) -> tuple[Tensor, Tensor]:
    """As `best_durations`, but with a prior that favours the diagonal, and with a loss.

    The loss is the negative log of the sum over all alignments. It is divided by the batch's
    frames, each of which counts `frame_weight` times.
    """
    if kernels.on_accelerator(inputs[0]):
        scores = _in_float64(score, inputs)
        durations, total = _align_on_device(scores, frame_lengths, token_lengths)
        count = frame_lengths.sum().astype("float64") * frame_weight
        return durations, (-total / count).astype("float32")
    frames = frame_lengths.numpy()
    durations, total = _align_in_numpy(score(*inputs), frames, token_lengths.numpy())
    return durations, -total / (float(frames.sum()) * frame_weight)


def _in_float64(score: Score, inputs: Sequence[Tensor]) -> Tensor:
    # `monotonic_gpu` needs float64. It also avoids TF32, which is too coarse for the large terms
    # that must cancel in a score.
    return score(*(x.astype("float64") for x in inputs))


def _align_in_numpy(
    scores: Tensor, frames: np.ndarray, tokens: np.ndarray
) -> tuple[Tensor, Tensor]:
    with_prior = scores.numpy()
    for row, n, m in zip(with_prior, frames, tokens, strict=True):
        row[:n, :m] += monotonic.diagonal_prior(n, m)
    totals, posteriors = monotonic.forward_sum(with_prior, frames, tokens)
    with span("search"):
        durations = monotonic.search(with_prior, frames, tokens)
    return upload(durations), _with_gradient(float(totals.sum()), scores, upload(posteriors))


def _align_on_device(scores: Tensor, frames: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    with_prior = scores.detach() + monotonic_gpu.diagonal_prior(frames, tokens, scores.shape)
    totals, posteriors = monotonic_gpu.forward_sum(with_prior, frames, tokens)
    with span("search"):
        durations = monotonic_gpu.search(with_prior, frames, tokens)
    return durations, _with_gradient(totals.sum(), scores, posteriors)


def _with_gradient(total: Tensor | float, scores: Tensor, posteriors: Tensor) -> Tensor:
    """Return `total` as a tensor whose gradient with respect to `scores` is `posteriors`."""
    expected = (scores * posteriors).sum()
    return expected - expected.detach() + total


def alignment_path(durations: Tensor, frames: int | Tensor) -> Tensor:
    """[batch, tokens] -> float32 [batch, frames, tokens], 1 where a frame belongs to a token."""
    ends = durations.cumsum(1).unsqueeze(1)
    times = cast(paddle.arange(frames), ends.dtype).reshape([1, -1, 1])
    starts = ends - durations.unsqueeze(1)
    if kernels.on_cpu(durations):  # NumPy broadcasts ten times as fast.
        inside = (times.numpy() < ends.numpy()) & (times.numpy() >= starts.numpy())
        return host_tensor(inside.astype(np.float32))
    return paddle.logical_and(times < ends, times >= starts).astype("float32")


def by_frame(path: Tensor, counts: Tensor) -> Tensor:
    """[batch, tokens] -> [batch, frames, 1]: the count of each frame's token on `path`."""
    if kernels.on_cpu(path):
        return host_tensor(np.einsum("bft,bt->bf", path.numpy(), counts.numpy())[:, :, None])
    # A matrix product would be exact only up to 256 in bf16, and up to 2048 in fp16 and TF32.
    return (path * counts.unsqueeze(1)).sum(2, keepdim=True)
