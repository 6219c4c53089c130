"""Faster CPU implementations of some operations, with hand-written gradients.

Paddle's CPU kernels broadcast and reduce one element at a time, which is slow. Each rule here
returns its result and a backward function, which maps the result's gradient to the gradients of the
inputs. Matrix products stay in Paddle, because NumPy would start a second thread pool.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle
from numpy.lib.stride_tricks import sliding_window_view
from paddle import Tensor, _C_ops

from ...devices.device import host_tensor
from ...devices.host_memory import empty, empty_like, view

Result = tuple[Any, Callable[[Tensor], Sequence[Any]]]

_DROPOUT_LEVELS = 1 << 16


def _tensor(value: Tensor | np.ndarray) -> Tensor:
    return host_tensor(value) if isinstance(value, np.ndarray) else value


def _compute(function: np.ufunc, x: Tensor, other: Any) -> Tensor:
    """`function(x, other)`, written straight into a new tensor. `other` is broadcast to `x`."""
    result = empty_like(x)
    function(view(x), other, out=view(result))
    return result


class _Rule(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context: Any, rule: Callable[..., Result], *inputs: Tensor) -> Tensor:
        context.wanted = [not tensor.stop_gradient for tensor in inputs]
        # The training step checks for NaN and infinity itself.
        with np.errstate(all="ignore"):
            result, context.gradients = rule(*inputs)
        return _tensor(result)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        with np.errstate(all="ignore"):
            pairs = zip(context.gradients(gradient), context.wanted, strict=True)
        return tuple(_tensor(value) if is_wanted else None for value, is_wanted in pairs)


def differentiable(rule: Callable[..., Result]) -> Callable[..., Tensor]:
    """Make a rule an autograd operation. Only its positional arguments get gradients."""
    # A profile lists a backward pass under the name of its class.
    named: Any = type(rule.__name__.lstrip("_"), (_Rule,), {})

    @functools.wraps(rule)
    def operation(*inputs: Tensor, **constants: Any) -> Tensor:
        return named.apply(functools.partial(rule, **constants), *inputs)

    return operation


@functools.lru_cache(8)
def _ones(count: int, dtype: Any) -> Tensor:
    ones = empty([count], dtype)
    view(ones)[...] = 1
    return ones


@differentiable
def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Result:
    """It runs most often, so it calls the operators without their wrappers' checks."""
    rows = _C_ops.flatten(x, 0, -2)
    needs_x_grad = not x.stop_gradient
    needs_weight_grad = not weight.stop_gradient

    def gradients(gradient: Tensor) -> Sequence[Any]:
        x_grad = weight_grad = None
        if needs_x_grad:
            x_grad = _C_ops.matmul(gradient, weight, False, True)
        gradient = _C_ops.flatten(gradient, 0, -2)
        if needs_weight_grad:
            weight_grad = _C_ops.matmul(rows, gradient, True, False)
        bias_grad = _C_ops.matmul(_ones(gradient.shape[0], gradient.dtype), gradient, False, False)
        return (x_grad, weight_grad, bias_grad)

    result = _C_ops.addmm(_C_ops.unsqueeze(bias, [0]), rows, weight, 1.0, 1.0)
    return _C_ops.reshape_(result, [*x.shape[:-1], -1]), gradients


def dropout(x: Tensor, share: float) -> Tensor:
    """Apply dropout. Paddle's generator seeds the mask, so restoring it repeats the mask."""
    seed = paddle.randint(0, 2**31 - 1, [2]).tolist()
    count = math.prod(x.shape)
    # Each 64-bit draw gives four 16-bit numbers.
    levels = np.random.SFC64(seed).random_raw(-(-count // 4)).view(np.uint16)[:count]
    dropped = min(round(share * _DROPOUT_LEVELS), _DROPOUT_LEVELS - 1)
    mask = empty_like(x)
    factors = view(mask).reshape(-1)
    factors[...] = levels >= dropped
    factors *= _DROPOUT_LEVELS / (_DROPOUT_LEVELS - dropped)
    return x * mask


def zero_padded(x: np.ndarray, before: int, length: int) -> np.ndarray:
    """[batch, frames, channels] -> [batch, length, channels], with `before` zeros first."""
    padded = np.empty((len(x), length, x.shape[2]), x.dtype)
    padded[:, :before] = padded[:, before + x.shape[1] :] = 0
    padded[:, before : before + x.shape[1]] = x
    return padded


def padded_windows(x: np.ndarray, kernel: int, dilation: int = 1) -> np.ndarray:
    """[batch, frames, channels] -> a view [batch, frames, kernel, channels], padded with zeros."""
    reach = (kernel - 1) * dilation
    padded = zero_padded(x, reach // 2, x.shape[1] + reach)
    return sliding_window_view(padded, reach + 1, axis=1).swapaxes(2, 3)[:, :, ::dilation]


@differentiable
def depthwise(x: Tensor, weight: Tensor, bias: Tensor, *, dilation: int = 1) -> Result:
    taps = view(weight)[:, 0].T.copy()
    windows = padded_windows(view(x), len(taps), dilation)

    def gradients(gradient: Tensor) -> Sequence[Any]:
        grad = view(gradient)
        return (
            np.einsum("btkc,kc->btc", padded_windows(grad, len(taps), dilation), taps[::-1].copy()),
            np.einsum("btkc,btc->kc", windows, grad).T[:, None],
            grad.sum((0, 1)),
        )

    return np.einsum("btkc,kc->btc", windows, taps) + bias.numpy(), gradients


@differentiable
def _unfold(x: Tensor, *, kernel: int, stride: int) -> Result:
    """Return the window around every `stride`-th frame as one flat vector (im2col)."""
    batch, frames, channels = x.shape
    windows = padded_windows(view(x), kernel)[:, ::stride]

    def gradients(gradient: Tensor) -> Sequence[Any]:
        grad = view(gradient).reshape(batch, -1, kernel, channels)
        padded = np.zeros((batch, frames + kernel - 1, channels), grad.dtype)
        for tap in range(kernel):
            padded[:, tap : tap + frames : stride] += grad[:, :, tap]
        return [padded[:, kernel // 2 : kernel // 2 + frames]]

    return windows.reshape(batch, -1, kernel * channels), gradients


def convolution(x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
    """Convolve the batch with one matrix product. Paddle uses one for each utterance."""
    outputs, _, kernel = weight.shape
    matrix = weight.transpose([2, 1, 0]).reshape([-1, outputs])
    return linear(_unfold(x, kernel=kernel, stride=stride), matrix, bias)


@differentiable
def swap_axes(x: Tensor, *, axes: tuple[int, int]) -> Result:
    """NumPy copies whole rows, and Paddle's `transpose` single elements, ten times as slowly."""

    def swapped(tensor: Tensor) -> Tensor:
        source = view(tensor).swapaxes(*axes)
        result = empty_like(tensor, source.shape)
        view(result)[...] = source
        return result

    return swapped(x), lambda gradient: [swapped(gradient)]


@differentiable
def add_constant(x: Tensor, *, constant: Tensor) -> Result:
    return _compute(np.add, x, constant.numpy()), lambda gradient: [gradient]


@differentiable
def rotate(x: Tensor, *, cos: Tensor, sin: Tensor) -> Result:
    cosines = view(cos)
    sines = view(sin)
    half = sines.shape[1] // 2

    def rotated(tensor: Tensor, combine: np.ufunc) -> Tensor:
        vectors = view(tensor)
        swapped = np.concatenate([vectors[..., half:], vectors[..., :half]], axis=-1)
        swapped *= sines
        result = empty_like(tensor)
        combine(vectors * cosines, swapped, out=view(result))
        return result

    return rotated(x, np.add), lambda gradient: [rotated(gradient, np.subtract)]
