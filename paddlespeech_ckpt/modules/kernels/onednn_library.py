"""Calls oneDNN, the library of CPU kernels that comes with Paddle for Linux on x86.

Its kernels are vectorised and use all cores, but Paddle itself calls them only in static graphs.
The numbers below are those of `dnnl_types.h`, and are the same in all releases of version 3.
"""

import ctypes
import functools
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from ctypes import byref, c_float, c_int64, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import Any

import paddle
from paddle import Tensor

from ...devices.host_memory import address

Setting = int | float | tuple[int, ...] | None

_KERNELS_KEPT = 64
_LIBRARY = Path(paddle.__file__).with_name("libs") / "libdnnl.so.3"
_CPU = 1
_IN_ORDER = 1
_FLOAT32 = 3
_OUT_OF_MEMORY = 1
_LAYOUT_OF_ARGUMENT = 255

FORWARD, BACKWARD = 64, 128
SILU = 0x2C
GELU = 0x31
SOFTMAX = 0x30000
SCALE_AND_SHIFT = 2 | 4


class Role(IntEnum):
    """What a tensor is to a kernel."""

    INPUT = 1
    OUTPUT = 17
    MEAN = 49
    VARIANCE = 50
    SCALE = 51
    SHIFT = 52
    INPUT_GRAD = 129
    OUTPUT_GRAD = 145
    SCALE_GRAD = 255
    SHIFT_GRAD = 256


class _Argument(ctypes.Structure):
    _fields_ = (("role", ctypes.c_int), ("memory", c_void_p))


@functools.cache
def is_available() -> bool:
    return _LIBRARY.exists()


def run(kernel: str, settings: tuple[Setting, ...], tensors: Mapping[Role, Tensor]) -> None:
    """Run a kernel.

    Args:
        kernel: the NAME in `dnnl_NAME_primitive_desc_create`.
        settings: that function's arguments between the engine and the attributes. A tuple is the
            shape of a tensor.
        tensors: the inputs and the outputs. They are contiguous, in float32 and in host memory,
            and as large as `settings` says.
    """
    _prepared(kernel, settings, tuple(tensors), threading.get_ident()).run(tensors.values())


class _Kernel:
    """A kernel that is ready for tensors of certain shapes. One thread at a time may run it."""

    def __init__(self, name: str, settings: Sequence[Setting], roles: Sequence[Role]) -> None:
        self._handles = ExitStack()
        weakref.finalize(self, self._handles.close).atexit = False
        engine = _engine()
        values = map(self._in_c, settings)
        describe = f"{name}_primitive_desc_create"
        description = self._own("primitive_desc", describe, engine, *values, None)
        self._primitive = self._own("primitive", "primitive_create", description)
        self._stream = self._own("stream", "stream_create", engine, _IN_ORDER)
        self._memories = [
            self._own("memory", "memory_create", _layout(description, role), engine, None)
            for role in roles
        ]
        self._arguments = (_Argument * len(roles))(*map(_Argument, roles, self._memories))

    def run(self, tensors: Iterable[Tensor]) -> None:
        for memory, tensor in zip(self._memories, tensors, strict=True):
            _call("memory_set_data_handle", memory, c_void_p(address(tensor)))
        arguments = self._arguments
        _call("primitive_execute", self._primitive, self._stream, len(arguments), arguments)

    def _in_c(self, setting: Setting) -> Any:
        if isinstance(setting, tuple):
            dense = len(setting), (c_int64 * len(setting))(*setting), _FLOAT32, None
            return self._own("memory_desc", "memory_desc_create_with_strides", *dense)
        return c_float(setting) if isinstance(setting, float) else setting

    def _own(self, kind: str, function: str, *arguments: Any) -> c_void_p:
        handle = _create(function, *arguments)
        self._handles.callback(_call, f"{kind}_destroy", handle)
        return handle


@functools.lru_cache(_KERNELS_KEPT)
def _prepared(
    name: str, settings: Sequence[Setting], roles: Sequence[Role], thread: int
) -> _Kernel:
    return _Kernel(name, settings, roles)


def _layout(description: c_void_p, role: Role) -> c_void_p:
    query = _library().dnnl_primitive_desc_query_md
    query.restype = c_void_p
    return c_void_p(query(description, _LAYOUT_OF_ARGUMENT, role))


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(_LIBRARY))


@functools.cache
def _engine() -> c_void_p:
    return _create("engine_create", _CPU, ctypes.c_size_t(0))


def _create(function: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    _call(function, byref(handle), *arguments)
    return handle


def _call(function: str, *arguments: Any) -> None:
    status = getattr(_library(), f"dnnl_{function}")(*arguments)
    if status:
        error = MemoryError if status == _OUT_OF_MEMORY else RuntimeError
        raise error(f"oneDNN's {function} failed with status {status}.")
