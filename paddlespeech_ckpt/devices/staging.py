"""Copies live tensors into host buffers that are reused from one snapshot to the next."""

import ctypes
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import paddle

from ..fault_points import Point, reach
from . import device, host_memory
from .accelerator import Accelerator


class _Buffer:
    """Host memory for one tensor."""

    def __init__(self, tensor: paddle.Tensor) -> None:
        self.source: Any = tensor  # the contiguous tensor that is copied
        self.layout = _layout(tensor)
        name = str(tensor.dtype).removeprefix("paddle.")
        self.array = np.empty(tensor.shape, "uint16" if name == "bfloat16" else name)
        self.address = self.array.ctypes.data
        self.is_on_host = tensor.place.is_cpu_place() and self.array.size > 0
        self.target = None  # the array's memory as a tensor, into which a stream can copy
        current = device.current()
        if isinstance(current, Accelerator) and not self.is_on_host and self.array.size:
            self.target = current.host_buffer(tensor)
            memory = (ctypes.c_byte * self.array.nbytes).from_address(self.target.data_ptr())
            self.array = np.frombuffer(memoryview(memory), self.array.dtype).reshape(tensor.shape)

    def host_copy(self) -> host_memory.Copy:
        return self.address, self.source.data_ptr(), self.array.nbytes


def _layout(tensor: paddle.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.dtype, tensor.place.is_cpu_place()


class Staging:
    def __init__(self) -> None:
        self._buffers: dict[str, _Buffer] = {}
        self._waits: list[Callable[[], None]] = []  # each returns when its part of a copy is done
        self._stream: Any = None

    def copy(self, values: Mapping[str, Any], later: Collection[str] = ()) -> dict[str, np.ndarray]:
        """Return copies of tensors and arrays, which stay valid until the next call.

        Args:
            values: Tensors and arrays by name.
            later: The tensors that are copied in the background. Until `wait` has returned, they
                must not change, and their copies must not be read. They are examined only once,
                so they must never get another shape, type or device in place.
        """
        self.wait()
        buffers = {}
        arrays = {}
        for name, value in values.items():
            buffer = self._buffers.get(name)
            if not (buffer and buffer.source is value and name in later):
                if not isinstance(value, paddle.Tensor):
                    arrays[name] = np.array(value, order="C")
                    continue
                buffer = _buffer_for(value, buffer)
            buffers[name] = buffer
            arrays[name] = buffer.array
        self._buffers = buffers
        _copy_now([buffer for name, buffer in buffers.items() if name not in later])
        self._begin_copy([buffer for name, buffer in buffers.items() if name in later])
        return arrays

    def wait(self) -> None:
        """Return once the latest copy is complete. Any thread may call this."""
        for wait in self._waits:
            wait()

    def _begin_copy(self, buffers: list[_Buffer]) -> None:
        self._waits = []
        if any(buffer.target is not None for buffer in buffers):
            # A stream of its own lets the copy run beside the next step's kernels.
            compute = paddle.device.current_stream()
            self._stream = self._stream or paddle.device.Stream()
            self._stream.wait_stream(compute)
            with paddle.device.stream_guard(self._stream):
                on_host = _start(buffers)
            # Paddle does not promise which of the two streams a copy to the host uses.
            self._waits += [stream.record_event().synchronize for stream in (self._stream, compute)]
        else:
            on_host = _start(buffers)
        if on_host:  # One thread is enough, and leaves the other cores to the step.
            pool = ThreadPoolExecutor(1, "snapshot-copy")
            self._waits.append(pool.submit(_copy_later, on_host).result)
            pool.shutdown(wait=False)


def _buffer_for(tensor: paddle.Tensor, known: _Buffer | None) -> _Buffer:
    source = host_memory.contiguous(tensor)
    if not (known and known.layout == _layout(source)):
        return _Buffer(source)
    known.source = source
    return known


def _start(buffers: list[_Buffer]) -> list[_Buffer]:
    """Start the copies from a device, and return those within host memory, which are yet to do."""
    for buffer in buffers:
        if buffer.target is not None:
            buffer.target.copy_(buffer.source.detach(), False)
        elif not buffer.is_on_host:
            buffer.array[...] = buffer.source.numpy()
    return [buffer for buffer in buffers if buffer.is_on_host]


def _copy_now(buffers: list[_Buffer]) -> None:
    host_memory.copy_on_all_cores(buffer.host_copy() for buffer in _start(buffers))
    if any(buffer.target is not None for buffer in buffers):
        paddle.device.synchronize()
    for buffer in buffers:  # It may be a temporary tensor, whose memory training needs.
        buffer.source = None


def _copy_later(buffers: list[_Buffer]) -> None:
    reach(Point.COPY_IN_BACKGROUND)
    host_memory.copy(buffer.host_copy() for buffer in buffers)
