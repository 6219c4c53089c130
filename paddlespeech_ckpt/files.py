"""Reading text however it was saved, and writing files so that a crash leaves old or new."""

import codecs
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import xxhash

from .errors import InputError

MAX_LINE_CHARACTERS = 1_000_000
PARTIAL = ".partial-"

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def read_lines(
    path: Path, encoding: str | None = None, cure: str = "Save it as UTF-8."
) -> Iterator[str]:
    """The lines of a text file, each ending in "\\n" whatever the file uses.

    `encoding` applies to a file that is no UTF; `cure` ends the message about one
    that does not decode.
    """
    try:
        with path.open("rb") as raw:
            encoding = _marked_encoding(raw.read(4)) or _unless_utf8(raw, encoding)
        # Undecodable bytes become lone surrogates, which tells on which line they stand.
        with path.open(encoding=encoding, errors="surrogateescape") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS and not line.endswith("\n"):
                    raise InputError(
                        f"{path}:{number}: the line is longer than {MAX_LINE_CHARACTERS:,} "
                        "characters. Write one entry a line."
                    )
                if "\0" in line or not (line.isascii() or _is_unicode(line)):
                    raise InputError(f"{path}:{number}: this is not {encoding} text. {cure}")
                yield line
    except UnicodeError:
        raise InputError(f"{path}: this is not {encoding} text. {cure}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def _marked_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    zeros = [byte == 0 for byte in head[:2]]
    return (
        "utf-16-le" if zeros == [False, True] else "utf-16-be" if zeros == [True, False] else None
    )


def _unless_utf8(file: BinaryIO, encoding: str | None) -> str:
    """One setting serves several files, and other encodings accept UTF-8's bytes as gibberish."""
    if encoding:
        file.seek(0)
        try:
            for _ in codecs.iterdecode(iter(lambda: file.read(1 << 20), b""), "utf-8"):
                pass
        except UnicodeDecodeError:
            return encoding
    return "utf-8"


def native_path(text: str) -> str:
    """A path read from a file. Names are UTF-8 on disk, whatever the locale would have."""
    if text.isascii():
        return text
    return os.fsdecode(text.encode(errors="surrogateescape"))


def path_as_text(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="surrogateescape")


def _is_unicode(line: str) -> bool:
    try:
        line.encode()
    except UnicodeEncodeError:
        return False
    return True


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_64()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def fsync(path: Path) -> None:
    """Force a file, or a folder's list of names, onto the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def partial_path(destination: Path) -> Path:
    """A hidden, unique name beside `destination`, for what is not complete."""
    return destination.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{destination.name}")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    try:
        with partial.open("wb") as file:
            yield file
        fsync(partial)
        partial.replace(path)
        fsync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def cache_home() -> Path:
    """Where downloads and features are kept unless a recipe says otherwise."""
    if folder := os.environ.get("PADDLESPEECH_CKPT_CACHE"):
        return Path(folder).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "paddlespeech_ckpt")


def builtin_folder(name: str) -> Path:
    """`configs` or `recipes`: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "builtin" / name
    return installed if installed.is_dir() else package.parent / name
