"""Monotonic alignments of frames to tokens, in NumPy.

A path starts on the first token, ends on the last, and on each frame stays or moves on by one.
All functions take `scores` [batch, frames, tokens] and each utterance's two lengths. They loop
only over frames, and handle the whole batch and all tokens in one array operation.
"""

import functools

import numpy as np

_IMPOSSIBLE = -1e30  # With -inf, subtracting two such scores would give NaN.


def _sweep(scores: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """[frames, batch, 1 + tokens]: the combined score of the paths into each cell."""
    batch, frames, tokens = scores.shape
    table = np.full((frames, batch, tokens + 1), _IMPOSSIBLE)
    table[0, :, 1] = scores[:, 0, 0]
    cells = table[:, :, 1:]
    lefts = table[:, :, :-1]
    for frame, row in enumerate(scores.transpose(1, 0, 2)[1:]):
        np.add(combine(cells[frame], lefts[frame]), row, out=cells[frame + 1])
    return table


def search(scores: np.ndarray, frames: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Run monotonic alignment search, and return each token's duration: [batch, tokens]."""
    table = _sweep(scores, np.maximum)
    moved = table[:-1, :, :-1] > table[:-1, :, 1:]
    moved &= (np.arange(1, len(table))[:, None] < frames)[:, :, None]  # padding never moves
    rows = np.arange(len(scores))
    token = tokens - 1
    path = np.zeros((len(table), len(scores)), int)
    for frame in range(len(table) - 1, 0, -1):
        path[frame] = token
        token = token - moved[frame - 1, rows, token]
    return np.stack(
        [np.bincount(path[:n, b], minlength=scores.shape[2]) for b, n in enumerate(frames)]
    )


def forward_sum(
    scores: np.ndarray, frames: np.ndarray, tokens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log of the sum over all paths [batch], and its gradient: each cell's posterior."""
    mirrored = np.zeros_like(scores)
    for b, (n, m) in enumerate(zip(frames, tokens, strict=True)):
        mirrored[b, :n, :m] = scores[b, :n, :m][::-1, ::-1]
    table = _sweep(np.concatenate([scores, mirrored]), np.logaddexp)[:, :, 1:]
    totals = np.zeros(len(scores))
    posteriors = np.zeros_like(scores)
    for b, (n, m) in enumerate(zip(frames, tokens, strict=True)):
        alpha = table[:n, b, :m]
        beta = table[:n, len(scores) + b, :m][::-1, ::-1]
        totals[b] = alpha[-1, -1]
        # The floor keeps denormal numbers, which are very slow, out of the gradients.
        log_posterior = np.maximum(alpha + beta - scores[b, :n, :m] - totals[b], -30)
        posteriors[b, :n, :m] = np.exp(log_posterior)
    return totals, posteriors


def diagonal_prior(frames: int, tokens: int) -> np.ndarray:
    """Return a [frames, tokens] beta-binomial log prior that favours the diagonal."""
    log_factorial = _log_factorials(1 << int(frames + tokens).bit_length())
    t = np.arange(frames)[:, None]
    k = np.arange(tokens)
    n = tokens - 1

    def log_choose(total: np.ndarray | int, taken: np.ndarray | int) -> np.ndarray:
        return log_factorial[total] - log_factorial[taken] - log_factorial[total - taken]

    return (
        log_choose(k + t, k) + log_choose(n - k + frames - 1 - t, n - k) - log_choose(n + frames, n)
    )


@functools.cache
def _log_factorials(count: int) -> np.ndarray:
    return np.concatenate([[0], np.log(np.arange(1, count)).cumsum()])
