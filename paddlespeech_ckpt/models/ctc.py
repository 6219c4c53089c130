"""The CTC loss."""

import math

import paddle
import paddle.nn.functional as F
from paddle import Tensor

_ROUNDING = 1e-2


def ctc_loss(logits: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor) -> Tensor:
    """[batch, frames, tokens], [batch], [batch, labels], [batch] -> -log p(labels), [batch].

    Token 0 is the blank. Paddle gives 0, not infinity, where the labels do not fit the frames, so
    such utterances have to be dropped beforehand.
    """
    by_time = logits.astype("float32").transpose([1, 0, 2])
    losses = F.ctc_loss(by_time, labels.astype("int32"), lengths, label_lengths, reduction="none")
    return spoil_negative(losses)


def spoil_negative(losses: Tensor) -> Tensor:
    """A probability above 1 means that the kernel overflowed. NaN has the step skipped."""
    return paddle.where(losses < -_ROUNDING, paddle.full_like(losses, math.nan), losses)
