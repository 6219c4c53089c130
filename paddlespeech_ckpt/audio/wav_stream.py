"""Writes a WAV file part by part. The usual libraries cannot do that into a pipe."""

import struct
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_OPEN_LENGTH = 0xFFFFFFFF  # Readers then go on to the end. It also stands for more than 4 GB.


def stream_wav(file: BinaryIO, parts: Iterable[np.ndarray], rate: int) -> None:
    """Write mono samples in -1..1 with 16 bits, after a header that leaves their length open."""
    file.write(_header(rate, _OPEN_LENGTH))
    for samples in parts:
        file.write((samples * 32768).round().clip(-32768, 32767).astype("<i2").tobytes())
        file.flush()


def write_wav(file: BinaryIO, parts: Iterable[np.ndarray], rate: int) -> None:
    """Like `stream_wav`, for a new file, whose header then gets the length."""
    stream_wav(file, parts, rate)
    size = file.tell() - _HEADER.size
    file.seek(0)
    file.write(_header(rate, size))


def _header(rate: int, size: int) -> bytes:
    riff = (b"RIFF", min(_HEADER.size - 8 + size, _OPEN_LENGTH), b"WAVE")
    # Its size, PCM, one channel, the rate in samples and in bytes, a sample's bytes and bits.
    form = (b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16)
    return _HEADER.pack(*riff, *form, b"data", min(size, _OPEN_LENGTH))
