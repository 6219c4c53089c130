"""Named arrays as a safetensors file, written and read one at a time.

The library's writer needs all arrays at once, and its readers map the file or copy all of it.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .lazy_array import Array, LazyArray, widen_bfloat16
from .open_file import OpenFile

_LENGTH_BYTES = 8
_LONGEST_HEADER = 100_000_000  # bytes, as in the library
_METADATA = "__metadata__"
# In the library's order. The widest come first, so that each array is aligned.
_TYPES: dict[str, np.dtype] = {
    "U64": np.dtype("<u8"),
    "I64": np.dtype("<i8"),
    "F64": np.dtype("<f8"),
    "F32": np.dtype("<f4"),
    "U32": np.dtype("<u4"),
    "I32": np.dtype("<i4"),
    "F16": np.dtype("<f2"),
    "U16": np.dtype("<u2"),
    "I16": np.dtype("<i2"),
    "I8": np.dtype("i1"),
    "U8": np.dtype("u1"),
    "BOOL": np.dtype(bool),
}
_CODES = {dtype: code for code, dtype in _TYPES.items()}


def write(path: Path, arrays: Mapping[str, Array], metadata: dict[str, str] | None = None) -> None:
    """Write the same bytes as the library would."""
    dtypes = {name: array.dtype.newbyteorder("<") for name, array in arrays.items()}
    places = {dtype: place for place, dtype in enumerate(_CODES)}
    names = sorted(arrays, key=lambda name: (places[dtypes[name]], name))
    header: dict[str, Any] = {_METADATA: metadata} if metadata else {}
    end = 0
    for name in names:
        shape = arrays[name].shape
        start = end
        end += math.prod(shape) * dtypes[name].itemsize
        header[name] = {"dtype": _CODES[dtypes[name]], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
        for name in names:
            file.write(np.ascontiguousarray(arrays[name], dtypes[name]).reshape(-1).data)


class StoredArray(LazyArray):
    """An array in an open file."""

    def __init__(self, file: OpenFile, start: int, shape: list[int], dtype: np.dtype) -> None:
        def read() -> np.ndarray:  # It does not refer to `self`, so the file closes promptly.
            array = np.empty(shape, dtype)
            file.read_into(array, start)
            return array

        super().__init__(shape, dtype, read)
        self._file = file
        self._start = start

    def read_into(self, target: np.ndarray) -> None:
        is_same_size = target.size == math.prod(self.shape)
        if is_same_size and target.dtype == self.dtype and target.flags.c_contiguous:
            self._file.read_into(target, self._start)
        else:
            super().read_into(target)


def arrays_in(file: OpenFile) -> dict[str, LazyArray]:
    """A file's arrays, with bfloat16 as fp32. Raises `ValueError` unless its header fits it."""
    length = int.from_bytes(file.read(0, min(file.size, _LENGTH_BYTES)), "little")
    start = _LENGTH_BYTES + length
    if start > file.size or length > _LONGEST_HEADER:
        raise ValueError("its header is not whole")
    try:
        header = json.loads(file.read(_LENGTH_BYTES, length))
        header.pop(_METADATA, None)
        return {name: _array(file, start, name, entry) for name, entry in header.items()}
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"its header is not understood: {error!r}") from None


def _array(file: OpenFile, start: int, name: str, entry: Mapping[str, Any]) -> LazyArray:
    is_bfloat16 = entry["dtype"] == "BF16"
    dtype = _TYPES["U16" if is_bfloat16 else entry["dtype"]]
    shape = entry["shape"]
    first, last = entry["data_offsets"]
    are_counts = all(isinstance(number, int) and number >= 0 for number in (first, *shape))
    if not are_counts or last - first != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"the size of {name} does not fit its shape")
    if start + last > file.size:
        raise ValueError(f"{name} is not whole")
    stored = StoredArray(file, start + first, shape, dtype)
    return LazyArray(shape, np.float32, lambda: widen_bfloat16(stored)) if is_bfloat16 else stored
