"""Keeps chosen parts of a model in fp32 while the rest computes in half precision.

Half precision comes in two ways. Mixed-precision training keeps fp32 weights and casts the inputs
of matrix products and convolutions. `load_model(dtype=...)` builds the weights themselves in half
precision. Nothing here changes a model that computes in float32 or float64.
"""

from contextlib import AbstractContextManager
from typing import Any

import paddle
from paddle import Tensor

from ..devices.device import default_dtype

_HALF_NAMES = ("float16", "bfloat16")


def is_half(dtype: paddle.dtype) -> bool:
    """Whether `dtype` is fp16 or bf16."""
    return dtype in (paddle.float16, paddle.bfloat16)


def cast(x: Tensor, dtype: paddle.dtype) -> Tensor:
    """`x` in `dtype`. Unlike `astype` in Paddle 2.6, it makes no copy if `x` has that type."""
    return x if x.dtype == dtype else x.astype(dtype)


def at_least_fp32(x: Tensor) -> Tensor:
    """`x` in fp32 if it is in half precision, and otherwise unchanged."""
    return x.astype("float32") if is_half(x.dtype) else x


def without_autocast() -> AbstractContextManager[Any]:
    """A block in which operators compute in the types of their inputs."""
    return paddle.amp.auto_cast(False)


def fp32_weights() -> AbstractContextManager[None]:
    """A block whose new layers get fp32 weights, even in a model built in half precision."""
    dtype = paddle.get_default_dtype()
    return default_dtype("float32" if dtype in _HALF_NAMES else dtype)


def matmul_dtype(x: Tensor) -> paddle.dtype:
    """The type in which a matrix product of `x` would be computed here and now."""
    if not paddle.in_dynamic_mode():  # An export is being traced.
        return x.dtype
    # Paddle 2.6 has no public way to ask. Outside `auto_cast` this reads "float32".
    autocast_name = paddle.base.framework._dygraph_tracer()._amp_dtype
    return getattr(paddle, autocast_name) if autocast_name in _HALF_NAMES else x.dtype
