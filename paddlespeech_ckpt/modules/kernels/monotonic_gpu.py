"""The functions of `monotonic.py` in Paddle operators, which never wait for the device.

A loop over frames would launch thousands of small kernels. These loop over the far fewer tokens,
and cover all frames of a token with one cumulative operator.

They work on a sheared grid [batch, tokens, delays], whose cell (j, d) is token j at frame j + d.
There a path starts at (0, 0), and either stays on its token (d + 1) or moves on (j + 1). Padding
lies after the real cells on both axes, so it never affects them. Scores have to be float64,
because the method subtracts running sums that grow with the length of an utterance.
"""

import paddle
from paddle import Tensor

from ..masks import real_frames


def search(scores: Tensor, frames: Tensor, tokens: Tensor) -> Tensor:
    """[batch, frames, tokens], [batch], [batch] -> the best path's durations [batch, tokens]."""
    grid = _shear(scores)
    sums, gains = _sums_and_gains(grid)
    best = paddle.zeros_like(sums[:, 0])
    every_delay = paddle.arange(grid.shape[2]).expand(best.shape)
    entries = [paddle.zeros_like(every_delay)]
    for gain in gains:
        best, entry = paddle.cummax(best + gain, axis=1)
        entries.append(entry)
    # For each cell, the delay at which its best path entered the token. Padding adds no delay.
    is_real = real_frames(tokens, grid.shape[1])
    table = paddle.where(
        is_real.unsqueeze(2).expand(grid.shape),
        paddle.stack(entries, axis=1),
        every_delay.unsqueeze(1).expand(grid.shape),
    )
    delays = [(frames - tokens).unsqueeze(1)]
    for entry in reversed(table.unbind(1)):
        delays.append(paddle.index_sample(entry, delays[-1]))
    bounds = paddle.concat(delays[::-1], axis=1)
    return bounds[:, 1:] - bounds[:, :-1] + is_real.astype(bounds.dtype)


def forward_sum(scores: Tensor, frames: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The log of the sum over all paths [batch], and each cell's posterior, shaped as `scores`."""
    grid = _shear(scores)
    batch, height, width = grid.shape
    tokens_left = (tokens - 1).reshape([-1, 1, 1]) - paddle.arange(height).reshape([1, -1, 1])
    delays_left = (frames - tokens).reshape([-1, 1, 1]) - paddle.arange(width).reshape([1, 1, -1])
    opposite = (tokens_left.clip(min=0) * width + delays_left.clip(min=0)).flatten(1)

    def mirror(table: Tensor) -> Tensor:
        return paddle.index_sample(table.flatten(1), opposite).reshape(grid.shape)

    # The paths out of a cell are the paths into it on the mirrored grid. One loop finds both.
    alpha, mirrored = _sum_paths(paddle.concat([grid, mirror(grid)])).split(2)
    beta = mirror(mirrored)
    totals = beta[:, 0, 0]
    posteriors = (alpha + beta - grid - totals.reshape([batch, 1, 1])).exp()
    is_real = paddle.minimum(tokens_left, delays_left) >= 0
    return totals, _unshear(paddle.where(is_real, posteriors, paddle.zeros_like(posteriors)))


def diagonal_prior(frames: Tensor, tokens: Tensor, shape: list[int]) -> Tensor:
    """Each utterance's prior, in a float64 tensor of `shape` [batch, frames, tokens]."""
    count = frames.astype("float64").reshape([-1, 1, 1])
    n = tokens.astype("float64").reshape([-1, 1, 1]) - 1
    t = paddle.arange(shape[1]).astype("float64").reshape([1, -1, 1])
    k = paddle.arange(shape[2]).astype("float64").reshape([1, 1, -1])

    def log_orderings(a: Tensor, b: Tensor) -> Tensor:
        """log of (a + b choose a). It stays finite on padding, where a or b is negative."""
        a, b = a.clip(min=0), b.clip(min=0)
        return (a + b + 1).lgamma() - (a + 1).lgamma() - (b + 1).lgamma()

    return log_orderings(k, t) + log_orderings(n - k, count - 1 - t) - log_orderings(n, count)


def _sum_paths(grid: Tensor) -> Tensor:
    """The log of the sum over the paths into each cell, the cell's own score included."""
    sums, gains = _sums_and_gains(grid)
    rows = [paddle.zeros_like(sums[:, 0])]
    for gain in gains:
        rows.append(paddle.logcumsumexp(rows[-1] + gain, axis=1))
    return paddle.stack(rows, axis=1) + sums


def _sums_and_gains(grid: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Each token's running sum of scores, and a gain [batch, delays] for each but the first.

    A path's score is the running sum at its last cell, plus the gain of each token at the delay
    where the path entered it.
    """
    sums = grid.cumsum(2)
    if grid.shape[1] == 1:
        return sums, []
    return sums, (sums[:, :-1] - (sums - grid)[:, 1:]).unbind(1)


def _shear(scores: Tensor) -> Tensor:
    """[batch, frames, tokens] -> [batch, tokens, frames + 1], with row j moved left by j."""
    batch, frames, tokens = scores.shape
    flat = scores.transpose([0, 2, 1]).flatten(1)
    padded = paddle.concat([flat, paddle.zeros([batch, tokens], scores.dtype)], axis=1)
    return padded.reshape([batch, tokens, frames + 1])


def _unshear(grid: Tensor) -> Tensor:
    batch, tokens, _ = grid.shape
    return grid.flatten(1)[:, :-tokens].reshape([batch, tokens, -1]).transpose([0, 2, 1])
