"""Looks at a file's first bytes and structure, to find out whether its header can be believed."""

import os
import struct
from pathlib import Path

# Telephone systems write these without a header, so the suffix gives FFmpeg's format and the rate.
_HEADERLESS: dict[str, tuple[str, dict[str, str]]] = {
    **dict.fromkeys((".ul", ".ulaw", ".mulaw"), ("mulaw", {"sample_rate": "8000"})),
    **dict.fromkeys((".al", ".alaw"), ("alaw", {"sample_rate": "8000"})),
    **dict.fromkeys((".722", ".g722"), ("g722", {})),
    ".gsm": ("gsm", {}),
    ".g729": ("g729", {}),
    ".sln": ("s16le", {"sample_rate": "8000"}),
    ".sln16": ("s16le", {"sample_rate": "16000"}),
}
_MAGIC_NUMBERS = (b"RIFF", b".snd", b"NIST")

_CHUNK_HEADER = struct.Struct("<4sI")
_TAGS = (b"ID3", b"TAG", b"APETAGEX")  # Tag editors append these to any file.
_OGG_FIRST_PAGE = b"OggS\x00\x02"  # the capture pattern, the version and the flag of a first page
_BLOCK_BYTES = 1 << 20


def headerless_format(path: str) -> tuple[str, dict[str, str]] | None:
    """Return FFmpeg's format and options for raw telephone audio, or None for any other file."""
    known = _HEADERLESS.get(Path(path).suffix.lower())
    if known:
        with open(path, "rb") as file:
            if file.read(4) not in _MAGIC_NUMBERS:
                return known
    return None


def wav_goes_on(path: str) -> bool:
    """Whether a WAV file has samples beyond the length in its header.

    A recorder leaves such a file if it is killed or writes to a pipe.
    """
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if file.read(12)[:4] != b"RIFF":
            return False
        name = b""
        length = 0
        while name != b"data":
            header = file.read(_CHUNK_HEADER.size)
            if len(header) < _CHUNK_HEADER.size:
                return False
            name, length = _CHUNK_HEADER.unpack(header)
            end = file.tell() + length
            file.seek(end + length % 2)
        # A chunk of odd length should be followed by a byte of padding, but not all writers add it.
        for start in {end, end + length % 2}:
            file.seek(start)
            if _ends_the_samples(file.read(_CHUNK_HEADER.size), size - start):
                return False
    return True


def _ends_the_samples(following: bytes, bytes_left: int) -> bool:
    """Whether the bytes after a WAV file's samples are its end, a tag or another chunk."""
    if len(following) < _CHUNK_HEADER.size or following.startswith(_TAGS):
        return True
    name, length = _CHUNK_HEADER.unpack(following)
    return name.isascii() and name.decode().isprintable() and length <= bytes_left


def count_ogg_streams(path: str) -> int:
    """Count the streams in an Ogg file. Joined files and recorded broadcasts have several."""
    count = 0
    overlap = b""
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            count += (overlap + block).count(_OGG_FIRST_PAGE)
            overlap = block[1 - len(_OGG_FIRST_PAGE) :]
    return count
