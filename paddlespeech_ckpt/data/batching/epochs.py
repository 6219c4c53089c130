"""Which batches each step trains on, also after the batch size has changed in mid-epoch."""

from collections.abc import Iterator, Sequence

import numpy as np

from .plan import Batching, PlannedStep, StepPlan
from .window_plan import WindowPlan


class Epochs:
    """The steps from `first_step` on. A step is `microbatches` batches, or an epoch's last few.

    If `unread` is given, the first epoch is already under way and holds only those utterances.
    With `sources`, the steps are those of a `WindowPlan`, and otherwise of a `StepPlan`, which
    takes `even_steps`.
    """

    def __init__(
        self,
        durations: Sequence[float] | np.ndarray,
        seed: int,
        batching: Batching,
        first_step: int = 0,
        first_epoch: int = 0,
        unread: np.ndarray | None = None,
        *,
        sources: Sequence[tuple[int, float]] = (),
        even_steps: bool = False,
    ) -> None:
        self._durations = np.asarray(durations, None if sources else float)
        self._seed = seed
        self.batching = batching
        self._first_step = first_step
        self._first_epoch = first_epoch
        self._unread = unread
        self._sources = sources
        self._even_steps = even_steps
        self.plan = self._first_plan = self._plan_for(self._durations, sources)
        if unread is not None:
            left = self._durations.take(unread, mode="wrap")
            self._first_plan = self._plan_for(left, [(len(left), 1)])
        self.steps_per_epoch = self.plan.steps

    def locate(self, completed: int) -> tuple[int, int]:
        """Return the complete epochs and the steps into the current one after `completed` steps."""
        steps = completed - self._first_step
        if steps < self._first_plan.steps:
            return self._first_epoch, steps
        epochs, steps = divmod(steps - self._first_plan.steps, self.steps_per_epoch)
        return self._first_epoch + 1 + epochs, steps

    def step_at_end_of(self, epochs: int) -> int:
        """Return the number of the step that completes `epochs` epochs."""
        later = epochs - self._first_epoch - 1
        if later < 0:
            return self._first_step
        return self._first_step + self._first_plan.steps + later * self.steps_per_epoch

    def next_step(self, completed: int) -> tuple[int, PlannedStep]:
        """Return the epoch and the batches of the next step after `completed` steps."""
        epoch, steps = next(self.periods(completed))
        return epoch, steps[0]

    def periods(self, completed: int) -> Iterator[tuple[int, list[PlannedStep]]]:
        """Yield all steps after `completed`, in groups that are read together, with their epoch."""
        while True:
            epoch, done = self.locate(completed)
            if epoch != self._first_epoch or self._unread is None:
                steps = self.plan.period(epoch, done)
            else:
                steps = [
                    [np.stack([self._unread[rows[:, 0]], rows[:, 1]], axis=1) for rows in step]
                    for step in self._first_plan.period(epoch, done)
                ]
            yield epoch, steps
            completed += len(steps)

    def rebatched(self, completed: int, batching: Batching) -> "Epochs":
        """Return a plan that continues from the same place in the epoch with new `batching`."""
        epoch, done = self.locate(completed)
        if epoch != self._first_epoch or self._unread is None:
            unread = self.plan.unread(epoch, done)
        else:
            unread = self._unread[self._first_plan.unread(epoch, done)]
        return Epochs(
            self._durations,
            self._seed,
            batching,
            completed,
            epoch,
            unread,
            sources=self._sources,
            even_steps=self._even_steps,
        )

    def _plan_for(
        self, durations: np.ndarray, sources: Sequence[tuple[int, float]]
    ) -> StepPlan | WindowPlan:
        if self._sources:
            return WindowPlan(durations, self._seed, self.batching, sources)
        return StepPlan(durations, self._seed, self.batching, self._even_steps)
