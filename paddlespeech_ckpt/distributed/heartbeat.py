"""Keeps the other ranks waiting while this one is busy, beyond gloo's fixed 30 s time-out."""

import threading
from collections.abc import Callable
from contextlib import suppress

_INTERVAL_SECONDS = 5.0


class Heartbeat:
    """A thread that tells the other ranks every few seconds that this rank is still busy.

    Args:
        is_any_rank_busy: a collective that takes this rank's answer, and returns whether any rank
            has answered True.
    """

    def __init__(self, is_any_rank_busy: Callable[[bool], bool]) -> None:
        self._is_any_rank_busy = is_any_rank_busy
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """End the thread without waiting for the other ranks."""
        self._stopped.set()
        self._thread.join()

    def finish(self) -> None:
        """End the thread, and return when every rank has called this."""
        self.stop()
        while self._is_any_rank_busy(False):
            pass

    def _beat(self) -> None:
        # If a rank has died, the main thread reports that at its next collective.
        with suppress(RuntimeError):
            while not self._stopped.wait(_INTERVAL_SECONDS):
                self._is_any_rank_busy(True)
