"""Decides where a job goes on from, and with which recipe. Every rank makes the same plan."""

from contextlib import suppress
from typing import Any

from ...checkpoint.folder import Checkpoint
from ...checkpoint.run_folder import RunFolder
from ...checkpoint.store import ABANDONED
from ...distributed import ranks
from ...errors import InputError
from ...process.environment import world_size
from ...schema import Recipe
from ...terminal import log
from ...training.state.open_run import OpenRun
from ..preparation import Splits, read_splits
from .history import RunHistory
from .stored_run import StoredRun, affects_steps


class ResumePlan:
    """One start of a run. Constructing it refuses a recipe that does not fit the checkpoint.

    Args:
        given: The recipe as the user gave it. The plan's `recipe` is the one to use from here on.
        run: The run's folder.
        checkpoint: Where the run goes on from. None for a fresh start.
        allow_changed_data: The flag of that name.
        events: Values that the run's `RunHistory` gets from this start on.
    """

    def __init__(
        self,
        given: Recipe,
        run: RunFolder,
        checkpoint: Checkpoint | None = None,
        allow_changed_data: bool = False,
        **events: Any,
    ) -> None:
        self.run = run
        self.events = events
        self.step = checkpoint.record.iteration if checkpoint else 0
        self.stored = StoredRun(checkpoint, run.path, given.task) if checkpoint else None
        self.changes: dict[str, str] = {}  # in words, by key
        self.unused_changes: list[str] = []  # those for which no step is left
        self._allow_changed_data = allow_changed_data
        self._splits: Splits | None = None
        if self.stored:
            self.recipe = self._resolve(given, self.stored)
            self.changes = self.stored.changes(self.recipe)
        else:
            _check_fresh_start(run)
            microbatches = given.train.microbatches or world_size()
            self.recipe = given.with_values("train", microbatches=microbatches)

    def splits(self) -> Splits:
        """The screened data. It is read on first use."""
        if not self._splits:
            files = self.stored.files if self.stored else None
            self._splits = ranks.each(lambda: read_splits(self.recipe, self.run, files))
        return self._splits

    def changed_splits(self) -> set[str]:
        """Which of train and dev differ from the stored run's. Raises unless that is allowed."""
        if not self.stored:
            return set()
        return self.stored.changed_splits(self.splits(), self._allow_changed_data)

    def check_data(self, may_be_absent: bool) -> None:
        """Raise for data that the run cannot go on with. A finished run needs none."""
        if self._allow_changed_data:
            return
        try:
            self.splits()
        except InputError:
            if may_be_absent:
                return
            raise
        self.changed_splits()

    def continues_from(self, step: int) -> bool:
        """Whether the run went back to `step` before, and is still trained in the same way."""
        has_gone_back = self.stored is not None and self.stored.history.resumed_from == step
        has_changed = any(affects_steps(self.recipe, key) for key in self.changes)
        return has_gone_back and not has_changed and not self.unused_changes

    def log_changes(self) -> None:
        for change in self.changes.values():
            log.info("Applying a change: %s.", change)
        warn_of_unused(self.unused_changes)

    def _resolve(self, given: Recipe, stored: StoredRun) -> Recipe:
        """With no step left, a run goes on reporting the values that it was trained with."""
        recipe = stored.resolve(given)
        may_stop_early = not self._allow_changed_data  # New dev data takes back an early stop.
        if not stored.has_ended(recipe, may_stop_early):
            return recipe
        for key, change in stored.changes(recipe).items():
            # Scoring is batched by data.batch_seconds too, and may need a lower one.
            if affects_steps(recipe, key) and key != "data.batch_seconds":
                recipe = stored.with_trained_value(recipe, key)
                self.unused_changes.append(change)
        return recipe


def plan_resume(
    given: Recipe, opened: OpenRun, resume_from: int | None, allow_changed_data: bool
) -> ResumePlan:
    """Choose the checkpoint to go on from: the last healthy one, or that of `--resume-from`.

    That flag acts once, so that a requeued job does not lose its progress again.
    """

    def plan(**events: Any) -> ResumePlan:
        run = RunFolder(opened.store.run)
        return ResumePlan(given, run, opened.checkpoint, allow_changed_data, **events)

    if resume_from is None:
        opened.find_healthy()
        return plan()
    if any(step > resume_from for step in opened.steps()):
        # Whatever is wrong with the later checkpoints, the user is going back from them.
        with suppress(InputError):
            opened.find_healthy()
            latest = plan()
            if latest.continues_from(resume_from):
                log.info("The run has gone back to step %d before, and now goes on.", resume_from)
                return latest
    opened.find_step(resume_from)
    return plan(resumed_from=resume_from)


def plan_rollback(
    given: Recipe, opened: OpenRun, diverged: RunHistory, factor: float, allow_changed_data: bool
) -> ResumePlan:
    """Go back to the last healthy checkpoint, at `factor` times the rate that `diverged`."""
    opened.find_healthy()
    return ResumePlan(
        given,
        RunFolder(opened.store.run),
        opened.checkpoint,
        allow_changed_data,
        rollbacks=diverged.rollbacks + 1,
        rate_factor=diverged.rate_factor * factor,
        resumed_from=diverged.resumed_from,
    )


def warn_of_unused(changes: list[str]) -> None:
    for change in changes:
        log.warning("no step is left for this change to apply to: %s.", change)


def _check_fresh_start(run: RunFolder) -> None:
    has_checkpoints = ranks.gather(bool(run.store.folders()))
    has_abandoned = ranks.as_on_rank_zero(any(run.store.path.glob(f"{ABANDONED}_*")))
    if has_checkpoints[0] or has_abandoned:
        return  # The run goes back to step 0, so the folder is its own.
    ranks.from_rank_zero(run.refuse_if_in_use)
    if any(has_checkpoints):
        raise InputError(
            f"rank 0 finds no checkpoint in {run.path}, but another node does. Give that node "
            "--rank 0, or copy the run to this one."
        )
