"""Audio that lies inside a Parquet file or a Kaldi archive is unpacked into the cache."""

import os
from pathlib import Path

import xxhash

from ...files import path_as_text, replacing

_WAV = b"RIFF"
_KALDIIO = b"AUDIO"


def unpack(content: bytes, suffix: str, folder: Path) -> str:
    """Store a recording in `folder` under a name made from its content, and return its path."""
    digest = xxhash.xxh3_128_hexdigest(content)
    target = folder / digest[:2] / (digest + (suffix if suffix[1:].isalnum() else ""))
    if not target.is_file() or target.stat().st_size != len(content):
        with replacing(target) as file:
            file.write(content)
    return path_as_text(target.absolute())


def read_from_ark(ark: str, offset: int) -> bytes:
    """Return the audio file that begins at `offset`. Raises ValueError if there is none.

    Kaldi stores WAV files as they are. ESPnet, through kaldiio, stores a length and any file.
    """
    with open(ark, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(min(offset, size))
        head = file.read(len(_KALDIIO) + 9)
        if head.startswith(_WAV):
            start = offset
            length = 8 + int.from_bytes(head[4:8], "little")
        elif head.startswith(_KALDIIO) and len(head) > len(_KALDIIO):
            width, *digits = head[len(_KALDIIO) :]
            start = offset + len(_KALDIIO) + 1 + width
            length = int.from_bytes(digits[:width], "little")
        else:
            raise ValueError(
                f"no recording begins at byte {offset} of {ark}. Features are not read: list "
                "the archive that holds the audio, with the offsets that were written with it."
            )
        if start + length > size:
            raise ValueError(f"{ark} ends inside this recording. Copy or write it again.")
        file.seek(start)
        return file.read(length)
