"""Ends a process that has stopped making progress, and prints the stack of every thread."""

import faulthandler
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...process.environment import rank
from ...terminal import log
from ..extension import PRIORITY_SNAPSHOT, Extension

if TYPE_CHECKING:
    from ..trainer import Trainer

_GRACE_SECONDS = 15


class Watchdog(Extension):
    """Exits with code 1 when `timeout` seconds pass without a step or another `beat`."""

    priority = PRIORITY_SNAPSHOT + 1  # It stops before the last save, which may be slow.
    may_be_slow = False

    def __init__(self, timeout: float, on_hang: Callable[[str], None] | None = None) -> None:
        self._timeout = timeout
        self._on_hang = on_hang
        self._deadline = 0.0
        self._done = threading.Event()

    def initialize(self, trainer: "Trainer") -> None:
        self.beat()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def __call__(self, trainer: "Trainer") -> None:
        self.beat()

    def finalize(self, trainer: "Trainer") -> None:
        self._done.set()
        faulthandler.cancel_dump_traceback_later()

    def beat(self) -> None:
        self._deadline = time.monotonic() + self._timeout

    def _watch(self) -> None:
        stderr = sys.__stderr__ or 2
        while (left := self._deadline - time.monotonic()) > 0:
            # A hang that holds the interpreter's lock stops this thread too, but not faulthandler.
            fallback_seconds = left + self._timeout + _GRACE_SECONDS
            faulthandler.dump_traceback_later(fallback_seconds, exit=True, file=stderr)
            if self._done.wait(left):
                faulthandler.cancel_dump_traceback_later()
                return
        problem = f"rank {rank()} has finished no step for {self._timeout:g} s"
        log.error(
            "%s, and exits. Every thread's stack follows. The same command resumes the run; if "
            "steps are meant to be this slow, raise train.hang_timeout.",
            problem,
        )
        faulthandler.dump_traceback(stderr, all_threads=True)
        if self._on_hang:
            self._on_hang(problem)
        os._exit(1)
