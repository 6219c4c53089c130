"""Commits checkpoints on a background thread, one at a time."""

from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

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
        self._pool: ThreadPoolExecutor | None = None
        self._pending: Future[None] | None = None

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
        self._pool = ThreadPoolExecutor(1, "checkpoint-writer")
        self._pending = self._pool.submit(self._commit, checkpoint, must_be_finite, wait_for_arrays)
        self._pool.shutdown(wait=False)  # Its thread ends with this commit.

    def wait(self) -> None:
        """Wait for the current commit to finish, and raise its error if it failed."""
        if self._pool:
            self._pool.shutdown()
        self.check()

    def check(self) -> None:
        """Raise the error of a commit that has failed, without waiting for one that runs."""
        pending = self._pending
        if pending and pending.done():
            self._pending = None
            pending.result()

    def _commit(
        self, checkpoint: Checkpoint, must_be_finite: Collection[str], wait: Callable[[], None]
    ) -> None:
        wait()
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
        self._on_commit()


def is_finite(array: np.ndarray) -> bool:
    flat = array.reshape(-1)
    blocks = (flat[start : start + _BLOCK] for start in range(0, flat.size, _BLOCK))
    if array.dtype == np.uint16:  # This is bfloat16, whose exponent bits are 0x7F80.
        return not any((block & 0x7F80 == 0x7F80).any() for block in blocks)
    return all(np.isfinite(block).all() for block in blocks)
