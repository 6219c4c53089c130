"""FastConformer's subsampling on a CPU, in the layout [batch, frames, bands, planes].

Paddle makes one small matrix product for each plane of each utterance, which takes six times as
long. Each convolution here is 3x3, with a stride of 2 and a padding of 1.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from ...devices.device import host_tensor
from ...devices.host_memory import view
from .cpu import Result, differentiable, linear


def first_planes(features: Tensor, lengths: np.ndarray, layer: nn.Conv2D) -> Tensor:
    """The convolution of [batch, frames, bins], which take no gradient, before its ReLU."""
    padded = _padded(view(features), lengths, least=-np.inf)
    taps = [padded[place] for place in _taps(features.shape)]
    rows = np.stack([*taps, np.ones_like(taps[0])], axis=3)  # 1 for the bias
    matrix = paddle.concat([layer.weight.flatten(1).t(), layer.bias.unsqueeze(0)])
    planes = paddle.matmul(host_tensor(rows.reshape(-1, rows.shape[3])), matrix)
    return planes.reshape([*rows.shape[:3], -1])


def next_planes(
    x: Tensor, lengths: np.ndarray, depthwise: nn.Conv2D, pointwise: nn.Conv2D
) -> Tensor:
    """A ReLU, then a separable convolution."""
    x = _relu_and_depthwise(x, depthwise.weight, depthwise.bias, lengths=lengths)
    return linear(x, pointwise.weight.flatten(1).t(), pointwise.bias)


@differentiable
def _relu_and_depthwise(x: Tensor, weight: Tensor, bias: Tensor, *, lengths: np.ndarray) -> Result:
    padded = _padded(view(x), lengths, least=0)
    places = list(_taps(x.shape))
    factors = view(weight).reshape(-1, len(places)).T.copy()
    result = np.broadcast_to(view(bias), padded[places[0]].shape).copy()
    for own, inputs in zip(result, padded, strict=True):  # One utterance stays in the cache.
        for place, factor in zip(places, factors, strict=True):
            own += inputs[place[1:]] * factor

    def gradients(gradient: Tensor) -> Sequence[Any]:
        grad = view(gradient)
        of_padded = np.zeros_like(padded)
        for own, of_result in zip(of_padded, grad, strict=True):
            for place, factor in zip(places, factors, strict=True):
                own[place[1:]] += of_result * factor
        of_x = (of_padded * (padded > 0))[:, 1:-1, 1:-1]
        of_factors = np.stack([np.einsum("btfc,btfc->c", padded[p], grad) for p in places], axis=1)
        return of_x, of_factors.reshape(weight.shape), np.einsum("btfc->c", grad)

    return result, gradients


def _padded(x: np.ndarray, lengths: np.ndarray, least: float) -> np.ndarray:
    """`max(x, least)` within each utterance's length, with zeros all around."""
    batch, frames, bands, *planes = x.shape
    padded = np.zeros((batch, frames + 2, bands + 2, *planes), x.dtype)
    for own, source, length in zip(padded, x, lengths, strict=True):
        np.maximum(source[:length], least, out=own[1 : length + 1, 1:-1])
    return padded


def _taps(shape: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """What each of the nine weights sees of the padded form of an array with this shape."""
    for row, column in np.ndindex(3, 3):
        yield np.s_[:, row : row + shape[1] : 2, column : column + shape[2] : 2]
