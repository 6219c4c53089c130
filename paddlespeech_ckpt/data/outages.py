"""A read error is waited out. It is never a reason to skip data, which would change the run."""

import time
from collections.abc import Callable
from typing import TypeVar

from ..errors import InputError, ReadError
from ..terminal import log

T = TypeVar("T")

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 5.0
_SECONDS_BETWEEN_WARNINGS = 30

_next_warning = 0.0  # for all threads together


class UnreadableAudioError(InputError):
    """A file that has passed the screening cannot be read at this moment."""


def wait_out(read: Callable[[], T], timeout: float) -> T:
    """Return the result of `read`, trying again for `timeout` seconds. Raises ReadError."""
    global _next_warning
    deadline = time.monotonic() + timeout
    pause = _FIRST_PAUSE
    while True:
        try:
            return read()
        except (OSError, UnreadableAudioError) as error:
            cause = describe(error)
        now = time.monotonic()
        if now >= deadline:
            raise ReadError(f"data could not be read for {timeout:g} s ({cause})")
        if now >= _next_warning:
            _next_warning = now + _SECONDS_BETWEEN_WARNINGS
            log.warning("cannot read data (%s). Trying again for %.0f s.", cause, deadline - now)
        time.sleep(min(pause, deadline - now))
        pause = min(2 * pause, _LONGEST_PAUSE)


def describe(error: Exception) -> str:
    """Return the file and the cause of a failed read, without a cure."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error).partition(". ")[0]
