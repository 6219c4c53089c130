"""Runs a part of a network on a batch, whole or in the pieces that suit the device.

A GPU is fastest with the whole batch. A CPU is fastest with pieces that stay in its caches and
hold no padding. The result is the same either way.
"""

from collections.abc import Callable

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ..process.threads import map_without_gradients
from . import kernels

_FRAMES_IN_GROUP = 128
_FRAMES_IN_PIECE = 64


def map_large_members(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function(x)` for inference, where one member of the batch `x` keeps a core busy."""
    if not kernels.on_cpu(x):
        return function(x)
    return paddle.concat(map_without_gradients(function, x.split(len(x))))


def map_small_members(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function(x)`, where a cache holds the activations of only a few members of the batch `x`.

    `x` is in the fast layout of `convolutions.py`.
    """
    if not kernels.on_cpu(x):
        return function(x)
    size = max(1, _FRAMES_IN_GROUP // x.shape[1])
    return paddle.concat([function(x[first : first + size]) for first in range(0, len(x), size)])


def map_utterances(
    function: Callable[[Tensor, Tensor], Tensor], x: Tensor, lengths: Tensor
) -> Tensor:
    """`function(x, lengths)` for inference. It keeps the frames, and is zero on the padding."""
    if not kernels.on_cpu(x):
        return function(x, lengths)
    return _map_without_padding(function, x, lengths)


def _map_without_padding(
    function: Callable[[Tensor, Tensor], Tensor], x: Tensor, lengths: Tensor
) -> Tensor:
    counts = lengths.clip(min=1).tolist()

    def run(number: int) -> Tensor:
        own = slice(number, number + 1)
        y = function(x[own, : counts[number]], lengths[own])
        return F.pad(y, [0, x.shape[1] - counts[number]], data_format="NLC")

    return paddle.concat(map_without_gradients(run, range(len(counts))))


class LocalEncoder(nn.Layer):
    """A layer whose output frame n depends only on `span` input positions, from `n * hop` on."""

    span: int
    hop: int

    def encode(self, x: Tensor, context: Tensor) -> Tensor:
        """[batch, positions, inputs] -> [batch, frames, outputs]. `context` is [batch, ...]."""
        raise NotImplementedError

    def encode_real_frames(self, x: Tensor, context: Tensor, lengths: Tensor) -> Tensor:
        """As `encode`, but the frames that read beyond `lengths` may hold anything."""
        if not kernels.on_cpu(x):
            return self.encode(x, context)
        return self._encode_in_pieces(x, context, lengths.tolist())

    def _encode_in_pieces(self, x: Tensor, context: Tensor, lengths: list[int]) -> Tensor:
        step = _FRAMES_IN_PIECE * self.hop
        frames = (x.shape[1] - self.span) // self.hop + 1
        places = [
            (number, start, min(length, start + step - self.hop + self.span))
            for number, length in enumerate(lengths)
            for start in range(0, length - self.span + 1, step)
        ]

        def run(place: tuple[int, int, int]) -> Tensor:
            number, start, end = place
            own = slice(number, number + 1)
            return self.encode(x[own, start:end], context[own])

        learns = paddle.is_grad_enabled() and not all(p.stop_gradient for p in self.parameters())
        encoded = list(map(run, places)) if learns else map_without_gradients(run, places)
        utterances = []
        for number in range(len(lengths)):
            pieces = [y for y, place in zip(encoded, places, strict=True) if place[0] == number]
            missing = frames - sum(piece.shape[1] for piece in pieces)
            if missing:
                pieces.append(paddle.zeros([1, missing, pieces[0].shape[2]], x.dtype))
            utterances.append(paddle.concat(pieces, axis=1))
        return paddle.concat(utterances)
