"""Counts the arithmetic of the forward and backward passes, from the shapes of the large products.

Paddle's tracer records no shapes of eager operators, and `paddle.flops` knows only stock layers.
So while it counts, this wraps Paddle's functions for products, convolutions, attention and RNNs.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import paddle
import paddle.nn.functional as F
from paddle import Tensor, _C_ops, nn

from ...devices.spans import Listener, listening
from .layer_times import PASSES

# From a call's arguments and result: its multiplications, and the two factors.
Rule = Callable[[Sequence[Any], Tensor], tuple[int, Sequence[Tensor]]]


def _size(tensor: Tensor) -> int:
    return math.prod(tensor.shape)


def _product(arguments: Sequence[Any], result: Tensor) -> tuple[int, Sequence[Tensor]]:
    left, right = arguments[:2]
    if left.ndim == 1 or right.ndim == 1:
        depth = _size(left if left.ndim == 1 else right)
    else:  # Of the last two axes, it is the one that the result lacks, transposed or not.
        depth = math.prod(left.shape[-2:]) // max(1, result.shape[-2])
    return _size(result) * depth, (left, right)


def _sum_and_product(arguments: Sequence[Any], result: Tensor) -> tuple[int, Sequence[Tensor]]:
    return _product(arguments[1:], result)


def _convolution(arguments: Sequence[Any], result: Tensor) -> tuple[int, Sequence[Tensor]]:
    x, weight = arguments[:2]
    return _size(result) * math.prod(weight.shape[1:]), (x, weight)


def _transposed(arguments: Sequence[Any], result: Tensor) -> tuple[int, Sequence[Tensor]]:
    x, weight = arguments[:2]
    return _size(x) * math.prod(weight.shape[1:]), (x, weight)


def _attention(arguments: Sequence[Any], result: Tensor) -> tuple[int, Sequence[Tensor]]:
    query, key = arguments[:2]  # [batch, positions, heads, size]
    return 2 * _size(query) * key.shape[1], (query, key)


def _recurrence(arguments: Sequence[Any], result: Tensor) -> tuple[int, Sequence[Tensor]]:
    layer, x = arguments[:2]
    matrices = [parameter for parameter in layer.parameters() if parameter.ndim == 2]
    return math.prod(x.shape[:-1]) * sum(map(_size, matrices)), (x, matrices[0])


_RULES: list[tuple[Any, str, Rule]] = [
    (paddle, "matmul", _product),
    (paddle, "bmm", _product),
    (paddle, "addmm", _sum_and_product),
    (_C_ops, "matmul", _product),
    (_C_ops, "addmm", _sum_and_product),
    (Tensor, "__matmul__", _product),
    (Tensor, "matmul", _product),
    (F, "linear", _product),
    (F, "conv1d", _convolution),
    (F, "conv2d", _convolution),
    (F, "conv1d_transpose", _transposed),
    (F, "conv2d_transpose", _transposed),
    (F, "scaled_dot_product_attention", _attention),
    (nn.GRU, "forward", _recurrence),
    (nn.LSTM, "forward", _recurrence),
]


class FlopCounter(Listener):
    """A multiplication and its addition are two. Each gradient costs as much as its product."""

    def __init__(self) -> None:
        self.flops = 0
        self._is_counting = False

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count within the block, in the ranges `forward` and `backward`."""
        with listening(self), ExitStack() as patches:
            for owner, name, rule in _RULES:
                counted = self._counted(getattr(owner, name), rule)
                patches.enter_context(mock.patch.object(owner, name, counted))
            yield

    def begin(self, name: str) -> None:
        if name in PASSES:
            self._is_counting = True

    def end(self, name: str) -> None:
        if name in PASSES:
            self._is_counting = False

    def _counted(self, function: Callable[..., Any], rule: Rule) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            if not (self._is_counting and paddle.in_dynamic_mode()):
                return function(*arguments, **keywords)
            self._is_counting = False  # One of these functions may call another.
            try:
                result = function(*arguments, **keywords)
            finally:
                self._is_counting = True
            given = (*arguments, *keywords.values())
            operands = [value for value in given if isinstance(value, Tensor | nn.Layer)]
            if len(operands) >= 2:  # `@` also takes an array.
                multiplications, factors = rule(operands, result)
                gradients = sum(not factor.stop_gradient for factor in factors)
                self.flops += 2 * multiplications * (1 + gradients * paddle.is_grad_enabled())
            return result

        return call
