"""Turns a signal, a dead launcher or a deadline into a saved, resumable stop."""

import signal
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from ...distributed import ranks
from ...errors import Stopped
from ...process import environment, signals
from ...terminal import log
from ..extension import PRIORITY_SNAPSHOT, Extension

if TYPE_CHECKING:
    from ..trainer import Trainer

_TIME_LIMIT = "the time limit is near"
_LAUNCHER_DIED = "the launcher has died"
_BY_SIGNAL = {number: f"received {number.name}" for number in signals.STOP_SIGNALS}
# The ranks exchange a reason as its index in this list. The highest index wins.
_REASONS = [_TIME_LIMIT, _LAUNCHER_DIED, *_BY_SIGNAL.values()]


class GracefulStop(Extension):
    """Stops all ranks after the same step. `deadline` is a time on `time.monotonic`'s clock."""

    priority = PRIORITY_SNAPSHOT - 100  # its handlers stay until the last save is on the disk
    may_be_slow = False

    def __init__(self, deadline: float | None = None) -> None:
        self._deadline = deadline
        self._reason: str | None = None
        self._handlers = ExitStack()
        self._checked_at = time.monotonic()
        self._longest_gap = 0.0

    def initialize(self, trainer: "Trainer") -> None:
        self._checked_at = time.monotonic()
        self._handlers.enter_context(signals.handled(self._on_signal))

    def __call__(self, trainer: "Trainer") -> None:
        if request := self.agreed_request():
            log.info("Stopping after step %d: %s.", trainer.updater.state.iteration, request.reason)
            trainer.stop(request)

    def finalize(self, trainer: "Trainer") -> None:
        self._handlers.close()

    def agreed_request(self) -> Stopped | None:
        """The request to stop, if any rank has one. Every rank has to call this."""
        now = time.monotonic()
        self._longest_gap = max(self._longest_gap, now - self._checked_at)
        self._checked_at = now
        if self._deadline is not None and now + 2 * self._longest_gap >= self._deadline:
            self._reason = _TIME_LIMIT
        elif environment.launcher_has_died():
            self._reason = _LAUNCHER_DIED
        (number,) = ranks.highest([_REASONS.index(self._reason) if self._reason else -1])
        return Stopped(_REASONS[int(number)]) if number >= 0 else None

    def _on_signal(self, number: signal.Signals) -> None:
        self._reason = _BY_SIGNAL[number]
        # A scheduler signals a DataLoader's workers too, and Paddle raises when one dies.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
