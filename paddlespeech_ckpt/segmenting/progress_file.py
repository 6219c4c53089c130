"""The file that keeps what has been heard, so that no audio is heard twice.

It is JSON Lines. The first line has the format's version. Each other line is a `Heard`, with the
`key` of its audio and its model, and a `checksum`. Lines are only ever added.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from ..errors import InputError
from ..files import locked
from .heard import Heard

FORMAT_VERSION = 1
_FORMAT = "paddlespeech-ckpt heard"
_HEADER = json.dumps({"format": _FORMAT, "format_version": FORMAT_VERSION}).encode() + b"\n"


class ProgressFile:
    """Maps keys to what was heard. Only the lines' places are held in memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offsets: dict[str, int] = {}
        offset = file.seek(len(_HEADER))
        line = b"\n"
        for line in file:
            row = _sound_row(line)
            if row:
                self._offsets[row["key"]] = offset
            offset += len(line)
        if not line.endswith(b"\n"):  # A kill has torn it.
            file.write(b"\n")

    def __len__(self) -> int:
        return len(self._offsets)

    def __contains__(self, key: str) -> bool:
        return key in self._offsets

    def __getitem__(self, key: str) -> Heard:
        self._file.seek(self._offsets[key])
        return Heard.from_json(json.loads(self._file.readline()))

    def add(self, heard: dict[str, Heard]) -> None:
        """Store these under their keys, and return when they are on the disk."""
        for key, one in heard.items():
            row = {"key": key} | one.to_json()
            self._offsets[key] = self._file.seek(0, os.SEEK_END)
            self._file.write(json.dumps(row | {"checksum": _checksum(row)}).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())


@contextmanager
def open_progress(path: Path) -> Iterator[ProgressFile]:
    """Open or create the file at `path`. Raises InputError if it is in use, or is another file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        try:
            with locked(path):
                _check_header(path, file)
                yield ProgressFile(file)
        except BlockingIOError:
            raise InputError(
                f"{path} is in use by another command. Wait for it, or name another --out."
            ) from None


def _check_header(path: Path, file: BinaryIO) -> None:
    file.seek(0)
    first = file.readline(1000)
    if _HEADER.startswith(first):  # A new file has none yet.
        file.write(_HEADER[len(first) :])
    elif _FORMAT.encode() in first:
        raise InputError(
            f"{path} has a newer format than this release reads, which is version "
            f"{FORMAT_VERSION}. Upgrade paddlespeech-ckpt, or delete the file."
        )
    else:
        raise InputError(
            f"{path} was not written by 'data segment' or 'data audit', which need that name. Move "
            "it, or name another --out."
        )


def _sound_row(line: bytes) -> dict[str, Any] | None:
    """Return the row, or None for a damaged line, whose audio is then heard again."""
    try:
        row = json.loads(line)
    except ValueError:
        return None
    is_sound = isinstance(row, dict) and row.pop("checksum", None) == _checksum(row)
    return row if is_sound else None


def _checksum(row: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(row).encode())
