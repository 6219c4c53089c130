"""Uploads on a thread of its own, so that a slow or absent store never stops training."""

import threading
import time

from ...storage import Location
from ...terminal import log
from .contents import Contents
from .lineage import Lineage
from .ownership import Claim, NotOurMirror
from .upload import Uploader

_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 10
_REMINDER_SECONDS = 600
_URGENT_SECONDS = 10  # Schedulers and Paddle's launcher kill a job 30 seconds after asking it.


class _Closed(Exception):
    """Ends an upload that nobody waits for any more."""


class Mirror:
    """Keeps a mirror up to date with a run, from `begin` until `close`.

    Args:
        claim: The run, which the caller has locked, and the command that trains it.
        location: Where the mirror is.
        timeout: How many seconds `wait` bears with a store that makes no progress.
        compared_with: The mirror's lineage at the start, if it could be read.
    """

    def __init__(
        self, claim: Claim, location: Location, timeout: float, compared_with: Lineage | None
    ) -> None:
        self.location = location
        self.has_begun = False
        self._claim = claim
        self._timeout = timeout
        self._compared_with = compared_with
        self._changed = threading.Condition()
        self._requested = self._served = 0  # The mirror is up to date when these are equal.
        self._is_closed = False
        self._progressed_at = self._failed_at = self._warned_at = 0.0
        self._failing_since: float | None = None
        self._problem = ""

    def begin(self) -> None:
        """Start uploading, once the run's lineage has this start."""
        self.wake()
        if not self.has_begun:
            self.has_begun = True
            threading.Thread(target=self._work, name="mirror", daemon=True).start()

    def wake(self) -> None:
        """Note that the run's folder has changed."""
        with self._changed:
            self._requested += 1
            self._changed.notify_all()

    def wait(self, is_urgent: bool = False) -> None:
        """Return when the mirror is up to date, or give up for good, with a warning.

        An upload that makes progress is waited for, however long it takes.

        Args:
            is_urgent: The process may soon be killed, so a store that fails gets little time.
        """
        began = time.monotonic()
        while_failing = min(self._timeout, _URGENT_SECONDS) if is_urgent else self._timeout
        with self._changed:
            while self.has_begun and not self._is_closed and self._served != self._requested:
                now = time.monotonic()
                failing = self._failing_since
                is_silent = now - max(began, self._progressed_at) > self._timeout
                is_recovering = self._progressed_at > max(self._failed_at, now - while_failing)
                is_failing = failing and now - max(began, failing) > while_failing
                if is_silent or (is_failing and not is_recovering):
                    log.warning(
                        "the mirror is not up to date (%s). Keep %s: the same command sends what "
                        "is missing, also when the run is finished.",
                        self._problem if failing else f"{self.location} is silent",
                        self._claim.run,
                    )
                    self.close()
                self._changed.wait(0.1)

    def close(self) -> None:
        """Stop uploading. A request that is under way is not waited for."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        contents = Contents(self.location, self._note_progress)
        uploader = Uploader(self._claim, contents, self._compared_with)
        pause = _FIRST_PAUSE_SECONDS
        while request := self._next_request():
            try:
                is_complete = uploader.advance()
            except NotOurMirror as error:
                log.warning("training goes on, but is no longer mirrored: %s", error)
                self.close()
            except Exception as error:  # Whatever it is, it must not end the run.
                self._note_failure(error)
                with self._changed:
                    self._changed.wait(pause)  # A new checkpoint ends the pause.
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            else:
                pause = _FIRST_PAUSE_SECONDS
                self._note_success(request if is_complete else self._served)

    def _next_request(self) -> int | None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._served != self._requested)
            return None if self._is_closed else self._requested

    def _note_progress(self) -> None:
        if self._is_closed:
            raise _Closed
        self._progressed_at = time.monotonic()

    def _note_success(self, served: int) -> None:
        with self._changed:
            self._failing_since = None
            self._served = served
            if self._warned_at and served == self._requested:
                log.info("The mirror has caught up.")
                self._warned_at = 0
            self._changed.notify_all()

    def _note_failure(self, error: Exception) -> None:
        now = self._failed_at = time.monotonic()
        self._problem = str(error).rstrip(".") or type(error).__name__
        self._failing_since = self._failing_since or now
        is_due = not self._warned_at or now - self._warned_at > _REMINDER_SECONDS
        if is_due and not self._is_closed:
            self._warned_at = now
            log.warning(
                "cannot update the mirror (%s). The run goes on, and the mirror will catch up.",
                self._problem,
            )
