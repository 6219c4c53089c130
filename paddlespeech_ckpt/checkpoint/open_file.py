"""A file that is verified once, and then read piece by piece."""

import os
import weakref
from pathlib import Path

import numpy as np
import xxhash

from .live import VanishedError

_BLOCK_BYTES = 1 << 20  # A block is still in the processor's cache when it is hashed.


class OpenFile:
    """It stays open while anything refers to it, so it outlives the pruning of its folder.

    It is read and not mapped: a mapped file that is cut short kills the process.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._stamp = self._current_stamp()
        self.size = self._stamp[0]
        self._checksum: str | None = None

    def checksum(self) -> str:
        """As `files.checksum`. From now on, `read_into` gives only bytes that have this hash."""
        self._checksum = self._checksum or self._hash()
        return self._checksum

    def read(self, start: int, count: int) -> bytes:
        content = np.empty(count, np.uint8)
        self.read_into(content, start)
        return content.tobytes()

    def read_into(self, target: np.ndarray, start: int) -> None:
        """Fill a contiguous array. Raises `VanishedError` if the file is no longer what it was."""
        rest = target.reshape(-1).view(np.uint8).data
        try:
            while len(rest):
                count = os.preadv(self._descriptor, [rest], start)
                if not count:
                    raise OSError("it became shorter")
                rest = rest[count:]
                start += count
            self._check_unchanged()
        except OSError as error:  # On NFS, a file that another machine deletes is gone at once.
            reason = error.strerror or error
            raise VanishedError(f"{self.path} can no longer be read ({reason})") from None

    def _check_unchanged(self) -> None:
        stamp = self._current_stamp()
        if stamp != self._stamp:
            if self._hash() != self._checksum:  # `touch` changes only the stamp.
                raise OSError("it was changed after it was opened")
            self._stamp = stamp

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def _hash(self) -> str:
        digest = xxhash.xxh3_64()
        block = memoryview(bytearray(_BLOCK_BYTES))
        done = 0
        while count := os.preadv(self._descriptor, [block], done):
            digest.update(block[:count])
            done += count
        return digest.hexdigest()
