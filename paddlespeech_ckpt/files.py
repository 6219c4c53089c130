"""Reads text in any common encoding, and writes files and folders atomically."""

import fcntl
import filecmp
import gzip
import io
import itertools
import json
import logging
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

import xxhash

from .errors import InputError
from .fault_points import Point, reach

log = logging.getLogger("paddlespeech_ckpt")

MAX_LINE_CHARACTERS = 1_000_000
MAX_BLANK_LINES = 100_000  # in a row
MAX_GZIP_RATIO = 200  # Even a manifest that repeats one text stays below this.
_HARMLESS_BYTES = 4_000_000  # A gzip file may unpack to this size at any ratio.
_GZIP_MAGIC = b"\x1f\x8b"
PARTIAL = ".partial-"
# This pattern is too specific to match a user's file.
_OUR_PARTIAL = re.compile(re.escape(PARTIAL) + r"[0-9a-f]{32}-.*", re.DOTALL)
_ENCODINGS_WITH_A_MARK = ("utf-8-sig", "utf-16", "utf-32")


def read_lines(
    path: Path, encoding: str | None = None, cure: str = "Save it as UTF-8."
) -> Iterator[str]:
    """Yield the lines of a text file, with every kind of line ending turned into a newline.

    Args:
        path: The file. It may be gzipped.
        encoding: That of a file without a byte order mark. Default: UTF-8, UTF-16 or UTF-32, as
            its first bytes show.
        cure: The advice that ends the InputError, if the file cannot be decoded.
    """
    try:
        with _open_unpacked(path) as raw:
            detected = json.detect_encoding(raw.read(4))
        if not encoding or detected in _ENCODINGS_WITH_A_MARK:
            encoding = detected
        # Undecodable bytes become lone surrogates, so the error can name their line.
        with io.TextIOWrapper(_open_unpacked(path), encoding, "surrogateescape") as text:
            blank_lines = 0
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS and not line.endswith("\n"):
                    raise InputError(
                        f"{path}:{number}: the line is longer than {MAX_LINE_CHARACTERS:,} "
                        "characters. Write one entry a line."
                    )
                if "\0" in line or not (line.isascii() or _is_unicode(line)):
                    raise InputError(f"{path}:{number}: this is not {encoding} text. {cure}")
                blank_lines = blank_lines + 1 if line.isspace() else 0
                if blank_lines > MAX_BLANK_LINES:
                    raise InputError(
                        f"{path}:{number}: more than {MAX_BLANK_LINES:,} lines in a row are blank. "
                        "Remove them, or check that it is the right file."
                    )
                yield line
    except UnicodeError:
        raise InputError(f"{path}: this is not {encoding} text. {cure}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(
            f"{path}: this gzip file is damaged or cut short. Copy it again."
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


class _LimitedGzipFile(gzip.GzipFile):
    """Stops as soon as the part read so far has unpacked to more than real text does."""

    def read(self, size: int | None = -1) -> bytes:
        self._check_ratio()
        return super().read(size)

    def read1(self, size: int = -1) -> bytes:
        self._check_ratio()
        return super().read1(size)

    def _check_ratio(self) -> None:
        packed_bytes = cast(BinaryIO, self.fileobj).tell()
        if self.tell() > max(_HARMLESS_BYTES, MAX_GZIP_RATIO * packed_bytes):
            raise InputError(
                f"{self.name}: this gzip file unpacks to more than {MAX_GZIP_RATIO} times its "
                "size. If it is the right file, unpack it with gunzip first."
            )


def _open_unpacked(path: Path) -> BinaryIO:
    """Open a file for reading. A gzip file is known by its first bytes, whatever its name."""
    if path.is_file():  # Looking into a pipe would use up its content.
        with path.open("rb") as file:
            if file.read(2) == _GZIP_MAGIC:
                return cast(BinaryIO, _LimitedGzipFile(path))
    return path.open("rb")


def native_path(text: str) -> str:
    """Convert a path read from a file for the system. Names are UTF-8 in every locale."""
    if text.isascii():
        return text
    return os.fsdecode(text.encode(errors="surrogateescape"))


def path_as_text(path: str | Path) -> str:
    """Decode a system path as UTF-8. This is the inverse of `native_path`."""
    return os.fsencode(path).decode(errors="surrogateescape")


def _is_unicode(line: str) -> bool:
    try:
        line.encode()
    except UnicodeEncodeError:
        return False
    return True


def checksum(path: Path) -> str:
    """Return the XXH3 hash of a file's content in hexadecimal."""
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
    """Return a hidden, unique path beside `destination`, to use while it is written."""
    name = os.fsdecode(os.fsencode(destination.name)[-200:])  # a name has at most 255 bytes
    return destination.with_name(f"{PARTIAL}{uuid.uuid4().hex}-{name}")


def real_path(path: Path) -> Path:
    """Return `path` with symbolic links resolved, so that writing does not replace a link."""
    return Path(os.path.realpath(path))


def unused_path(path: Path) -> Path:
    """`path`, or if that name is taken, the first free one of `path.1`, `path.2`, and so on."""
    numbered = (path.with_name(f"{path.name}.{number}") for number in itertools.count(1))
    return next(p for p in itertools.chain([path], numbered) if not os.path.lexists(p))


def back_up(path: Path) -> None:
    """Free the name `path` by renaming the file to `NAME.bak`. No earlier backup is replaced."""
    backup = path.rename(unused_path(path.with_name(f"{path.name}.bak")))
    log.warning("kept the earlier %s as %s.", path, backup.name)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Mark a partial file or folder as in use. Raises `BlockingIOError` if it is already."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:  # NFS cannot lock folders, but writing must still work there.
            pass
        yield
    finally:
        os.close(descriptor)


def clear_leftovers(folder: Path) -> None:
    """Remove from `folder` the partial files and folders that a killed process has left."""
    for path in folder.glob(f"{PARTIAL}*"):
        if _OUR_PARTIAL.fullmatch(path.name):
            # It may still be being written, or belong to another user.
            with suppress(OSError), locked(path):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


@contextmanager
def _name_in_errors(destination: Path) -> Iterator[None]:
    """Make an OSError name `destination` if it names a partial file or no file at all."""
    try:
        yield
    except OSError as error:
        if error.errno and (not error.filename or PARTIAL in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(destination)) from error
        raise


@contextmanager
def replacing(path: Path, keep_backup: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole and on the disk.

    A link is followed. With `keep_backup`, an earlier file that differs stays as `NAME.bak`.
    """
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a device or a pipe. Name an ordinary file.")
    reach(Point.WRITE_FILE, file=path.name)
    target = real_path(path)
    partial = partial_path(target)
    with _name_in_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.touch()
            with locked(partial):
                with partial.open("wb") as file:
                    yield file
                fsync(partial)
                if keep_backup and target.is_file() and not filecmp.cmp(partial, target, False):
                    back_up(target)
                reach(Point.RENAME_FILE, file=path.name)
                partial.replace(target)
            fsync(target.parent)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def partial_folder(destination: Path) -> Iterator[Path]:
    """A hidden folder in which to build `destination`, a `real_path`. See `move_into_place`."""
    # An empty folder is filled, not replaced: it may be a mount point, or a shell's current folder.
    is_empty = destination.is_dir() and not any(destination.iterdir())
    partial = partial_path(destination / destination.name if is_empty else destination)
    with _name_in_errors(destination):
        partial.mkdir(parents=True)
        try:
            with locked(partial):
                yield partial
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def move_into_place(partial: Path, destination: Path, last: str = "") -> None:
    """Move a `partial_folder` to `destination`. If files move one by one, `last` is last."""
    if partial.parent != destination:
        partial.rename(destination)
        return
    for path in sorted(partial.iterdir(), key=lambda path: path.name == last):
        path.rename(destination / path.name)
    fsync(destination)


def write_text(path: Path, text: str) -> None:
    """Replace the file at `path` atomically with `text` in UTF-8."""
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def cache_home() -> Path:
    """Where downloads and features are kept unless a recipe says otherwise."""
    folder = os.environ.get("PADDLESPEECH_CKPT_CACHE")
    if folder:
        return Path(folder).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "paddlespeech_ckpt")


def builtin_folder(name: str) -> Path:
    """`configs` or `recipes`: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "builtin" / name
    return installed if installed.is_dir() else package.parent / name
