"""Chooses the device that this rank computes on, and puts tensors there."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle

from ..errors import DoesNotFit, InputError
from . import gpu_install
from .accelerator import Accelerator
from .base import Device
from .cpu import Cpu
from .cuda import Cuda


def current() -> Device:
    """The device on which Paddle makes new tensors, even if a script has chosen it."""
    return _named(paddle.get_device())


@functools.cache
def _named(name: str) -> Device:
    kind, _, index = name.partition(":")
    device_class = {"cpu": Cpu, "gpu": Cuda}.get(kind, Accelerator)
    return device_class(kind, int(index or 0))


def accelerators() -> dict[str, int]:
    """How many devices Paddle has of each kind but the CPU. A GPU build may have none."""
    core = paddle.base.core
    plug_ins = paddle.device.get_all_custom_device_type() or ()
    counts = {kind: core.get_custom_device_count(kind) for kind in plug_ins}
    if paddle.is_compiled_with_cuda():
        counts["gpu"] = paddle.device.cuda.device_count()
    if paddle.is_compiled_with_xpu():
        counts["xpu"] = core.get_xpu_device_count()
    return {kind: count for kind, count in counts.items() if count}


def resolve(name: str) -> Device:
    """`auto`, `cpu`, a kind such as `gpu`, or `KIND:N`. The launcher names each rank's device."""
    counts = {} if name == "cpu" else accelerators()
    chosen = next(iter(counts), "cpu") if name == "auto" else name
    if chosen == "cpu":
        return _named("cpu")
    kind, _, index = chosen.partition(":")
    index = index or os.environ.get(f"FLAGS_selected_{kind}s", "0").split(",")[0]
    if not index.isdigit() or int(index) >= counts.get(kind, 0):
        found = "".join(f" and {count} {kind} device(s)" for kind, count in counts.items())
        raise InputError(
            f"device '{chosen}' is not there: Paddle has the CPU{found or ' alone'}. Choose "
            f"{', '.join(['auto', *counts])} or cpu, or run 'paddlespeech-ckpt doctor'."
        )
    return _named(f"{kind}:{index}")


def activate(name: str) -> Device:
    """Make the device that `resolve` finds the current one, and return it."""
    device = resolve(name)
    if name == "auto" and not device.is_accelerator:
        gpu_install.warn_of_unused_cards()
    device.prepare()
    paddle.set_device(str(device))
    return device


@contextmanager
def default_dtype(dtype: str) -> Iterator[None]:
    before = paddle.get_default_dtype()
    paddle.set_default_dtype(dtype)
    try:
        yield
    finally:
        paddle.set_default_dtype(before)


def host_tensor(array: np.ndarray) -> paddle.Tensor:
    """A copy in host memory."""
    device = current()
    if device.is_accelerator:
        return paddle.to_tensor(array, place=paddle.CPUPlace())
    return device.upload(array)


def upload(value: Any) -> Any:
    """An array as a tensor on the current device; anything else unchanged."""
    return current().upload(value) if isinstance(value, np.ndarray) else value


def input_for(model: paddle.nn.Layer, value: Any) -> paddle.Tensor:
    """Numbers as a tensor on the model's device, with any floats in its precision."""
    parameter = model.parameters()[0]
    array = np.asarray(value)
    dtype = parameter.dtype if array.dtype.kind == "f" else None
    return paddle.to_tensor(array, dtype, parameter.place)


@contextmanager
def refusing_too_large_model() -> Iterator[None]:
    """The block that builds the networks. Neither splitting nor sharding divides the weights."""
    try:
        yield
    except (MemoryError, RuntimeError, OSError) as error:
        if not current().is_out_of_memory(error):
            raise
        raise DoesNotFit(
            f"out of memory on the model's weights alone, which {current()} has to hold "
            "whole. End other programs on the device, or take a smaller model."
        ) from error
