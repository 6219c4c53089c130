"""Flat buffers that hold the gradients, so that one call sums, scales or clears many of them."""

import itertools
import math
from collections.abc import Iterator, Sequence

import paddle
from paddle import Tensor

BUCKET_ELEMENTS = 25 << 18  # 25 MB in fp32, as in paddle.DataParallel
_ALIGNMENT = 64  # elements. A GPU's vector instructions need aligned addresses.


def _room_for(parameter: Tensor) -> int:
    return math.ceil(math.prod(parameter.shape) / _ALIGNMENT) * _ALIGNMENT


class Bucket:
    """The gradients of some parameters. Each `grad` is a view of `flat`, so nothing is copied."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.parameters = parameters
        *self._starts, size = itertools.accumulate(map(_room_for, parameters), initial=0)
        self.flat = paddle.zeros([size], parameters[0].dtype)
        self.collect()

    def collect(self) -> None:
        """Move in the gradients that lie elsewhere, as they do after somebody's `clear_grad`."""
        for parameter, start in zip(self.parameters, self._starts, strict=True):
            gradient = parameter.grad
            if gradient is not None and gradient._is_shared_buffer_with(self.flat):
                continue
            view = self.flat._slice(start, start + math.prod(parameter.shape))
            view.get_tensor()._set_dims(parameter.shape)
            if gradient is not None:
                paddle.assign(gradient, view)
            parameter._copy_gradient_from(view)


def into_buckets(parameters: Sequence[Tensor]) -> Iterator[Bucket]:
    """Buckets in the order in which a backward pass fills them: the last parameters first.

    The layout depends on the shapes alone, so a resumed run adds its numbers in the same order.
    """
    members: list[Tensor] = []
    size = 0
    for parameter in reversed(parameters):
        if members and size + _room_for(parameter) > BUCKET_ELEMENTS:
            yield Bucket(members)
            members = []
            size = 0
        members.append(parameter)
        size += _room_for(parameter)
    if members:
        yield Bucket(members)
