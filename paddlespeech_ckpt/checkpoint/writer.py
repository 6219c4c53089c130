"""Commits checkpoints on a background thread, one at a time."""

import sys
import threading
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import six

from ..errors import RunError, abridge
from .folder import Checkpoint
from .retention import Retention
from .store import Store

_BLOCK = 1 << 20  # Elements checked at a time, so that the check needs little memory.


class Writer:
    """`on_commit` is called on the writer's thread, after a commit and its pruning."""

    def __init__(
        self,
        store: Store,
        retention: Retention,
        pdz: bool = False,
        on_commit: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_commit = on_commit
        self._store = store
        self._retention = retention
        self._pdz = pdz
        self._thread: threading.Thread | None = None
        self._failure: Any = None

    def submit(
        self,
        checkpoint: Checkpoint,
        must_be_finite: Collection[str] = (),
        wait_for_arrays: Callable[[], None] = lambda: None,
    ) -> None:
        """Start a commit.

        Args:
            checkpoint: Its arrays must stay as they are until `wait` returns.
            must_be_finite: The arrays in which a NaN or an infinity fails the commit.
            wait_for_arrays: Returns once the arrays are filled, if that is still going on.
        """
        self.wait()

        def run() -> None:
            try:
                wait_for_arrays()
                self._commit(checkpoint, must_be_finite)
                self._on_commit()
            except BaseException:
                self._failure = sys.exc_info()

        self._thread = threading.Thread(target=run, name="checkpoint-writer")
        self._thread.start()

    def wait(self) -> None:
        """Wait for the current commit to finish, and raise its error if it failed."""
        if self._thread:
            self._thread.join()
        self.check()

    def check(self) -> None:
        """Raise the error of a commit that has failed, without waiting for one that runs."""
        if self._failure:
            failure = self._failure
            self._failure = None
            six.reraise(*failure)

    def _commit(self, checkpoint: Checkpoint, must_be_finite: Collection[str]) -> None:
        step = checkpoint.record.iteration
        if bad := [name for name in must_be_finite if not is_finite(checkpoint.arrays[name])]:
            raise RunError(
                f"step {step} was not saved: {abridge(bad, 3)} holds NaN or infinity. The earlier "
                "checkpoints are intact. Lower the learning rate or clip gradients, and run again."
            )
        try:
            self._store.commit(checkpoint, self._pdz)
            # Keep the last healthy checkpoint: the next step may show that this one has diverged.
            self._store.prune(self._retention, also_keep=checkpoint.record.last_healthy)
        except OSError as error:
            raise RunError(
                f"cannot save step {step} in {self._store.path}: {error.strerror or error}. The "
                "earlier checkpoints are intact. Free some space or restore write access, and run "
                "the same command again."
            ) from error


def is_finite(array: np.ndarray) -> bool:
    flat = array.reshape(-1)
    blocks = (flat[start : start + _BLOCK] for start in range(0, flat.size, _BLOCK))
    if array.dtype == np.uint16:  # This is bfloat16, whose exponent bits are 0x7F80.
        return not any((block & 0x7F80 == 0x7F80).any() for block in blocks)
    return all(np.isfinite(block).all() for block in blocks)
