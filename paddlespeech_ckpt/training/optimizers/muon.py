"""Muon (Jordan et al. 2024): momentum whose update of each matrix is made nearly orthogonal.

The update is scaled to the size of AdamW's (Liu et al. 2025, arXiv 2502.16982). So one learning
rate and one weight decay also serve the other parameters, which AdamW updates.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import paddle
from paddle import Tensor

from ...distributed import ownership
from .fused_adam import FusedAdamW
from .state import create_slots, is_table, rate_factor

_MOMENTUM = "momentum"
_ITERATIONS = 5
_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_SMALLEST_NORM = 1e-7
_SIZE_OF_ADAMS_UPDATE = 0.2  # its root mean square
_LARGEST_STACK = 1 << 23  # numbers. It bounds the memory that a step needs.


def is_matrix(parameter: Tensor) -> bool:
    """Whether Muon updates a parameter: a linear layer's weight, or a convolution's kernel.

    A kernel with one input channel, as in a depthwise convolution, holds independent filters.
    """
    shape = parameter.shape
    return len(shape) > 1 and min(shape[:2]) > 1 and not is_table(parameter)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of [count, rows, columns] near 1, by Newton-Schulz iteration."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    norms = matrices.flatten(1).square().sum(axis=1).sqrt().clip(min=_SMALLEST_NORM)
    x = matrices / norms.reshape([-1, 1, 1])
    a, b, c = _COEFFICIENTS
    for _ in range(_ITERATIONS):
        gram = paddle.matmul(x, x, transpose_x=is_tall, transpose_y=not is_tall)  # the smaller one
        polynomial = paddle.matmul(gram, gram).scale_(c).add_(gram.scale_(b))
        product = paddle.matmul(x, polynomial) if is_tall else paddle.matmul(polynomial, x)
        x = product.add_(x.scale_(a))
    return x


class Muon(paddle.optimizer.AdamW):
    """It takes AdamW's arguments, and the `momentum` of the matrices."""

    _parameter_list: list[Tensor]

    def __init__(self, momentum: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._momentum = momentum

    def _create_accumulators(self, block: Any, parameters: Sequence[Tensor]) -> None:
        for parameter in parameters:
            if not is_matrix(parameter):
                super()._create_accumulators(block, [parameter])
            elif parameter.name not in self._accumulators[_MOMENTUM]:
                self._add_accumulator(_MOMENTUM, parameter)

    @paddle.no_grad()
    def step(self) -> None:
        parameters = self._parameter_list
        if not self._accumulators:
            create_slots(self, parameters)
        for stack in _stacks(parameters):
            self._update_matrices(stack)
        self._parameter_list = [parameter for parameter in parameters if not is_matrix(parameter)]
        try:
            if self._parameter_list:
                super().step()
        finally:
            self._parameter_list = parameters

    def _update_matrices(self, parameters: Sequence[Tensor]) -> None:
        """The `parameters` have one shape, so that each product serves them all."""
        gradients = paddle.stack([parameter.grad for parameter in parameters])
        slots = [self._accumulators[_MOMENTUM][parameter.name] for parameter in parameters]
        # A sum, not an average: its scale does not matter, as the update is normalised.
        for slot, parameter in zip(slots, parameters, strict=True):
            slot.scale_(self._momentum).add_(parameter.grad)
        nesterov = paddle.stack(slots).scale_(self._momentum).add_(gradients)
        updates = orthogonalise(nesterov.flatten(2))
        scale = _SIZE_OF_ADAMS_UPDATE * math.sqrt(max(updates.shape[1:]))
        updates = updates.reshape(gradients.shape).unbind()
        for parameter, update in zip(parameters, updates, strict=True):
            rate = self.get_lr() * rate_factor(parameter)
            parameter.scale_(1 - rate * self._weight_decay).subtract_(update * (rate * scale))


class FusedMuon(Muon, FusedAdamW):
    """Muon with `FusedAdamW` for the other parameters."""


def _stacks(parameters: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """The matrices that this rank updates, in groups of one shape."""
    by_shape = defaultdict(list)
    for parameter in parameters:
        if is_matrix(parameter) and ownership.is_updated_here(parameter):
            by_shape[tuple(parameter.shape)].append(parameter)
    for shape, alike in by_shape.items():
        count = max(1, _LARGEST_STACK // math.prod(shape))
        for first in range(0, len(alike), count):
            yield alike[first : first + count]
