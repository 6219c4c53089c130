"""Which code a stored model may import.

A model's files say only what it asks for: a task's name, and the folder where training found it.
Anybody can copy those. So the answer comes from a record under the user's home, which names the
file to import. A model that copies the request of a trusted one gets the user's code, not its own.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from ..files import write_text
from ..terminal import log

_FORMAT_VERSION = 1

_is_granted = ContextVar("is_granted", default=False)


@contextmanager
def trusting_code(is_trusted: bool) -> Iterator[None]:
    """Say whether the models that the block opens may import the code that they name."""
    token = _is_granted.set(is_trusted)
    try:
        yield
    finally:
        _is_granted.reset(token)


def is_granted() -> bool:
    """Whether the user has passed `--trust-code`, or `trust_code=True`."""
    return _is_granted.get()


@dataclass(frozen=True)
class Request:
    """The code that a stored model asks for."""

    task: str  # such as "my_task:MyTask"
    folder: str  # where training found the module; empty if the model does not say


@dataclass(frozen=True)
class Code:
    """A task's module on this machine."""

    folder: str  # the entry of `sys.path` that leads to it
    file: str


def remember(request: Request, code: Code, may_change: bool) -> None:
    """Record that `request` gets `code`. Unless it `may_change`, an edit ends that."""
    try:
        record = {
            "format_version": _FORMAT_VERSION,
            "task": request.task,
            "folder": code.folder,
            "file": code.file,
            "sha256": None if may_change else _digest(code.file),
        }
        write_text(_record_of(request), json.dumps(record, indent=2) + "\n")
    except OSError as error:
        log.warning(
            "cannot record the task %s as trusted: %s. Its models will need --trust-code, unless "
            "XDG_DATA_HOME names a folder that you can write to.",
            request.task,
            error,
        )


def recall(request: Request) -> Code | None:
    """The code that `request` may import without a flag, if any."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads(_record_of(request).read_bytes())
        if record["sha256"] is None or record["sha256"] == _digest(record["file"]):
            return Code(record["folder"], record["file"])
    return None


def _record_of(request: Request) -> Path:
    """Each record is a file of its own, so runs that start together need no lock."""
    data_home = os.environ.get("XDG_DATA_HOME", "")
    if not os.path.isabs(data_home):  # A relative one could lie in somebody else's model.
        data_home = os.path.expanduser("~/.local/share")
    name = hashlib.sha256(json.dumps([request.task, request.folder]).encode()).hexdigest()
    return Path(data_home, "paddlespeech_ckpt", "trusted_tasks", f"{name}.json")


def _digest(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()
