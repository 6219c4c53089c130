"""Fetches a corpus's archives, resuming where an earlier try stopped, and verifies them."""

import base64
import hashlib
import http.client
import re
import urllib.error
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urldefrag, urlsplit

from ... import __version__
from ...errors import InputError
from ...terminal import log, progress
from ..cache.arrays import key_of
from .archives import DamagedArchive, build_once, unpack

_TRIES = 3
_TIMEOUT_SECONDS = 30
_FETCH_AGAIN = "Run again to fetch it anew, or get the corpus yourself and pass --corpus DIR."


@dataclass(frozen=True)
class Checksum:
    algorithm: str  # as hashlib names it
    digest: str  # in lower-case hexadecimal


@dataclass(frozen=True)
class Archive:
    url: str
    checksum: Checksum | None = None
    may_differ: bool = False  # whether another checksum is a warning instead of an error

    @property
    def name(self) -> str:
        return urlsplit(self.url).path.rpartition("/")[2]


def mirror(url: str, published: Sequence[Archive]) -> Archive:
    """Describe the archive at `data.corpus_url`.

    Args:
        url: Its address. An ending such as `#sha256=HEX` states the checksum that it must have.
        published: The corpus's own archives. Without a stated checksum, the mirror is compared
            with the one that it stands for. It may differ, since people repack corpora.
    """
    try:
        address, fragment = urldefrag(url)
        name = Archive(address).name
    except ValueError as error:
        raise InputError(f"data.corpus_url is not a URL: {error}. Check it.") from None
    if "=" in fragment:
        if not re.fullmatch(r"sha256=[0-9a-f]{64}|md5=[0-9a-f]{32}", fragment.lower()):
            raise InputError(
                f"data.corpus_url ends in '#{fragment}', which is not a checksum. Write #sha256= "
                "with 64 hexadecimal digits, or #md5= with 32."
            )
        return Archive(address, Checksum(*fragment.lower().split("=")))
    for original in published:
        if len(published) == 1 or original.name == name:
            return Archive(address, original.checksum, may_differ=True)
    return Archive(address)


def fetch(archives: Sequence[Archive], destination: Path) -> Path:
    """Download, verify and unpack `archives`. Return `destination`, which then holds them all."""

    def build(folder: Path) -> None:
        paths = [folder.with_name(f"{key_of(archive.url):016x}") for archive in archives]
        for archive, path in zip(archives, paths, strict=True):
            _download(archive.url, path)
            _verify(archive, path)
        for archive, path in zip(archives, paths, strict=True):
            try:
                with progress(f"Unpacking {archive.name}", None):
                    unpack(path, folder)
            except DamagedArchive as error:
                path.unlink()
                raise InputError(
                    f"{archive.url} is not a sound tar archive: {error}. {_FETCH_AGAIN}"
                ) from None

    return build_once(destination, build)


def _verify(archive: Archive, path: Path) -> None:
    expected = archive.checksum
    if not expected:
        return
    hasher = hashlib.new(expected.algorithm, usedforsecurity=False)  # allows MD5 in FIPS mode
    with (
        path.open("rb") as file,
        progress(f"Verifying {archive.name}", path.stat().st_size) as advance,
    ):
        while block := file.read(1 << 20):
            hasher.update(block)
            advance(len(block))
    if hasher.hexdigest() == expected.digest:
        return
    found = f"{archive.url} has the {expected.algorithm} checksum {hasher.hexdigest()}"
    if not archive.may_differ:
        path.unlink()
        raise InputError(
            f"{found} instead of {expected.digest}, so it is damaged or has been changed. "
            + _FETCH_AGAIN
        )
    log.warning(
        "%s, but the published archive has %s. Unless it was repacked on purpose, delete %s and "
        "use another data.corpus_url.",
        found,
        expected.digest,
        path.parent.with_suffix(""),
    )


def _download(url: str, path: Path) -> None:
    for attempt in range(1, _TRIES + 1):
        try:
            if not path.exists():
                _resume_download(url, path.with_suffix(".part"))
                path.with_suffix(".part").rename(path)
            break
        except (OSError, ValueError, http.client.HTTPException) as error:
            if attempt == _TRIES:
                raise InputError(
                    f"cannot download {url}: {getattr(error, 'reason', error)}. Run again to "
                    "continue, or get the corpus yourself and pass --corpus DIR."
                ) from None
            log.info("The download was interrupted; trying again.")


def _request(url: str, headers: dict[str, str]) -> urllib.request.Request:
    """urllib would take `USER:PASSWORD@` for a part of the host's name, so it goes in a header."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if not login:
        return urllib.request.Request(url, headers=headers)
    request = urllib.request.Request(parts._replace(netloc=host).geturl(), headers=headers)
    user, _, password = login.partition(":")
    encoded = base64.b64encode(unquote(f"{user}:{password}").encode()).decode()
    request.add_unredirected_header("Authorization", f"Basic {encoded}")  # not for other hosts
    return request


def _resume_download(url: str, part: Path) -> None:
    """Download `url` into `part`, continuing after the bytes that it already has."""
    version = part.with_suffix(".version")
    offset = part.stat().st_size if part.exists() else 0
    headers = {"User-Agent": f"paddlespeech-ckpt/{__version__}"}  # some hosts refuse urllib's
    if offset:
        headers["Range"] = f"bytes={offset}-"
    tag = version.read_text() if offset and version.exists() else ""
    if tag:
        headers["If-Range"] = tag  # a file that has changed is then sent whole
    try:
        response = urllib.request.urlopen(_request(url, headers), timeout=_TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # No bytes remain. Unpacking will show whether the file is complete.
        raise
    with response:
        if response.status != http.HTTPStatus.PARTIAL_CONTENT:
            offset = 0  # The server sends the whole file, so start again.
        version.write_text(response.headers["ETag"] or response.headers["Last-Modified"] or "")
        length = response.headers["Content-Length"]
        total = offset + int(length) if length else None
        with (
            part.open("ab" if offset else "wb") as file,
            progress(f"Fetching {url}", total) as advance,
        ):
            advance(offset)
            while block := response.read(1 << 16):
                advance(file.write(block))
    if total and part.stat().st_size < total:
        raise OSError("the connection was closed early")
