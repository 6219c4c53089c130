"""Direct access to tensors in host memory: views for NumPy, and copies on several threads."""

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import paddle

from ..process.cores import cores

Copy = tuple[int, int, int]  # the target's address, the source's address, and the bytes

_PIECE_BYTES = 1 << 24
_COPY_THREADS = 4
_TYPES = {paddle.float32: np.dtype("float32").str, paddle.float64: np.dtype("float64").str}
_PADDLE_TYPES = {name: dtype for dtype, name in _TYPES.items()}


class _Memory:
    """Describes a tensor's memory to NumPy, and keeps it allocated for as long as a view lives."""

    def __init__(self, tensor: paddle.Tensor) -> None:
        self._tensor = tensor.detach()
        self.__array_interface__ = {
            "version": 3,
            "data": (address(tensor), False),
            "shape": tuple(tensor.shape),
            "typestr": _TYPES[tensor.dtype],
        }


def can_view(tensor: paddle.Tensor) -> bool:
    """Whether a tensor is in host memory and of a type that `view` takes."""
    return tensor.place.is_cpu_place() and tensor.dtype in _TYPES


def contiguous(tensor: paddle.Tensor) -> paddle.Tensor:
    """The tensor itself, or a copy if its numbers do not lie in order."""
    return tensor if tensor.is_contiguous() else tensor.detach().contiguous()


def view(tensor: paddle.Tensor) -> np.ndarray:
    """An array in the tensor's own memory. Only a tensor that is not contiguous is copied."""
    tensor = contiguous(tensor)
    return np.asarray(_Memory(tensor)) if tensor.data_ptr() else tensor.numpy()


def as_tensor(array: np.ndarray) -> paddle.Tensor:
    """A tensor in a contiguous array's own memory.

    A copy for each of many arrays would waste their size: Paddle asks for aligned blocks, and glibc
    often cannot reuse a freed one for the next of the same size.
    """
    return paddle.Tensor(value=array, place=paddle.CPUPlace(), zero_copy=True)


def address(tensor: paddle.Tensor) -> int:
    """Where a tensor's numbers begin. Raises `TypeError` unless it is one that `can_view`."""
    if not can_view(tensor):
        raise TypeError(f"expected floats in host memory, not {tensor.dtype} on {tensor.place}.")
    return tensor.data_ptr()


def empty(shape: Sequence[int], dtype: Any) -> paddle.Tensor:
    """A contiguous tensor in host memory, even while a GPU is the active device.

    Args:
        shape: its sizes.
        dtype: a type of Paddle's, or NumPy's float32 or float64.
    """
    dtype = _PADDLE_TYPES[dtype.str] if isinstance(dtype, np.dtype) else dtype
    return paddle._C_ops.empty(list(shape), dtype, paddle.CPUPlace())


def empty_like(tensor: paddle.Tensor, shape: Sequence[int] | None = None) -> paddle.Tensor:
    """As `empty`, with the type of `tensor`, and by default with its shape."""
    return empty(tensor.shape if shape is None else shape, tensor.dtype)


def copy(copies: Iterable[Copy]) -> None:
    """Copy on this thread alone."""
    for piece in copies:
        ctypes.memmove(*piece)


def copy_on_all_cores(copies: Iterable[Copy]) -> None:
    """Copy on several threads, since one core cannot use the whole memory bandwidth."""
    pieces = [piece for whole in copies for piece in _pieces(*whole)]
    waiting = iter(pieces)  # The threads share it, since the pieces differ in size.
    threads = min(_COPY_THREADS, cores(), 1 + sum(size for *_, size in pieces) // _PIECE_BYTES)
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(threads - 1):
            pool.submit(copy, waiting)
        copy(waiting)


def _pieces(target: int, source: int, size: int) -> Iterator[Copy]:
    for offset in range(0, size, _PIECE_BYTES):
        yield target + offset, source + offset, min(_PIECE_BYTES, size - offset)
