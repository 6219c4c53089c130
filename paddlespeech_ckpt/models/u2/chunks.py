"""Which frames the encoder's attention sees when an utterance is cut into chunks."""

import random
from typing import NamedTuple

import paddle
from paddle import Tensor

_LARGEST_TRAINED = 25  # output frames, which are 1 s


class Chunks(NamedTuple):
    """A frame sees its own chunk of `size` frames, and `left` chunks before it, or all of them."""

    size: int
    left: int | None = None

    def is_visible(self, frames: int) -> Tensor:
        """[frames, frames]: whether the row's frame sees the column's."""
        numbers = paddle.arange(frames) // self.size
        distance = numbers.unsqueeze(1) - numbers.unsqueeze(0)
        return (distance >= 0) & (distance <= (frames if self.left is None else self.left))


def draw_chunks(frames: int, limits_left: bool) -> Chunks | None:
    """The chunks for one training batch; None, for the whole utterance, half of the time.

    The training step has seeded `random`, so a resumed run draws the same.
    """
    if random.random() < 0.5:
        return None
    size = random.randint(1, _LARGEST_TRAINED)
    return Chunks(size, random.randint(0, (frames - 1) // size) if limits_left else None)
