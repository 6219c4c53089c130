"""Fetches a corpus's archives, resuming where an earlier try stopped, and unpacks them safely."""

import http.client
import lzma
import shutil
import tarfile
import urllib.error
import urllib.request
import zlib
from collections.abc import Sequence
from pathlib import Path

import filelock

from ...errors import InputError
from ...terminal import log, progress
from ..cache import key_of

_TRIES = 3
_TIMEOUT_SECONDS = 30


def fetch(urls: Sequence[str], destination: Path) -> Path:
    """`destination` exists only once it holds all of every archive."""
    if destination.is_dir():
        return destination
    work = destination.with_name(f"{destination.name}.download")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(destination.with_name(f".{destination.name}.lock")):
        if not destination.is_dir():  # another process may have been quicker
            work.mkdir(exist_ok=True)
            archives = [_download(url, work / f"{key_of(url):016x}") for url in urls]
            shutil.rmtree(work / "unpacked", ignore_errors=True)
            (work / "unpacked").mkdir()
            for url, archive in zip(urls, archives, strict=True):
                _unpack(archive, work / "unpacked", url)
            (work / "unpacked").rename(destination)
            shutil.rmtree(work)
    return destination


def _download(url: str, path: Path) -> Path:
    for attempt in range(1, _TRIES + 1):
        try:
            if not path.exists():
                _continue(url, path.with_suffix(".part"))
                path.with_suffix(".part").rename(path)
            break
        except (OSError, ValueError, http.client.HTTPException) as error:
            if attempt == _TRIES:
                raise InputError(
                    f"cannot download {url}: {getattr(error, 'reason', error)}. Run again to "
                    "continue, or get the corpus yourself and pass --corpus DIR."
                ) from None
            log.info("The download broke off; trying again.")
    return path


def _continue(url: str, part: Path) -> None:
    version = part.with_suffix(".version")
    have = part.stat().st_size if part.exists() else 0
    headers = {"Range": f"bytes={have}-"} if have else {}
    if have and version.exists() and (tag := version.read_text()):
        headers["If-Range"] = tag  # a file that has changed is then sent whole
    try:
        request = urllib.request.Request(url, headers=headers)
        response = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing is left; unpacking will tell whether it is whole
        raise
    with response:
        have *= response.status == http.HTTPStatus.PARTIAL_CONTENT
        version.write_text(response.headers["ETag"] or response.headers["Last-Modified"] or "")
        length = response.headers["Content-Length"]
        total = have + int(length) if length else None
        with (
            part.open("ab" if have else "wb") as file,
            progress(f"Fetching {url}", total) as advance,
        ):
            advance(have)
            while block := response.read(1 << 16):
                advance(file.write(block))
    if total and part.stat().st_size < total:
        raise OSError("the connection was closed early")


def _unpack(archive: Path, folder: Path, url: str) -> None:
    """Only plain files come out, and only inside `folder`."""
    try:
        with tarfile.open(archive) as tar, progress("Unpacking", None):
            for member in tar:
                name = Path(member.name)
                if name.is_absolute() or ".." in name.parts:
                    raise tarfile.TarError(f"'{member.name}' would land outside its folder")
                if member.isfile() and (content := tar.extractfile(member)):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / name).open("wb") as file:
                        shutil.copyfileobj(content, file)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        archive.unlink()
        raise InputError(
            f"{url} is not a sound tar archive: {str(error).splitlines()[0]}. Run again to "
            "fetch it anew, or get the corpus yourself and pass --corpus DIR."
        ) from None
