"""The cache's file format: many matrices in one safetensors file, each with its own checksum.

Shards are read with plain reads. A memory map would end the process with SIGBUS if the file were
truncated or the disk failed.
"""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xxhash
from safetensors.numpy import save

from ...errors import DamageError
from ...files import replacing

SHARD_PATTERN = "[0-9a-f]" * 32 + ".safetensors"

# Where a matrix lies in its shard. `start` and `end` count rows.
ENTRY = np.dtype([("key", "<u8"), ("start", "<i8"), ("end", "<i8"), ("checksum", "<u8")])

_MAX_HEADER_BYTES = 4096


@dataclass(frozen=True, slots=True)
class Shard:
    path: Path
    dtype: np.dtype
    width: int
    offset: int  # of the first row, in bytes

    def read(self, file: BinaryIO, entry: np.void) -> np.ndarray:
        """Read one matrix from the shard's open `file`. Raises DamageError if it has changed."""
        key, start, end, checksum = entry.item()
        matrix = np.empty((end - start, self.width), self.dtype)
        file.seek(self.offset + start * self.width * self.dtype.itemsize)
        size = file.readinto(matrix)  # type: ignore[attr-defined]
        if size != matrix.nbytes or _checksum(key, matrix) != checksum:
            raise DamageError(f"{self.path} does not match its checksum")
        return matrix


def write_shard(folder: Path, matrices: Sequence[tuple[int, np.ndarray]]) -> Path:
    """Write pairs of a key and a matrix into a new shard in `folder`, and return its path."""
    rows = np.ascontiguousarray(np.concatenate([matrix for _, matrix in matrices]))
    entries = np.empty(len(matrices), ENTRY)
    start = 0
    for number, (key, matrix) in enumerate(matrices):
        end = start + len(matrix)
        entries[number] = key, start, end, _checksum(key, rows[start:end])
        start = end
    metadata = {"dtype": rows.dtype.str, "index": _index_checksum(entries, rows.dtype, rows.shape)}
    path = folder / f"{uuid.uuid4().hex}.safetensors"
    with replacing(path) as file:
        file.write(save({"entries": entries.view(np.uint8), "rows": rows}, metadata))
    return path


def read_index(path: Path) -> tuple[Shard, np.ndarray]:
    """Return a shard and its array of ENTRY. Raises DamageError or OSError."""
    with path.open("rb") as file:
        header_size = min(int.from_bytes(file.read(8), "little"), _MAX_HEADER_BYTES)
        body = 8 + header_size
        size = path.stat().st_size
        try:
            header = json.loads(file.read(header_size))
            metadata = header["__metadata__"]
            rows = header["rows"]
            first, last = header["entries"]["data_offsets"]
            file.seek(body + first)
            entries = np.frombuffer(file.read(min(last - first, size)), ENTRY)
            dtype = np.dtype(metadata["dtype"])
            is_complete = size == body + max(last, rows["data_offsets"][1])
            if is_complete and metadata["index"] == _index_checksum(entries, dtype, rows["shape"]):
                return Shard(path, dtype, rows["shape"][1], body + rows["data_offsets"][0]), entries
        except (ValueError, LookupError, TypeError, OverflowError, SyntaxError):
            pass  # A damaged header can fail in any of these ways.
    raise DamageError(f"{path} has a damaged index or is cut short")


def _checksum(key: int, matrix: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(matrix.data, seed=key)


def _index_checksum(entries: np.ndarray, dtype: np.dtype, shape: Sequence[int]) -> str:
    return xxhash.xxh3_64_hexdigest(entries.tobytes() + f"{dtype.str} {list(shape)}".encode())
