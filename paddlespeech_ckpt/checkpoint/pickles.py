"""The pickles that `paddle.save` writes, read without running anything that they name."""

import io
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..errors import DamageError, InputError
from .lazy_array import LazyArray
from .tree import Tensor, transform


class _Deferred:
    """A placeholder for a NumPy object. NumPy's own constructors do not validate their input."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def dtype(self) -> np.dtype:
        dtype = np.dtype(str(self.arguments[0]))
        if dtype.kind not in "biuf":
            raise pickle.UnpicklingError(f"it holds an array of {dtype}")
        return dtype.newbyteorder(self.state[1])

    def array(self) -> np.ndarray:
        _, shape, dtype, is_fortran, data = self.state
        return _array(data, dtype, shape, "F" if is_fortran else "C")


def _array(data: bytes, dtype: _Deferred, shape: Any, order: Any = "C") -> np.ndarray:
    array = np.frombuffer(data, dtype.dtype()).reshape(shape, order=order)
    return array.astype(array.dtype.newbyteorder("="), order="C")


def _deferred(*arguments: Any) -> _Deferred:
    return _Deferred(*arguments)


_ALLOWED_GLOBALS = {
    "builtins.tuple": tuple,
    "builtins.set": set,
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _: text.encode("latin-1"),  # bytes in protocol 2
    "numpy.dtype": _deferred,
    "numpy.ndarray": _deferred,
    "numpy.core.multiarray._reconstruct": _deferred,
    "numpy.core.multiarray.scalar": lambda dtype, data: _array(data, dtype, ())[()],
    "numpy.core.numeric._frombuffer": _array,
}


# This is the Python unpickler. The C one would allocate any size that a damaged file requests.
class _Unpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        canonical = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if f"{canonical}.{name}" not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(
                f"it asks for {module}.{name}, and only arrays and plain containers are allowed"
            )
        return _ALLOWED_GLOBALS[f"{canonical}.{name}"]


def load(path: Path) -> dict[str, Any]:
    """The mapping in a pickle, each `(name, array)` pair as a `Tensor`."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    try:
        return dict(_finish(_Unpickler(io.BytesIO(data)).load()).items())
    except Exception as error:  # damaged opcodes can raise nearly anything
        raise DamageError(f"{path} cannot be read: {str(error) or 'it is cut short'}") from None


def _finish(value: Any) -> Any:
    match value:
        case _Deferred():
            return value.array()
        case tuple([str(name), _Deferred() | np.ndarray() as array]):
            return Tensor(name, _finish(array))
        case dict():
            return {key: _finish(item) for key, item in value.items()}
        case list() | tuple():
            return type(value)(map(_finish, value))
    return value


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # NumPy 2 would name numpy._core, which the NumPy 1 beside PaddleSpeech may lack.
        if isinstance(value, np.ndarray | LazyArray):
            return np.ndarray, ((0,),), np.asarray(value).__reduce__()[2]
        return NotImplemented


def dump(state: dict[str, Any], file: BinaryIO) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        return tuple(value) if isinstance(value, Tensor) else value

    _Pickler(file, protocol=4).dump(transform(state, plain))
