"""Merges the low-rank updates of LoRA into the weights that they belong to."""

from collections.abc import Mapping

import numpy as np

from .lazy_array import Array, LazyArray
from .tree import Tensor

DOWN = "lora_down"
UP = "lora_up"
SCALE = "lora_scale"


def merged(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """One model's weights, by path, as a network without adapters takes them."""
    result = dict(weights)
    layers = [path.removesuffix(DOWN) for path in map(str, weights) if path.endswith(f".{DOWN}")]
    for layer in layers:
        down, up, scale = (result.pop(layer + name).value for name in (DOWN, UP, SCALE))
        weight = result[f"{layer}weight"]
        result[f"{layer}weight"] = Tensor(weight.name, _sum(weight.value, down, up, scale))
    return result


def _sum(weight: Array, down: Array, up: Array, scale: Array) -> LazyArray:
    dtype = np.result_type(weight.dtype, down.dtype)
    return LazyArray(weight.shape, dtype, lambda: weight + (down * scale) @ up)
