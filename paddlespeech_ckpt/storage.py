"""Files in object storage or on a disk, through fsspec.

Every call has one of three outcomes: its result; `FileNotFoundError`, when the store has answered
that the file is not there; or `StoreError`, when it has not answered, or has refused. No message
shows a credential.
"""

import errno
import functools
import logging
import os
import re
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from .errors import InputError
from .extras import import_extra
from .files import replacing
from .redaction import S3_KEYS, remember_secrets, without_credentials, without_secrets

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_URL_AS_PATH = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # `Path` turns its // into /

_S3 = ("s3", "s3a")
# A request fails within a minute. The caller knows whether to try again, and for how long.
_S3_PATIENCE: dict[str, Any] = {
    "connect_timeout": 5,
    "read_timeout": 30,
    "retries": {"total_max_attempts": 2},
}
_S3_PARTS = {"chunksize": 16 << 20}  # Ten are in memory at a time. A file has 10,000 at most.


class StoreError(OSError):
    """A store cannot be reached, or refuses. This says nothing about whether a file is there."""


def is_url(name: object) -> bool:
    """Whether `name` is a string such as `s3://bucket/key`, and not a path."""
    return isinstance(name, str) and _URL.match(name) is not None


def was_url(path: Path) -> bool:
    """Whether `path` was made from a URL. It would name a local folder such as `s3:`."""
    return _URL_AS_PATH.match(str(path)) is not None


@dataclass(frozen=True)
class Location:
    """A file or a folder, named by a URL or a path. It prints without credentials.

    It holds no connection, so it can be pickled, and used by any thread or process.
    """

    url: str = field(repr=False)

    def __str__(self) -> str:
        return without_credentials(self.url)

    def __truediv__(self, name: str) -> "Location":
        base, mark, query = self.url.partition("?") if is_url(self.url) else (self.url, "", "")
        return Location(f"{base.rstrip('/')}/{name}{mark}{query}")

    @property
    def local_path(self) -> Path | None:
        """The path, if this is on a disk of this machine."""
        name = self.url.removeprefix("file://")
        return None if is_url(name) else Path(name)

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        """Return the file's bytes from `start` up to `end`, in one request. Default: all."""
        with self.file_system() as (system, path):
            return system.cat_file(path, start=start, end=end)

    def size(self) -> int:
        """Return the file's size in bytes."""
        with self.file_system() as (system, path):
            return system.size(path)

    def files(self) -> dict[str, int]:
        """Return the size of every file below this folder, by its relative name, in sorted order.

        Object stores have no empty folders, so a folder that is not there has no files.
        """
        with self.file_system() as (system, path):
            found = system.find(path, detail=True)
        prefix = path.rstrip("/") + "/"
        return {
            name.removeprefix(prefix): found[name]["size"]
            for name in sorted(found)
            if name.startswith(prefix) and not name.endswith("/")
        }

    @contextmanager
    def open(self, block_size: int | None = None) -> Iterator[BinaryIO]:
        """Open the file for reading and seeking. A request fetches `block_size` bytes.

        Every error in the block counts as the store's, so catch those of a parser inside it.
        """
        with self.file_system() as (system, path), system.open(path, "rb", block_size) as file:
            yield file

    def download(self, destination: Path) -> None:
        """Copy the file to `destination`, which is incomplete if this fails."""
        destination.parent.mkdir(parents=True, exist_ok=True)
        with self.file_system() as (system, path):
            system.get_file(path, str(destination))

    def write(self, content: bytes) -> None:
        """Replace the file with `content`. On a disk and in an object store, this is atomic."""
        with self.file_system() as (system, path):
            if self.local_path:
                with replacing(self.local_path) as file:
                    file.write(content)
            else:
                system.pipe_file(path, content)

    def upload(self, source: Path, on_progress: Callable[[], None] = lambda: None) -> None:
        """Like `write`, with the content of a file, which must not be changing.

        `on_progress` is called whenever some megabytes have been sent.
        """
        with self.file_system() as (system, path):
            if self.local_path:
                with source.open("rb") as content, replacing(self.local_path) as file:
                    while block := content.read(1 << 20):
                        file.write(block)
                        on_progress()
                return
            from fsspec.callbacks import Callback

            callback = Callback(hooks={"progress": lambda *sizes, **details: on_progress()})
            parts = _S3_PARTS if self.url.partition("://")[0] in _S3 else {}
            system.put_file(str(source), path, callback=callback, **parts)

    def copy_to(self, other: "Location") -> None:
        """Copy the file within its store. An object store does that without a download."""
        if self.local_path:
            other.upload(self.local_path)
            return
        with self.file_system() as (system, path), other.file_system() as (_, other_path):
            system.cp_file(path, other_path)

    def remove(self) -> None:
        """Delete the file. An object store does not complain if it is not there."""
        with self.file_system() as (system, path):
            system.rm_file(path)

    @contextmanager
    def file_system(self) -> Iterator[tuple[Any, str]]:
        """Yield the fsspec file system and the path in it, and translate the errors of the block.

        Raises:
            InputError: No library for this kind of URL is installed.
        """
        try:
            yield self._connect()
        except (InputError, StoreError):
            raise
        except FileNotFoundError as error:
            # fsspec's HTTP client reports every failure like this, with the true one as the cause.
            cause = error.__cause__
            if cause and self.url.startswith("http") and getattr(cause, "status", 0) != 404:
                raise StoreError(f"{self}: {self._describe(cause)}") from None
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self)) from None
        except Exception as error:  # each store's library has errors of its own
            raise StoreError(f"{self}: {self._describe(error)}") from None

    def _connect(self) -> tuple[Any, str]:
        import fsspec

        if self.local_path:
            return fsspec.filesystem("file"), str(self.local_path.absolute())
        protocol = self.url.partition("://")[0]
        remember_secrets(self.url)
        if protocol in _S3:
            import_extra("s3fs", "s3", str(self))
            return _connect_to_s3(self.url)
        try:
            kind = fsspec.get_filesystem_class(protocol)
        except ImportError as error:
            raise InputError(f"{self} needs another package. {error}.") from None
        except ValueError:
            raise InputError(
                f"{self}: fsspec knows no storage called '{protocol}'. Use a path, or a URL such "
                "as s3://bucket/folder."
            ) from None
        # Other machines change the store, so no call may use the listings of an earlier one.
        # Threads share an asynchronous system, which must keep none. SFTP refuses that option.
        options = {"use_listings_cache": False} if kind.async_impl else {}
        system, path = fsspec.url_to_fs(self.url, **options)
        system.invalidate_cache()
        return system, path

    def _describe(self, error: BaseException) -> str:
        """The error's own words, without any secret of this URL or of the environment."""
        text = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return " ".join(without_secrets(text).split()).rstrip(".")


def _connect_to_s3(url: str) -> tuple[Any, str]:
    import fsspec
    from botocore.handlers import add_expect_header

    for name in ("botocore", "aiobotocore"):  # Paddle turns on every library's messages.
        if logging.getLogger(name).level == logging.NOTSET:
            logging.getLogger(name).setLevel(logging.WARNING)
    config = _S3_PATIENCE | fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    send_timeout = config["read_timeout"] / 2  # aiohttp itself repeats a send that has failed.
    new_socket = functools.partial(_socket_with_send_timeout, send_timeout)
    config["connector_args"] = {"socket_factory": new_socket} | config.get("connector_args", {})
    credentials = {}
    if keys := S3_KEYS.match(url):
        url = keys[1] + url[keys.end() :]
        credentials = {"key": unquote(keys[2]), "secret": unquote(keys[3])}
    system, path = fsspec.url_to_fs(
        url, use_listings_cache=False, config_kwargs=config, **credentials
    )
    system.retries = 1  # s3fs would multiply botocore's attempts by 5, and those of a read by 25.
    # An upload with this header waits for the store's "100 Continue", and no timeout covers that.
    system.s3.meta.events.unregister("before-call.s3", add_expect_header)
    return system, path


def _socket_with_send_timeout(seconds: float, address: tuple[Any, ...]) -> socket.socket:
    """`read_timeout` starts when all is sent. This fails when the store stops taking data."""
    connection = socket.socket(*address[:3])
    if sys.platform == "linux":
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * seconds))
    return connection
