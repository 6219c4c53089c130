"""An array that is read or computed only when it is used, so that a model is never held whole."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


class LazyArray(NDArrayOperatorsMixin):
    """`np.asarray` calls `make` each time, and nothing keeps the result.

    What it returns is converted to `dtype`. `T` and `astype` stay lazy. Any other use as an array,
    such as arithmetic, makes the numbers.
    """

    def __init__(self, shape: Sequence[int], dtype: Any, make: Callable[[], Any]) -> None:
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        self._make = make

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self._make(), dtype or self.dtype)

    def read_into(self, target: np.ndarray) -> None:
        """Overwrite an array of the same size and type."""
        target[...] = np.asarray(self._make()).reshape(target.shape)

    @property
    def T(self) -> "LazyArray":
        return LazyArray(self.shape[::-1], self.dtype, lambda: np.asarray(self._make()).T)

    def astype(self, dtype: Any) -> "LazyArray":
        """The numbers are converted only when they reach their place, which saves a copy."""
        return self if self.dtype == dtype else LazyArray(self.shape, dtype, self._make)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, LazyArray) for target in options.get("out", ())):
            return NotImplemented
        made = [np.asarray(each) if isinstance(each, LazyArray) else each for each in inputs]
        return getattr(ufunc, method)(*made, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"LazyArray({self.shape}, {self.dtype})"


Array = np.ndarray | LazyArray


# NumPy lacks bfloat16, so Paddle and we hold it as uint16. Each value is the upper half of an fp32.
def is_float(array: Array) -> bool:
    return array.dtype.kind == "f" or array.dtype == np.uint16


def widen_bfloat16(array: Array) -> np.ndarray:
    """bfloat16 as fp32. Any other type stays as it is."""
    numbers = np.asarray(array)
    if numbers.dtype != np.uint16:
        return numbers
    bits = numbers.astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)
