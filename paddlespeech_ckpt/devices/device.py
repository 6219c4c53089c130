"""The device that this rank computes on, and its memory."""

import os
import resource
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import paddle

from ..errors import InputError
from ..process.environment import world_size
from . import gpu_install

_MB = 1 << 20


def gpu_count() -> int:
    return paddle.device.cuda.device_count() if paddle.is_compiled_with_cuda() else 0


def on_gpu() -> bool:
    """Whether the active device is a GPU. A GPU build also runs on a machine without one."""
    return paddle.get_device().startswith("gpu")


def resolve(name: str) -> str:
    """`auto`, `cpu`, `gpu` or `gpu:N` as one device. The launcher names each rank's GPU."""
    kind, _, index = name.partition(":")
    if name == "cpu" or (name == "auto" and not gpu_count()):
        return "cpu"
    if name != "auto" and (kind != "gpu" or not (index or "0").isdigit()):
        raise InputError(f"unknown device '{name}'. Choose auto, cpu, gpu or gpu:N.")
    index = index or os.environ.get("FLAGS_selected_gpus", "0").split(",")[0]  # noqa: SIM112
    if int(index) >= gpu_count():
        raise InputError(
            f"device '{name}' is not there: Paddle sees {gpu_count()} GPUs. Use cpu, or run "
            "'paddlespeech-ckpt doctor'."
        )
    return f"gpu:{index}"


def activate(name: str) -> str:
    """Make a device the current one, and return its full name."""
    place = resolve(name)
    if place != "cpu":
        gpu_install.check_gpu(int(place.partition(":")[2]), needs_nccl=world_size() > 1)
    elif name == "auto":
        gpu_install.warn_of_unused_cards()
    paddle.set_device(place)
    if place == "cpu" and "FLAGS_use_stride_kernel" not in os.environ:
        # Slices and transposes are views by default, which a CPU then reads several times slower.
        paddle.set_flags({"FLAGS_use_stride_kernel": False})
    return place


def use_deterministic_kernels() -> None:
    if on_gpu():
        paddle.set_flags({"FLAGS_cudnn_deterministic": True, "FLAGS_embedding_deterministic": 1})


@contextmanager
def default_dtype(dtype: str) -> Iterator[None]:
    before = paddle.get_default_dtype()
    paddle.set_default_dtype(dtype)
    try:
        yield
    finally:
        paddle.set_default_dtype(before)


def autocast(precision: str) -> AbstractContextManager[Any]:
    if precision == "fp32" or not on_gpu():
        return nullcontext()
    return paddle.amp.auto_cast(dtype={"fp16": "float16", "bf16": "bfloat16"}[precision])


def host_tensor(array: np.ndarray) -> paddle.Tensor:
    """A copy in host memory."""
    if on_gpu():
        return paddle.to_tensor(array, place=paddle.CPUPlace())
    # In Paddle 3.3 `to_tensor` leaks at each call, and a step on a CPU makes hundreds of these.
    tensor = paddle.empty([0])
    tensor.get_tensor().set(array, paddle.CPUPlace())
    return tensor


def upload(value: Any) -> Any:
    """An array as a tensor on the device, without waiting for a GPU; anything else unchanged."""
    if not isinstance(value, np.ndarray):
        return value
    if not on_gpu():
        return host_tensor(value)
    pinned = paddle.to_tensor(value, place=paddle.CUDAPinnedPlace())
    return pinned.cuda(int(paddle.get_device().partition(":")[2]), blocking=False)


def input_for(model: paddle.nn.Layer, value: Any) -> paddle.Tensor:
    """Numbers as a tensor on the model's device, with any floats in its precision."""
    parameter = model.parameters()[0]
    array = np.asarray(value)
    dtype = parameter.dtype if array.dtype.kind == "f" else None
    return paddle.to_tensor(array, dtype, parameter.place)


def is_out_of_memory(error: BaseException) -> bool:
    """cuDNN and cuBLAS failures reach Python as general errors, so only their text can tell."""
    return isinstance(error, MemoryError) or "out of memory" in str(error).lower()


def peak_memory() -> dict[str, float]:
    """The most memory that this process has held, in MB."""
    if on_gpu():
        return {
            "max_mem_reserved": paddle.device.cuda.max_memory_reserved() / _MB,
            "max_mem_allocated": paddle.device.cuda.max_memory_allocated() / _MB,
        }
    unit = 1 if sys.platform == "darwin" else 1024
    return {"max_mem_resident": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / _MB}
