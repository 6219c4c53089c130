"""The files that `torch.save` writes, read without PyTorch and without running what they name."""

import io
import math
import pickle
import struct
import zipfile
import zlib
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DamageError, InputError
from .lazy_array import LazyArray, widen_bfloat16
from .open_file import OpenFile

_TYPES = {
    "Float": "<f4",
    "Half": "<f2",
    "Double": "<f8",
    "BFloat16": "<u2",
    "Long": "<i8",
    "Int": "<i4",
    "Bool": "?",
}
_ZIP_SIGNATURE = b"PK"
_ZIP_ENTRY_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of two fields that follow.
# Before PyTorch 1.6, a file was five pickles, and then each storage behind its length.
_OLD_SIGNATURE = 0x1950A86A20F9469CFC6C
_OLD_PICKLES_BYTES = 1 << 24  # at most
_OLD_LENGTH_BYTES = 8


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


@dataclass(frozen=True)
class _Storage:
    """The bytes of one or more tensors."""

    start: int
    size: int
    checksum: int | None = None


def _tensor(storage: Any, offset: int, shape: Any, strides: Any, *others: Any) -> StoredTensor:
    _, kind, entry, *_ = storage
    return StoredTensor(str(kind), str(entry), int(offset), tuple(shape), tuple(strides))


# This is the Python unpickler. The C one would allocate any size that a damaged file requests.
class _Unpickler(pickle._Unpickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.kinds: dict[str, str] = {}  # of each storage

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *others: tensor
            case "torch", _ if name.endswith("Storage"):
                return name.removesuffix("Storage")
        return type("Opaque", (Opaque,), {})  # A pickle can change a class, so each gets its own.

    def persistent_load(self, storage: Any) -> Any:
        _, kind, entry, *_ = storage
        self.kinds[str(entry)] = str(kind)
        return storage


class TorchFile:
    """A file of PyTorch. Each tensor is read only when it is used.

    Attributes:
        content: what was saved, with a `StoredTensor` for each tensor, and an `Opaque` for each
            object other than a plain container.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = OpenFile(path)
            is_zip = self._file.read(0, min(self._file.size, 2)) == _ZIP_SIGNATURE
            self.content, self._storages = (_open_zip if is_zip else _open_old)(self._file)
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"{path}: {error.strerror}.") from None
        except Exception as error:  # Damaged opcodes can raise nearly anything.
            raise self._damage(error) from None

    def read(self, tensors: dict[str, StoredTensor]) -> dict[str, np.ndarray]:
        """Return the values of some of the tensors in `content`, in float32."""
        return {
            name: np.array(self.array(tensor), np.float32, order="C")
            for name, tensor in tensors.items()
        }

    def array(self, tensor: StoredTensor) -> LazyArray:
        """One of the tensors in `content`, with bfloat16 as fp32."""
        try:
            storage = self._storages[tensor.entry]
            dtype = np.dtype(_TYPES[tensor.kind])
            count = _span(tensor, storage.size // dtype.itemsize)
        except (LookupError, TypeError, ValueError) as error:
            raise self._damage(error) from None

        def read() -> np.ndarray:
            # Only this tensor's part, since all of a model's tensors may share one storage.
            data = np.empty(count, dtype)
            self._file.read_into(data, storage.start + tensor.offset * dtype.itemsize)
            can_verify = data.nbytes == storage.size and storage.checksum is not None
            if can_verify and zlib.crc32(data.data) != storage.checksum:
                raise self._damage("a tensor has the wrong CRC")
            strides = [stride * dtype.itemsize for stride in tensor.strides]
            return widen_bfloat16(np.ndarray(tensor.shape, dtype, data, 0, strides))

        return LazyArray(tensor.shape, np.float32 if tensor.kind == "BFloat16" else dtype, read)

    def _damage(self, error: Exception | str) -> DamageError:
        cause = str(error) or "it ends early"
        return DamageError(
            f"{self.path.resolve()} is cut off, damaged or not a file of PyTorch: {cause}. Copy or "
            "download it again."
        )


def _open_zip(file: OpenFile) -> tuple[Any, dict[str, _Storage]]:
    with zipfile.ZipFile(file.path) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        content = _Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl"))).load()
        entries = [
            each for each in archive.infolist() if each.filename.startswith(f"{folder}/data/")
        ]
    storages = {}
    for entry in entries:
        if entry.compress_type != zipfile.ZIP_STORED:
            raise ValueError("its tensors are compressed, which torch.save never does")
        lengths = _ZIP_ENTRY_HEADER.unpack(file.read(entry.header_offset, _ZIP_ENTRY_HEADER.size))
        start = entry.header_offset + _ZIP_ENTRY_HEADER.size + sum(lengths)
        if start + entry.file_size > file.size:
            raise EOFError
        storages[entry.filename.rpartition("/")[2]] = _Storage(start, entry.file_size, entry.CRC)
    return content, storages


def _open_old(file: OpenFile) -> tuple[Any, dict[str, _Storage]]:
    stream = io.BytesIO(file.read(0, min(file.size, _OLD_PICKLES_BYTES)))
    if stream.getvalue()[:1] != pickle.PROTO or _Unpickler(stream).load() != _OLD_SIGNATURE:
        raise ValueError("it does not begin as one")
    for _ in ("the version", "the sizes of C's types"):
        _Unpickler(stream).load()
    unpickler = _Unpickler(stream)
    content = unpickler.load()
    entries = _Unpickler(stream).load()
    storages = {}
    end = stream.tell()
    for entry in entries:
        count = int.from_bytes(file.read(end, _OLD_LENGTH_BYTES), "little")
        size = count * np.dtype(_TYPES[unpickler.kinds[entry]]).itemsize
        storages[entry] = _Storage(end + _OLD_LENGTH_BYTES, size)
        end += _OLD_LENGTH_BYTES + size
        if end > file.size:
            raise EOFError
    return content, storages


def _span(tensor: StoredTensor, available: int) -> int:
    """How many elements lie between a tensor's first and last, in a storage of `available`."""
    numbers = (tensor.offset, *tensor.shape, *tensor.strides)
    if not all(isinstance(number, int) and number >= 0 for number in numbers):
        raise ValueError("a tensor's sizes are no counts")
    count = math.prod(tensor.shape)
    axes = zip(tensor.shape, tensor.strides, strict=True)
    span = 1 + sum((size - 1) * stride for size, stride in axes) if count else 0
    if max(count, tensor.offset + span) > available:
        raise ValueError("a tensor is larger than its data")
    return span
