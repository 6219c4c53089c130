"""Unpacks tar and zip archives safely, into folders that appear only when they are complete."""

import gzip
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import filelock

from ...errors import InputError, RunError
from ..cache.arrays import key_of

_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    EOFError,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    RecursionError,  # from an endless chain of extended tar headers
)
# Audio and weights shrink to about a half, and texts to a tenth.
_LARGEST_GROWTH = 100
_ALWAYS_ALLOWED_BYTES = 256 << 20
_LARGEST_HEADER_BYTES = 256 << 10
_EXTENDED_HEADERS = (
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
)


class DamagedArchive(Exception):
    """The file is not an archive, is cut short, or has a member with an unsafe name."""


class LimitedTarInfo(tarfile.TarInfo):
    """Refuses a huge PAX or long-name header, which tarfile would read into memory."""

    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:  # tarfile's hook for this
        if self.type in _EXTENDED_HEADERS and not 0 <= self.size <= _LARGEST_HEADER_BYTES:
            raise tarfile.TarError(f"a header is over {_LARGEST_HEADER_BYTES >> 10} KiB")
        return super()._proc_member(tar)  # type: ignore[misc]


class _Allowance:
    """Counts the bytes that an archive unpacks to, and refuses too many."""

    def __init__(self, archive: Path) -> None:
        self._archive = archive
        self._limit = max(_ALWAYS_ALLOWED_BYTES, _LARGEST_GROWTH * archive.stat().st_size)
        self._used = 0

    def take(self, size: int) -> None:
        self._used += size
        if self._used > self._limit:
            raise InputError(
                f"{self._archive} unpacks to more than {self._limit >> 20:,} MiB, over "
                f"{_LARGEST_GROWTH} times its size. If you trust it, unpack it yourself and name "
                "the folder."
            )


def build_once(destination: Path, build: Callable[[Path], None]) -> Path:
    """Create a folder in the cache unless it exists. Processes that share the cache take turns.

    Args:
        destination: The folder. It exists only once it is complete.
        build: Fills the empty folder that it is given. It may keep files beside that folder,
            which survive an interruption and are removed after a success.

    Returns:
        `destination`.
    """
    if destination.is_dir():
        return destination
    work = destination.with_name(f"{destination.name}.download")
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(destination.with_name(f".{destination.name}.lock")):
            if not destination.is_dir():  # another process may have been quicker
                unpacked = work / "unpacked"
                shutil.rmtree(unpacked, ignore_errors=True)
                unpacked.mkdir(parents=True)
                try:
                    build(unpacked)
                    unpacked.rename(destination)
                finally:
                    shutil.rmtree(unpacked, ignore_errors=True)
                shutil.rmtree(work)
    except OSError as error:
        raise RunError(
            f"cannot unpack into {destination}: {error.strerror or error}. Free some "
            "space, or point data.cache at another folder (for a model, PADDLESPEECH_CKPT_CACHE)."
        ) from error
    return destination


def unpack_into_cache(archive: Path, cache: Path) -> Path:
    """Return a folder in `cache` with the files of `archive`. Nothing is written beside it."""

    def build(folder: Path) -> None:
        try:
            unpack(archive, folder)
        except DamagedArchive as error:
            kind = "zip" if archive.suffix == ".zip" else "tar"
            raise InputError(
                f"{archive} is not a sound {kind} archive: {error}. Get a new copy of it."
            ) from None

    try:
        archive.open("rb").close()
        status = archive.stat()
    except OSError as error:
        raise InputError(f"cannot read {archive}: {error.strerror}. Check the file.") from None
    key = key_of(str(archive.resolve()), status.st_size, status.st_mtime_ns)
    return build_once(cache / "corpora" / "unpacked" / f"{key:016x}", build)


def unpack(archive: Path, folder: Path) -> None:
    """Write the plain files of `archive` inside `folder`, or raise `DamagedArchive`.

    Raises InputError if they are far larger than the archive.
    """
    try:
        (_unpack_zip if archive.suffix == ".zip" else _unpack_tar)(archive, folder)
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise DamagedArchive(cause or "it is cut short") from None
    except OSError as error:
        if error.errno is None:  # bz2 has no exception of its own for damaged data
            raise DamagedArchive(str(error)) from None
        raise


def _unpack_tar(archive: Path, folder: Path) -> None:
    allowance = _Allowance(archive)
    with tarfile.open(archive, tarinfo=LimitedTarInfo) as tar:
        for member in tar:
            header_bytes = member.offset_data - member.offset
            allowance.take(header_bytes + member.size)
            _write(folder, member.name, tar.extractfile(member) if member.isfile() else None)
        # gzip compares its own checksum only at the end, which tarfile does not reach.
        while tar.fileobj and tar.fileobj.read(1 << 16):
            allowance.take(1 << 16)


def _unpack_zip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as members:
        _Allowance(archive).take(sum(member.file_size for member in members.infolist()))
        for member in members.infolist():
            try:
                content = None if member.is_dir() else members.open(member)
            except RuntimeError:  # NotImplementedError is one too.
                problem = f"'{member.filename}' is encrypted, or has an unusual compression"
                raise DamagedArchive(problem) from None
            _write(folder, member.filename, content)


def _write(folder: Path, name: str, content: IO[bytes] | None) -> None:
    """`content` is None for a member that is not a plain file."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise DamagedArchive(f"'{name}' would land outside its folder")
    if content:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with content, (folder / name).open("wb") as file:
            shutil.copyfileobj(content, file)
