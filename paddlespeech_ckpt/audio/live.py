"""Reads 16-bit samples from a pipe as they arrive, with a WAV header or without one."""

import io
import struct
from collections.abc import Iterator

import numpy as np

from ..errors import InputError
from .decoder import check_format

_BLOCK_BYTES = 1 << 14
_LARGEST_CHUNK = 64 << 20  # before the samples
_OTHER_FORMATS = (b"OggS", b"fLaC", b"ID3", b"FORM", b"NIST", b".snd", b"\x1a\x45\xdf\xa3")
_PCM = 1
_EXTENSIBLE = 0xFFFE
# A recorder does not know the length when it writes the header. It writes 0, or about 2 or 4 GiB.
_REAL_LENGTHS = range(1, 0x7FFF0000)
_CURE = "Pipe it through: ffmpeg -i - -f wav -"


def read_live(pipe: io.BufferedIOBase, rate: int) -> tuple[int, Iterator[np.ndarray]]:
    """Return the sample rate, and the blocks of float32 [frames, channels] until the pipe ends.

    `rate` applies to samples without a header, which are mono and little-endian.
    """
    head = pipe.read(12)
    if head.startswith(_OTHER_FORMATS) or head[4:8] == b"ftyp":
        raise InputError(f"a stream is WAV or raw 16-bit samples, and this is neither. {_CURE}")
    if not head.startswith(b"RIFF"):
        check_format("the stream", rate)
        return rate, _blocks(pipe, head, 1, None)
    rate, channels, length = _read_wav_header(pipe)
    check_format("the stream", rate, channels)
    return rate, _blocks(pipe, b"", channels, length if length in _REAL_LENGTHS else None)


def _read_wav_header(pipe: io.BufferedIOBase) -> tuple[int, int, int]:
    """Return the rate, the channels, and the length of the samples in bytes."""
    layout = None
    while len(chunk := pipe.read(8)) == 8:
        name, length = struct.unpack("<4sI", chunk)
        if name == b"data" and layout:
            return *layout, length
        if length > _LARGEST_CHUNK:
            raise InputError(f"the stream's WAV header is over {_LARGEST_CHUNK >> 20} MiB. {_CURE}")
        content = pipe.read(length + length % 2)
        if name == b"fmt " and len(content) >= 16:
            codec, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", content)
            if codec not in (_PCM, _EXTENSIBLE) or bits != 16 or not channels:
                raise InputError(f"a WAV stream has to have 16-bit samples. {_CURE}")
            layout = rate, channels
    raise InputError("the stream ends inside its WAV header. Check the program that writes it.")


def _blocks(
    pipe: io.BufferedIOBase, pending: bytes, channels: int, length: int | None
) -> Iterator[np.ndarray]:
    while True:
        whole = len(pending) - len(pending) % (2 * channels)
        samples = np.frombuffer(pending[:whole], "<i2").reshape(-1, channels)
        yield samples.astype(np.float32) / 32768
        # `read1` returns what has arrived, and does not wait for a full block.
        block = pipe.read1(_BLOCK_BYTES if length is None else min(_BLOCK_BYTES, length))
        if not block:
            return
        pending = pending[whole:] + block
        length = None if length is None else length - len(block)
