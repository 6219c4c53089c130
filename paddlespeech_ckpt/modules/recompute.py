"""Activation recomputation: a block keeps only its inputs, and runs again in the backward pass.

Paddle's own `recompute` replays dropout by restoring the generator's state, which Paddle 2.6 cannot
do on a CPU. Here each block gets a seed of its own instead.
"""

import functools
import random
from collections.abc import Callable
from typing import Any

import paddle
from paddle import Tensor, nn

from ..devices import device, randomness


def recompute_blocks(network: nn.Layer, precision: str) -> int:
    """Recompute each member of every list of layers that is named `blocks`, and count them.

    A block takes its tensors as positional arguments, and returns one tensor.
    """
    lists = [
        layer for path, layer in network.named_sublayers() if path.rpartition(".")[2] == "blocks"
    ]
    blocks = [block for layers in lists for block in layers.children()]
    for block in blocks:
        block.forward = functools.partial(_forward, block.forward, precision)
    return len(blocks)


def _forward(
    forward: Callable[..., Tensor], precision: str, *inputs: Any, **options: Any
) -> Tensor:
    if not paddle.is_grad_enabled():
        return forward(*inputs, **options)
    seed = random.getrandbits(64)
    places = [number for number, value in enumerate(inputs) if isinstance(value, Tensor)]

    def run(*tensors: Tensor) -> Tensor:
        arguments = list(inputs)
        for number, tensor in zip(places, tensors, strict=True):
            arguments[number] = tensor
        randomness.reseed("block", seed)
        with device.current().autocast(precision):
            return forward(*arguments, **options)

    # The block's parameters need a backward pass even if none of its inputs does.
    anchor = paddle.zeros([1])
    anchor.stop_gradient = False
    return _Recomputed.apply(run, anchor, *(inputs[number] for number in places))


class _Recomputed(paddle.autograd.PyLayer):
    @staticmethod
    def forward(
        context: Any, run: Callable[..., Tensor], anchor: Tensor, *inputs: Tensor
    ) -> Tensor:
        context.run = run
        context.copies = [tensor.detach() for tensor in inputs]
        context.wanted = [not tensor.stop_gradient for tensor in inputs]
        return run(*context.copies)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        for copy, is_wanted in zip(context.copies, context.wanted, strict=True):
            copy.stop_gradient = not is_wanted
        with paddle.set_grad_enabled(True):
            output = context.run(*context.copies)
        if not output.stop_gradient:
            paddle.autograd.backward([output], [gradient])
        return paddle.zeros([1]), *(_gradient_of(copy) for copy in context.copies)


def _gradient_of(tensor: Tensor) -> Tensor | None:
    if tensor.stop_gradient:
        return None
    return paddle.zeros_like(tensor) if tensor.grad is None else tensor.grad
