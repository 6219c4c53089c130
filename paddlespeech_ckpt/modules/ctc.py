"""The CTC loss."""

import math

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ..devices.device import upload
from . import kernels

_ROUNDING = 1e-2
_MOST_LABELS_ON_GPU = 639  # warp-ctc's largest GPU kernel holds 1280 states, and n labels need 2n+1


def ctc_loss(
    logits: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor, blank: int = 0
) -> Tensor:
    """[batch, frames, tokens], [batch], [batch, labels], [batch] -> -log p(labels), [batch].

    Paddle gives 0, not infinity, where the labels do not fit the frames, so
    such utterances have to be dropped beforehand.
    """
    time_major = logits.astype("float32").transpose([1, 0, 2])
    labels = labels.astype("int32")
    if kernels.on_cuda(logits) and labels.shape[1] > _MOST_LABELS_ON_GPU:
        losses = _loss_on_host(time_major, [labels, lengths, label_lengths], blank)
    else:
        losses = F.ctc_loss(time_major, labels, lengths, label_lengths, blank, reduction="none")
    return spoil_negative(losses)


def _loss_on_host(time_major: Tensor, labels_and_lengths: list[Tensor], blank: int) -> Tensor:
    """The losses and their gradient from the CPU's kernel, which takes any number of labels."""
    arrays = [tensor.numpy() for tensor in (time_major, *labels_and_lengths)]
    place = paddle.get_device()
    paddle.set_device("cpu")
    try:
        with paddle.set_grad_enabled(True):
            logits, *rest = map(upload, arrays)
            logits.stop_gradient = False
            losses = F.ctc_loss(logits, *rest, blank=blank, reduction="none")
            (gradient,) = paddle.grad(losses.sum(), logits)
    finally:
        paddle.set_device(place)
    # Gradients do not flow through a copy between devices. So add a term whose value is zero
    # and whose gradient is the one computed on the CPU.
    linear = (time_major * upload(gradient.numpy())).sum([0, 2])
    return linear - linear.detach() + upload(losses.numpy())


def spoil_negative(losses: Tensor) -> Tensor:
    """Replace negative losses with NaN, so that the training step is skipped.

    A negative loss is a probability above 1, which means that the kernel overflowed.
    """
    return paddle.where(losses < -_ROUNDING, paddle.full_like(losses, math.nan), losses)
