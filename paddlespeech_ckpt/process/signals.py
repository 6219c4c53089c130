"""Requests to stop that come from outside the program."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


@contextmanager
def handled(on_signal: Callable[[signal.Signals], None]) -> Iterator[None]:
    """Call `on_signal` for SIGTERM, SIGUSR1 and Ctrl-C. A second Ctrl-C ends the process."""
    if threading.current_thread() is not threading.main_thread():  # only it may handle signals
        yield
        return

    def handler(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT:
            # The system's own action works even while Python is stuck in a kernel.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        on_signal(signal.Signals(number))

    previous = {number: signal.signal(number, handler) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, signal.SIG_DFL if old is None else old)
