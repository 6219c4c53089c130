"""Tensors that follow from sizes alone, such as positions. Every layer of a step needs the same."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import paddle

T = TypeVar("T")

_KEPT = 32


def reused(make: Callable[..., T], *sizes: Hashable) -> T:
    """`make(*sizes)`, or its result from a recent call on this device. Leave it unchanged."""
    if not paddle.in_dynamic_mode():  # An export has to hold the operators themselves.
        return make(*sizes)
    return _made_on(paddle.get_device(), make, *sizes)


@functools.lru_cache(_KEPT)
def _made_on(device: str, make: Callable[..., Any], *sizes: Hashable) -> Any:
    return make(*sizes)
