"""The files that `torch.save` writes, read without PyTorch and without running what they name."""

import io
import math
import pickle
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DamageError, InputError

_TYPES = {"Float": "<f4", "Half": "<f2", "Double": "<f8", "BFloat16": "<u2", "Long": "<i8"}


class Opaque(dict):
    """Stands for any class or function that a file names, and for what that would have made."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    def append(self, item: Any) -> None:
        pass


@dataclass(frozen=True)
class StoredTensor:
    """Where a tensor's values lie in the file. The numbers count elements."""

    kind: str
    entry: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _tensor(storage: Any, offset: int, shape: Any, strides: Any, *others: Any) -> StoredTensor:
    _, kind, entry, *_ = storage
    return StoredTensor(str(kind), str(entry), int(offset), tuple(shape), tuple(strides))


# This is the Python unpickler. The C one would allocate any size that a damaged file requests.
class _Unpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments)
            case "torch", _ if name.endswith("Storage"):
                return name.removesuffix("Storage")
        return type("Opaque", (Opaque,), {})  # A pickle can change a class, so each gets its own.

    def persistent_load(self, storage: Any) -> Any:
        return storage


class TorchFile:
    """A zip file of PyTorch 1.6 or later. Tensors are read on demand: most are the optimizer's.

    Attributes:
        content: what was saved, with a `StoredTensor` for each tensor, and an `Opaque` for each
            object other than a plain container.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                self._folder = archive.namelist()[0].partition("/")[0]
                self.content = _Unpickler(io.BytesIO(self._entry(archive, "data.pkl"))).load()
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"{path}: {error.strerror}.") from None
        except Exception as error:  # Damaged opcodes can raise nearly anything.
            raise self._damage(error) from None

    def read(self, tensors: dict[str, StoredTensor]) -> dict[str, np.ndarray]:
        """Return the values of some of the tensors in `content`, in float32."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                return {
                    name: _values(tensor, self._entry(archive, f"data/{tensor.entry}"))
                    for name, tensor in tensors.items()
                }
        except Exception as error:
            raise self._damage(error) from None

    def _entry(self, archive: zipfile.ZipFile, name: str) -> bytes:
        return archive.read(f"{self._folder}/{name}")  # It verifies the checksum.

    def _damage(self, error: Exception) -> DamageError:
        cause = str(error) or "it ends early"
        return DamageError(f"{self.path} is cut off, damaged or not a file of PyTorch: {cause}")


def _values(tensor: StoredTensor, data: bytes) -> np.ndarray:
    dtype = np.dtype(_TYPES[tensor.kind])
    if math.prod(tensor.shape) * dtype.itemsize > len(data):
        raise ValueError("a tensor is larger than its data")
    strides = [stride * dtype.itemsize for stride in tensor.strides]
    # This constructor checks that the view lies inside the data.
    array: np.ndarray = np.ndarray(
        tensor.shape, dtype, data, tensor.offset * dtype.itemsize, strides
    )
    if tensor.kind == "BFloat16":  # the upper half of a float32
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32, order="C")
