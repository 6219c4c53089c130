"""Copies live tensors into host buffers that are reused from one snapshot to the next."""

import ctypes
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import paddle

from ..fault_points import Point, reach
from .environment import cores

_PIECE_BYTES = 1 << 24
_COPY_THREADS = 4

_Piece = tuple[int, int, int]  # the arguments of `memmove`


class _Buffer:
    """Host memory for one tensor. For a GPU tensor it is pinned, which makes copying faster."""

    def __init__(self, tensor: paddle.Tensor) -> None:
        self.layout = _layout(tensor)
        name = str(tensor.dtype).removeprefix("paddle.")
        self.array = np.empty(tensor.shape, "uint16" if name == "bfloat16" else name)
        self.address = self.array.ctypes.data
        self.pinned = None
        if tensor.place.is_gpu_place() and self.array.size:
            self.pinned = tensor.detach().pin_memory()
            memory = (ctypes.c_byte * self.array.nbytes).from_address(self.pinned.data_ptr())
            self.array = np.frombuffer(memoryview(memory), self.array.dtype).reshape(tensor.shape)

    def pieces(self, source: int) -> Iterator[_Piece]:
        size = self.array.nbytes
        for offset in range(0, size, _PIECE_BYTES):
            yield self.address + offset, source + offset, min(_PIECE_BYTES, size - offset)


def _layout(tensor: paddle.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.dtype, tensor.place.is_gpu_place()


_Transfer = tuple[paddle.Tensor, _Buffer]


class Staging:
    def __init__(self) -> None:
        self._buffers: dict[str, _Buffer] = {}
        self._waits: list[Callable[[], None]] = []  # each returns when its part of a copy is done
        self._sources: list[paddle.Tensor] = []  # kept alive while they are read
        self._stream: Any = None

    def copy(self, values: Mapping[str, Any], later: Collection[str] = ()) -> dict[str, np.ndarray]:
        """Return copies of tensors and arrays, which stay valid until the next call.

        Args:
            values: Tensors and arrays by name.
            later: The tensors that are copied in the background. Until `wait` has returned, they
                must not change, and their copies must not be read.
        """
        self.wait()
        tensors = {
            name: value if value.is_contiguous() else value.detach().contiguous()
            for name, value in values.items()
            if isinstance(value, paddle.Tensor)
        }
        self._buffers = {name: self._buffer_for(name, tensor) for name, tensor in tensors.items()}
        transfers = {name: (tensor, self._buffers[name]) for name, tensor in tensors.items()}
        _copy_now([transfer for name, transfer in transfers.items() if name not in later])
        self._begin_copy([transfer for name, transfer in transfers.items() if name in later])
        return {
            name: self._buffers[name].array if name in tensors else np.array(value, order="C")
            for name, value in values.items()
        }

    def wait(self) -> None:
        """Return once the latest copy is complete. Any thread may call this."""
        for wait in self._waits:
            wait()

    def _buffer_for(self, name: str, tensor: paddle.Tensor) -> _Buffer:
        known = self._buffers.get(name)
        return known if known and known.layout == _layout(tensor) else _Buffer(tensor)

    def _begin_copy(self, transfers: list[_Transfer]) -> None:
        self._sources, self._waits = [tensor for tensor, _ in transfers], []
        if any(buffer.pinned is not None for _, buffer in transfers):
            # A stream of its own lets the copy run beside the next step's kernels.
            compute = paddle.device.current_stream()
            self._stream = self._stream or paddle.device.Stream()
            self._stream.wait_stream(compute)
            with paddle.device.stream_guard(self._stream):
                pieces = _start(transfers)
            # Paddle does not promise which of the two streams a copy to the host uses.
            self._waits += [stream.record_event().synchronize for stream in (self._stream, compute)]
        else:
            pieces = _start(transfers)
        if pieces:  # One thread is enough, and leaves the other cores to the step.
            thread = threading.Thread(target=_copy_later, args=(pieces,), name="snapshot-copy")
            thread.start()
            self._waits.append(thread.join)


def _start(transfers: list[_Transfer]) -> list[_Piece]:
    """Start the copies from a device, and return those within host memory, which are yet to do."""
    pieces: list[_Piece] = []
    for tensor, buffer in transfers:
        if buffer.pinned is not None:
            buffer.pinned.copy_(tensor.detach(), False)
        elif tensor.place.is_cpu_place() and buffer.array.size:
            pieces += buffer.pieces(tensor.data_ptr())
        else:
            buffer.array[...] = tensor.numpy()
    return pieces


def _copy_now(transfers: list[_Transfer]) -> None:
    """Copy on several threads, since one core cannot use the whole memory bandwidth."""
    pieces = _start(transfers)
    waiting = iter(pieces)  # The threads share it, since the pieces differ in size.
    threads = min(_COPY_THREADS, cores(), 1 + sum(size for *_, size in pieces) // _PIECE_BYTES)
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(threads - 1):
            pool.submit(_move, waiting)
        _move(waiting)
    if any(buffer.pinned is not None for _, buffer in transfers):
        paddle.device.synchronize()


def _copy_later(pieces: list[_Piece]) -> None:
    reach(Point.COPY_IN_BACKGROUND)
    _move(iter(pieces))


def _move(pieces: Iterator[_Piece]) -> None:
    for piece in pieces:
        ctypes.memmove(*piece)
