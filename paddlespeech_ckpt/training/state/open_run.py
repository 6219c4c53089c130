"""A run folder that is open for training."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...checkpoint import tree
from ...checkpoint.folder import Checkpoint, Record
from ...checkpoint.mirror.background import Mirror
from ...checkpoint.mirror.lineage import LINEAGE, note_start
from ...checkpoint.store import ABANDONED, Store, step_of
from ...distributed import ranks
from ...distributed.shared_array import SharedArray
from ...errors import InputError, abridge
from ...process.environment import world_size
from ...terminal import log


class OpenRun:
    """Rank zero locks the run and finds its resume point; every rank gets a copy of that.

    With several ranks, its tensors are `SharedArray`s, which restoring fetches one by one.
    """

    def __init__(self, out: Path) -> None:
        self.store = Store(out)
        self._lock = ExitStack()
        self.checkpoint: Checkpoint | None = None
        self.mirror: Mirror | None = None  # on rank zero
        ranks.from_rank_zero(lambda: self._lock.enter_context(self.store.owned()))

    def find_healthy(self) -> None:
        """Choose the newest checkpoint, or the last healthy one if the newest is suspect."""
        self.checkpoint = ranks.from_rank_zero(lambda: for_sharing(self._read_healthy()))

    def steps(self) -> list[int]:
        """The steps that have a checkpoint, oldest first."""
        return ranks.from_rank_zero(lambda: [step_of(path) for path in self.store.folders()])

    def find_step(self, step: int) -> None:
        """Choose the checkpoint of a step. Step 0 is a fresh start."""
        self.checkpoint = ranks.from_rank_zero(lambda: for_sharing(self._read_step(step)))

    def take_checkpoint(self) -> Checkpoint | None:
        """Hand over the resume point, so that its memory is freed once it has been restored."""
        checkpoint = self.checkpoint
        self.checkpoint = None
        return checkpoint

    def abandon_after(self, step: int) -> None:
        """Set aside the checkpoints after `step`. Call it on rank zero."""
        newest = max(map(step_of, self.store.folders()), default=0)
        if names := [path.name for path in self.store.set_aside_after(step)]:
            log.warning("set aside %s. You may delete them.", abridge(names))
        if self.mirror or (self.store.run / LINEAGE).exists():  # It may be mirrored again later.
            note_start(self.store.run, step, went_back_from=newest if newest > step else None)
        if self.mirror:
            self.mirror.begin()

    def note_save(self) -> None:
        """Tell the mirror, if there is one, of a new checkpoint."""
        if self.mirror:
            self.mirror.wake()

    def wait_for_mirror(self) -> None:
        """Before an early end, let the mirror, if there is one, get the last checkpoint."""
        if self.mirror:
            self.mirror.wake()
            self.mirror.wait(is_urgent=True)

    def close(self) -> None:
        self._lock.close()

    def _read_healthy(self) -> Checkpoint | None:
        checkpoint = self.store.resume_point()
        if checkpoint and checkpoint.record.is_suspect:
            return self._read_before(checkpoint.record)
        step = checkpoint.record.iteration if checkpoint else 0
        abandoned = (path.name for path in self.store.path.glob(f"{ABANDONED}_step_*"))
        # "~" sorts after the ".1" that a second checkpoint of the same step gets.
        if any(name > f"{ABANDONED}_step_{step:08d}~" for name in abandoned):
            log.info("Later checkpoints were abandoned; step %d is the last healthy one.", step)
        return checkpoint

    def _read_before(self, suspect: Record) -> Checkpoint | None:
        healthy = [record.iteration for record in self.store.records() if not record.is_suspect]
        step = suspect.last_healthy
        if step and not any(saved <= step for saved in healthy):
            # It was pruned after the run had recovered, and the newer checkpoints are damaged.
            step = max((saved for saved in healthy if saved < suspect.iteration), default=-1)
        if step < 0:
            raise InputError(
                f"{self.store.path} no longer has the healthy step {suspect.last_healthy}. Put it "
                f"back, or pass --resume-from {suspect.iteration} to go on regardless."
            )
        log.warning(
            "step %d was saved amid skipped steps or a loss explosion. Going back to the last "
            "healthy step, %d.",
            suspect.iteration,
            step,
        )
        return self.store.resume_point(at_most=step) if step else None

    def _read_step(self, step: int) -> Checkpoint | None:
        steps = [step_of(path) for path in self.store.folders()]
        if step and step not in steps:
            raise InputError(
                f"--resume-from {step}: {self.store.run} has no checkpoint of that step. Choose "
                f"from {abridge([*reversed(steps), 0], 20)}. To use one that was set aside, take "
                f"'{ABANDONED}_' off its name."
            )
        return self.store.resume_point(at_most=step) if step else None


def for_sharing(checkpoint: Checkpoint | None) -> Checkpoint | None:
    """What rank zero can send to the others: the checkpoint with `SharedArray`s as its tensors."""
    if not checkpoint or world_size() == 1:
        return checkpoint
    tensors = set()

    def note(value: Any) -> None:
        if isinstance(value, tree.Tensor):
            tensors.add(value.value)

    tree.transform(tree.join(checkpoint.skeleton, {path: path for path in checkpoint.arrays}), note)
    arrays = {
        path: SharedArray(array) if path in tensors else np.asarray(array)
        for path, array in checkpoint.arrays.items()
    }
    return replace(checkpoint, arrays=arrays)
