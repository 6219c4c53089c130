"""Padding masks for batches of sequences."""

import paddle
from paddle import Tensor

from .constants import reused


def real_frames(lengths: Tensor, frames: int) -> Tensor:
    """Return a [batch, frames] mask that is true for real frames and false for padding."""
    return reused(_positions, frames, lengths.dtype) < lengths.unsqueeze(1)


def _positions(frames: int, dtype: paddle.dtype) -> Tensor:
    return paddle.arange(frames, dtype=dtype).unsqueeze(0)


def zero_padding(x: Tensor, lengths: Tensor) -> Tensor:
    """Set the padding of [batch, frames, width] to zero.

    A convolution then gives the same result for an utterance in a batch as for the utterance alone.
    """
    return x * real_frames(lengths, x.shape[1]).unsqueeze(2).astype(x.dtype)


def at_least(lengths: Tensor, lowest: int) -> Tensor:
    return paddle.maximum(lengths, paddle.full([1], lowest, lengths.dtype))


def filled_up(x: Tensor, shortest: int) -> Tensor:
    """Append zeros to [batch, frames, width], up to the `shortest` length.

    It has no branch, so an export does the same for every length.
    """
    zeros = paddle.zeros([paddle.shape(x)[0], shortest, x.shape[2]], x.dtype)
    frames = at_least(paddle.shape(x)[1:2], shortest)
    return paddle.slice(paddle.concat([x, zeros], axis=1), [1], [0], frames)
