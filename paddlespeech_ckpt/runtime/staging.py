"""Copies live tensors into host buffers that are reused from one snapshot to the next."""

import ctypes
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import paddle

from .environment import cores

_PIECE_BYTES = 1 << 22
_COPY_THREADS = 4


class Staging:
    def __init__(self) -> None:
        self._buffers: dict[str, np.ndarray] = {}
        self._pinned: dict[str, paddle.Tensor] = {}

    def copy(self, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Copies of tensors and arrays, which stay valid until the next call."""
        arrays, pieces, devices = {}, [], set()
        for name, value in values.items():
            if isinstance(value, paddle.Tensor):
                value = value.detach() if value.is_contiguous() else value.detach().contiguous()
                if value.place.is_gpu_place():
                    devices.add(value.place.gpu_device_id())
                    arrays[name] = self._download(name, value)
                    continue
            source = (
                _view(value) if isinstance(value, paddle.Tensor) else np.asarray(value, order="C")
            )
            buffer = self._buffers.get(name)
            if buffer is None or (buffer.shape, buffer.dtype) != (source.shape, source.dtype):
                buffer = np.empty_like(source)
            arrays[name] = self._buffers[name] = buffer
            step = _PIECE_BYTES // source.itemsize
            to, of = buffer.reshape(-1), source.reshape(-1)
            pieces += [(to[at : at + step], of[at : at + step]) for at in range(0, of.size, step)]
        _copy_in_parallel(pieces)
        for number in devices:
            paddle.device.synchronize(f"gpu:{number}")
        self._buffers = {name: self._buffers[name] for name in values if name in self._buffers}
        return arrays

    def _download(self, name: str, tensor: paddle.Tensor) -> np.ndarray:
        """Queue a copy into page-locked memory, which a GPU fills at the bus's full speed."""
        pinned = self._pinned.get(name)
        if pinned is None or (pinned.shape, pinned.dtype) != (tensor.shape, tensor.dtype):
            pinned = self._pinned[name] = tensor.pin_memory()
        else:
            pinned.copy_(tensor, False)
        return _view(pinned)


def _copy_in_parallel(pieces: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """One core cannot fill the memory bus."""
    workers = min(_COPY_THREADS, cores())

    def copy_share(worker: int) -> None:
        for destination, source in pieces[worker::workers]:
            np.copyto(destination, source)

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(copy_share, range(workers)))


def _view(tensor: paddle.Tensor) -> np.ndarray:
    """A dense host tensor's memory as an array. DLPack would need Paddle 3 and lacks bfloat16."""
    name = str(tensor.dtype).removeprefix("paddle.")
    dtype = np.dtype("uint16" if name == "bfloat16" else name)
    size = int(np.prod(tensor.shape)) * dtype.itemsize
    if not size or not (tensor.place.is_cpu_place() or tensor.place.is_cuda_pinned_place()):
        return tensor.numpy()
    memory = (ctypes.c_byte * size).from_address(tensor.data_ptr())
    memory.owner = tensor  # type: ignore[attr-defined]
    return np.frombuffer(memoryview(memory), dtype).reshape(tensor.shape)
