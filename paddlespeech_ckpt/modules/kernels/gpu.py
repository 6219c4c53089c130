"""Fused attention for a GPU."""

import functools

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ...devices.device import upload
from ...terminal import log
from .. import kernels
from ..precision import cast, is_half, matmul_dtype, without_autocast

_AMPERE = (8, 0)  # the oldest compute capability that FlashAttention-2 runs on
_LARGEST_HEAD = 192  # above this, only some of those cards have the backward pass
_TRIAL_TOLERANCE = 0.1  # of the largest value; bf16 alone accounts for up to about 0.02
_HIDDEN = ("nothing", "padding", "future")  # Each has a kernel of its own.


def can_fuse_attention(query: Tensor) -> bool:
    """Whether `fused_attention` can take `query` [batch, heads, n, size] on this device."""
    if not kernels.on_cuda(query):
        return False
    dtype = matmul_dtype(query)
    size = query.shape[-1]
    if not is_half(dtype) or size % 8 or size > _LARGEST_HEAD:
        return False
    # The fused backward pass is not deterministic: it sums in a different order in each run.
    if paddle.get_flags("FLAGS_cudnn_deterministic")["FLAGS_cudnn_deterministic"]:
        return False
    return _fused_attention_works(dtype, size)


def fused_attention(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, is_causal: bool
) -> Tensor:
    """FlashAttention, which stores no scores for the backward pass.

    `query` is [batch, heads, n, size], and `key` and `value` are [batch, heads, m, size]. `bias`
    is added to the scores, and broadcasts to [batch, 1, n, m]. The result is shaped like `query`.
    """
    dtype = matmul_dtype(query)
    batch, _, queries, _ = query.shape
    if bias is not None:
        # The kernel wants a row of the mask for every query, and all four tensors in one type.
        bias = cast(bias, dtype).expand([batch, 1, queries, key.shape[2]])
    by_position = [cast(x, dtype).transpose([0, 2, 1, 3]) for x in (query, key, value)]
    mixed = F.scaled_dot_product_attention(*by_position, bias, is_causal=is_causal)
    return mixed.transpose([0, 2, 1, 3])


@functools.cache
def _fused_attention_works(dtype: paddle.dtype, size: int) -> bool:
    """Test the kernel once. A build without FlashAttention lists it, but fails when it runs."""
    if paddle.device.cuda.get_device_capability() < _AMPERE:
        return False
    random_state = paddle.get_cuda_rng_state()  # the kernel advances it, even without dropout
    try:
        with paddle.set_grad_enabled(True), without_autocast():
            errors = [_trial_error(dtype, size, hidden) for hidden in _HIDDEN]
    except (NotImplementedError, OSError, RuntimeError, ValueError):
        log.debug("The trial of fused attention has failed.", exc_info=True)
        log.warning(
            "this build of Paddle has no fused attention for this GPU. Using the plain one."
        )
        return False
    finally:
        paddle.set_cuda_rng_state(random_state)
    if all(error < _TRIAL_TOLERANCE for error in errors):
        return True
    log.warning("Paddle's fused attention gives wrong results on this GPU. Using the plain one.")
    return False


def _trial_error(dtype: paddle.dtype, size: int, hidden: str) -> float:
    """The largest relative error of the fused result and its gradients on a small batch."""
    rng = np.random.default_rng(0)
    queries = 27 if hidden == "future" else 19
    inputs = [upload(rng.standard_normal((2, 2, n, size), np.float32)) for n in (queries, 27, 27)]
    for tensor in inputs:
        tensor.stop_gradient = False
    query, key, value = inputs
    visible = {
        "nothing": np.array([27]),
        "padding": np.array([27, 11]).reshape(2, 1, 1, 1),
        "future": np.arange(1, 28).reshape(27, 1),
    }
    bias = upload((np.arange(27) >= visible[hidden]) * np.float32(-1e4))
    scores = paddle.matmul(query, key, transpose_y=True) * size**-0.5 + bias
    plain = paddle.matmul(F.softmax(scores), value)
    mask = bias if hidden == "padding" else None
    fused = fused_attention(query.astype(dtype), key, value, mask, hidden == "future")
    fused = fused.astype("float32")
    expected, found = ([y, *paddle.grad((y * y).sum(), inputs)] for y in (plain, fused))
    errors = [(a - b).abs().max() / a.abs().max() for a, b in zip(expected, found, strict=True)]
    return float(paddle.stack(errors).numpy().max())
