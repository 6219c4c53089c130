"""Sends objects between two processes through shared memory, which is used again and again.

A message lies in a buffer of its sender's, and only the buffer's number goes through the socket. So
a sender never waits for its receiver. The receiver's large arrays are views of that buffer, and it
is free again once they are gone. So the receiver pays neither for a copy nor for fresh pages.

A buffer is a file without a name, so a killed process leaves nothing behind. It holds these words:
whether it is in use, the number of parts, and their sizes. The parts follow: a pickle, and the
memory of each large array.
"""

import mmap
import os
import pickle
import socket
import struct
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

_LARGE_BYTES = 1 << 16
_ALIGNMENT = 64
_WORD = struct.Struct("q")


class Channel:
    """One end. Its methods raise `ConnectionError` or `EOFError` if the other process has gone."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._own: dict[int, mmap.mmap] = {}
        self._others: dict[int, mmap.mmap] = {}
        self._sending = threading.Lock()

    def send(self, message: Any) -> None:
        parts = _parts_of(message)
        sizes = [len(part) for part in parts]
        places = list(_places(sizes))
        with self._sending:
            free = (number for number, buffer in self._own.items() if not _word(buffer, 0))
            number = next(free, len(self._own))
            if number not in self._own or len(self._own[number]) < places[-1].stop:
                self._replace_buffer(number, 2 * places[-1].stop)  # Unused pages take no memory.
            buffer = self._own[number]
            struct.pack_into(f"{2 + len(sizes)}q", buffer, 0, True, len(sizes), *sizes)
            for place, part in zip(places, parts, strict=True):
                buffer[place] = part
            self._connection.sendall(_WORD.pack(number))

    def receive(self) -> Any:
        buffer = self._next_buffer()
        content = np.frombuffer(buffer, np.uint8)
        weakref.finalize(content, _WORD.pack_into, buffer, 0, False).atexit = False
        sizes = [_word(buffer, 2 + part) for part in range(_word(buffer, 1))]
        pickled, *large = (content.data[place] for place in _places(sizes))
        return pickle.loads(pickled, buffers=large)

    def close(self) -> None:
        """The arrays that it has received stay valid."""
        self._connection.close()

    def _replace_buffer(self, number: int, size: int) -> None:
        with _file_in_memory() as file:
            file.truncate(size)
            self._own[number] = mmap.mmap(file.fileno(), size)
            socket.send_fds(self._connection, [_WORD.pack(number)], [file.fileno()])

    def _next_buffer(self) -> mmap.mmap:
        """A number that comes with a file announces a new buffer, and one alone a message."""
        while True:
            word, descriptors, *_ = socket.recv_fds(self._connection, _WORD.size, 1)
            if not word:
                raise EOFError
            number = _word(word, 0)
            if not descriptors:
                return self._others[number]
            with open(descriptors[0], "r+b") as file:
                self._others[number] = mmap.mmap(file.fileno(), 0)


def _parts_of(message: Any) -> list[bytes | memoryview]:
    large: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BYTES:
            return True
        large.append(buffer.raw())
        return False

    return [pickle.dumps(message, 5, buffer_callback=is_small), *large]


def _places(sizes: Sequence[int]) -> Iterator[slice]:
    """Where parts of these sizes lie in a buffer."""
    end = (2 + len(sizes)) * _WORD.size
    for size in sizes:
        start = end + -end % _ALIGNMENT
        end = start + size
        yield slice(start, end)


def _word(memory: mmap.mmap | bytes, index: int) -> int:
    return _WORD.unpack_from(memory, index * _WORD.size)[0]


def _file_in_memory() -> BinaryIO:
    """Unlike one in /dev/shm, it is not limited by a container's small share of that."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("channel"), "r+b")
    return tempfile.TemporaryFile()
