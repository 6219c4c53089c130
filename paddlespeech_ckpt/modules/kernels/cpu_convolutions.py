"""Convolutions over [batch, time, channels] for a CPU, as rules like those of `cpu.py`.

Paddle's own unfolds a whole utterance one number at a time, and then multiplies it out of main
memory. With 32 channels that reaches a quarter of the speed of a matrix product.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from paddle import Tensor, nn

from ...devices.device import host_tensor
from ...devices.host_memory import empty, empty_like, view
from .cpu import Result, differentiable, linear, padded_windows, zero_padded

_BLOCK_NUMBERS = 1 << 18  # A block should stay in a core's cache.
_LEAST_BLOCK_ROWS = 512
_SUBSAMPLING_TAPS = 3 * 3
_SUBSAMPLING_BLOCK_NUMBERS = 1 << 21  # of the first convolution's output

# Winograd's algorithm evaluates polynomials at these points and at infinity. More points would
# save more products, and lose more than the one decimal digit that these do.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
_TILE = len(_POINTS) + 1
_WINOGRAD_KERNELS = (3, 5, 7)
_WINOGRAD_CHANNELS = 64
_WINOGRAD_ROWS = 256


def convolution(x: Tensor, weight: Tensor, bias: Tensor, dilation: int = 1) -> Tensor:
    """A convolution that keeps the length. `weight` is [outputs, inputs, an odd kernel size]."""
    outputs, inputs, kernel = weight.shape
    is_large = min(inputs, outputs) >= _WINOGRAD_CHANNELS and len(x) * x.shape[1] >= _WINOGRAD_ROWS
    rule = by_winograd if is_large and kernel in _WINOGRAD_KERNELS else by_blocks
    return rule(x, weight, bias, dilation=dilation)


def unpadded(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """A convolution by [kernel, inputs, outputs] as one product. `x` gets no gradient."""
    batch, _, channels = x.shape
    windows = sliding_window_view(x.numpy().reshape(batch, -1), len(weight) * channels, axis=1)
    rows = host_tensor(windows[:, :: stride * channels])
    matrix = weight.flatten(0, 1)
    return paddle.matmul(rows, matrix) if bias is None else linear(rows, matrix, bias)


def subsample(features: np.ndarray, first: nn.Conv2D, second: nn.Conv2D) -> Tensor:
    """Two unpadded 3x3 convolutions of stride 2 with ReLUs -> [batch, frames, bands * planes].

    The first is computed for each of the second's nine taps. That repeats some of its little work,
    but its result is then the matrix that the second multiplies, and needs no unfolding.
    """
    taps = _squares(features[..., None])
    taps = np.concatenate([taps, np.ones_like(taps[..., :1])], axis=3)  # 1 for the bias
    windows = _squares(taps)
    batch, frames, _, size = windows.shape
    rows = windows.reshape(-1, size)

    planes = first.bias.shape[0]
    first_matrix = paddle.concat([first.weight.flatten(1).t(), first.bias.unsqueeze(0)])
    second_matrix = second.weight.transpose([2, 3, 1, 0]).reshape([-1, planes])
    blocks = math.ceil(len(rows) * _SUBSAMPLING_TAPS * planes / _SUBSAMPLING_BLOCK_NUMBERS)
    results = []
    for block in np.array_split(rows, blocks):
        inputs = host_tensor(block.reshape(-1, _SUBSAMPLING_TAPS + 1))
        x = F.relu_(paddle.matmul(inputs, first_matrix))
        results.append(linear(x.reshape([len(block), -1]), second_matrix, second.bias))
    return F.relu(paddle.concat(results)).reshape([batch, frames, -1])


def _squares(x: np.ndarray) -> np.ndarray:
    """[batch, frames, bands, n] -> [batch, half the frames, half the bands, 3 * 3 * n]."""
    windows = sliding_window_view(x, (3, 3), axis=(1, 2))[:, ::2, ::2]
    return np.moveaxis(windows, 3, 5).reshape(*windows.shape[:3], -1)


def _tensor(array: np.ndarray, shape: Sequence[int]) -> Tensor:
    """A copy in another shape. Unlike `host_tensor`, it copies a strided array only once."""
    tensor = empty(array.shape, array.dtype)
    view(tensor)[...] = array
    return tensor.reshape_(shape)


def _column_sums(x: Tensor) -> np.ndarray:
    return np.einsum("btc->c", view(x))


class _Scratch:
    """Copies blocks into the same matrix again and again, which therefore stays in the cache."""

    def __init__(self) -> None:
        self._matrices: dict[tuple[int, ...], Tensor] = {}

    def __call__(self, block: np.ndarray) -> Tensor:
        """[batch, time, ...] -> a row for each position. A later call overwrites it."""
        if block.shape not in self._matrices:
            rows = block.shape[0] * block.shape[1]
            self._matrices[block.shape] = empty([rows, block.size // rows], block.dtype)
        view(self._matrices[block.shape]).reshape(block.shape)[...] = block
        return self._matrices[block.shape]


def _blocks(x: Tensor, kernel: int, dilation: int) -> Iterator[tuple[tuple[slice, slice], Tensor]]:
    """Parts of the batch and the time, and the window around each of their positions as a row."""
    batch, length, channels = x.shape
    windows = padded_windows(view(x), kernel, dilation)
    rows = max(_LEAST_BLOCK_ROWS, _BLOCK_NUMBERS // (kernel * channels))
    together = max(1, rows // length)
    step = -(-length // max(1, length // rows))
    scratch = _Scratch()
    for first in range(0, batch, together):
        for start in range(0, length, step):
            part = slice(first, first + together), slice(start, start + step)
            yield part, scratch(windows[part])


@differentiable
def by_blocks(x: Tensor, weight: Tensor, bias: Tensor, *, dilation: int) -> Result:
    """Unfolds and multiplies a few hundred positions at a time, while they are in the cache."""
    outputs, inputs, kernel = weight.shape
    needs_x_grad, needs_weight_grad = not x.stop_gradient, not weight.stop_gradient
    x = x.detach()
    taps = view(weight)

    def gradients(gradient: Tensor) -> Sequence[Any]:
        # Both gradients are products with the windows of the result's gradient.
        x_grad = empty_like(x)
        mirrored = np.zeros((kernel * outputs, inputs), taps.dtype)
        matrix = _tensor(taps[:, :, ::-1].transpose(2, 0, 1), [-1, inputs])
        given = view(x)
        wanted = view(x_grad)
        scratch = _Scratch()
        for part, windows in _blocks(gradient, kernel, dilation):
            if needs_x_grad:
                wanted[part] = view(paddle.matmul(windows, matrix)).reshape(wanted[part].shape)
            if needs_weight_grad:
                mirrored += view(paddle.matmul(windows, scratch(given[part]), transpose_x=True))
        weight_grad = mirrored.reshape(kernel, outputs, inputs)[::-1].transpose(1, 2, 0)
        return x_grad, weight_grad, _column_sums(gradient)

    result = empty([*x.shape[:2], outputs], x.dtype)
    matrix = _tensor(taps.T, [-1, outputs])
    filled, offsets = view(result), view(bias)
    for part, windows in _blocks(x, kernel, dilation):
        product = view(paddle.matmul(windows, matrix))
        np.add(product.reshape(filled[part].shape), offsets, out=filled[part])
    return result, gradients


@functools.cache
def _transforms(kernel: int, dtype: np.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """The matrices [tile, n] that take a tile's inputs, the taps and its results to the points."""

    def values(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])

    matrices = np.linalg.inv(values(_TILE)).T, values(kernel), values(_TILE - kernel + 1)
    inputs, taps, results = (host_tensor(matrix.astype(dtype)) for matrix in matrices)
    return inputs, taps, results


@differentiable
def by_winograd(x: Tensor, weight: Tensor, bias: Tensor, *, dilation: int) -> Result:
    """Winograd's minimal filtering (Lavin and Gray, arXiv 1509.09308), for wide layers.

    A tile of 8 inputs gives 4 results of a kernel of 5 with 8 matrix products instead of 20.
    """
    batch, length, inputs = x.shape
    outputs, _, kernel = weight.shape
    needs_x_grad, needs_weight_grad = not x.stop_gradient, not weight.stop_gradient
    step = _TILE - kernel + 1
    before = kernel // 2 * dilation
    count = -(-length // (step * dilation))  # of tiles, for each of the dilation's phases
    covered = count * step * dilation
    for_inputs, for_taps, for_results = _transforms(kernel, view(x).dtype)

    def tiles(padded: np.ndarray, size: int) -> np.ndarray:
        """A view [size, batch, count, dilation * channels] of tiles that begin a step apart."""
        phases = padded.reshape(batch, -1, dilation * padded.shape[2])
        return sliding_window_view(phases, size, 1, writeable=True)[:, ::step].transpose(3, 0, 1, 2)

    def at_points(matrix: Tensor, padded: np.ndarray) -> Tensor:
        stacked = _tensor(tiles(padded, matrix.shape[1]), [matrix.shape[1], -1])
        return paddle.matmul(matrix, stacked).reshape_([_TILE, -1, padded.shape[2]])

    def from_points(matrix: Tensor, values: Tensor) -> np.ndarray:
        stacked = paddle.matmul(matrix, values.reshape_([_TILE, -1]), transpose_x=True)
        return view(stacked).reshape(matrix.shape[1], batch, count, -1)

    signal = at_points(for_inputs, zero_padded(view(x), before, covered + 2 * before))
    taps = paddle.matmul(for_taps, weight.reshape([-1, kernel]), transpose_y=True)
    taps.reshape_([_TILE, outputs, inputs])

    def gradients(gradient: Tensor) -> Sequence[Any]:
        errors = at_points(for_results, zero_padded(view(gradient), 0, covered))
        x_grad = weight_grad = None
        if needs_x_grad:
            parts = from_points(for_inputs, paddle.bmm(errors, taps))
            padded = np.zeros((batch, covered + 2 * before, inputs), parts.dtype)
            for overlapping, part in zip(tiles(padded, _TILE), parts, strict=True):
                overlapping += part
            x_grad = _tensor(padded[:, before : before + length], [batch, length, inputs])
        if needs_weight_grad:
            taps_grad = paddle.matmul(errors, signal, transpose_x=True).reshape_([_TILE, -1])
            weight_grad = paddle.matmul(taps_grad, for_taps, transpose_x=True)
            weight_grad.reshape_([outputs, inputs, kernel])
        return x_grad, weight_grad, _column_sums(gradient)

    parts = from_points(for_results, paddle.matmul(signal, taps, transpose_y=True))
    padded = np.empty((batch, covered, outputs), parts.dtype)
    np.add(parts, np.tile(view(bias), dilation), out=tiles(padded, step))
    return _tensor(padded[:, :length], [batch, length, outputs]), gradients


@differentiable
def upsample(x: Tensor, weight: Tensor, bias: Tensor) -> Result:
    """A transposed convolution by [inputs, outputs, 2 * scale] that gives `scale` times the length.

    One matrix product gives each position's 2 * scale results, and neighbours overlap by half.
    """
    batch, length, inputs = x.shape
    _, outputs, kernel = weight.shape
    scale = kernel // 2
    kept = slice((scale + 1) // 2, (scale + 1) // 2 + length * scale)
    needs_weight_grad = not weight.stop_gradient
    rows = x.flatten(0, 1)
    matrix = _tensor(view(weight).swapaxes(1, 2), [inputs, -1])

    def gradients(gradient: Tensor) -> Sequence[Any]:
        padded = zero_padded(view(gradient), kept.start, (length + 1) * scale)
        windows = sliding_window_view(padded, kernel, axis=1)[:, ::scale].swapaxes(2, 3)
        errors = _tensor(windows, [batch * length, -1])
        weight_grad = None
        x_grad = paddle.matmul(errors, matrix, transpose_y=True).reshape_([batch, length, inputs])
        if needs_weight_grad:
            matrix_grad = view(paddle.matmul(rows, errors, transpose_x=True))
            weight_grad = matrix_grad.reshape(inputs, kernel, outputs).swapaxes(1, 2)
        return x_grad, weight_grad, _column_sums(gradient)

    halves = view(paddle.matmul(rows, matrix)).reshape(batch, length, 2, scale * outputs)
    summed = zero_padded(halves[:, :, 0], 0, length + 1)
    summed[:, 1:] += halves[:, :, 1]
    summed += np.tile(view(bias), scale)
    return _tensor(summed.reshape(batch, -1, outputs)[:, kept], [batch, -1, outputs]), gradients


@differentiable
def normalised_rows(direction: Tensor, length: Tensor, *, epsilon: float) -> Result:
    """Weight normalisation: each row of `direction` is scaled to its `length`."""
    shape = direction.shape
    rows = view(direction).reshape(len(direction), -1)
    inverse_norms = (np.einsum("ri,ri->r", rows, rows) + epsilon) ** -0.5
    scales = view(length) * inverse_norms

    def scaled(matrix: np.ndarray) -> Tensor:
        result = empty(shape, matrix.dtype)
        np.multiply(matrix, scales[:, None], out=view(result).reshape(rows.shape))
        return result

    def gradients(gradient: Tensor) -> Sequence[Any]:
        grad = view(gradient).reshape(rows.shape)
        length_grad = np.einsum("ri,ri->r", grad, rows) * inverse_norms
        across = rows * (-length_grad * inverse_norms)[:, None]
        across += grad
        return scaled(across), length_grad

    return scaled(rows), gradients
