"""Turns a time in `train.stop` into steps, for a schedule that has to know the last step.

The first steps of the run itself are timed, so no work is lost. Their learning rate does not depend
on the result: it warms up and then stays at its peak.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ..config.section import Interval
from ..distributed import ranks
from ..process.environment import rank
from ..schema import Recipe
from ..training.extension import PRIORITY_WRITER, Extension
from ..training.optimizers.schedules import WarmupCosine

if TYPE_CHECKING:
    from ..training.trainer import Trainer
from dataclasses import dataclass

_MEASURED_SHARE = 0.1  # of the budget


class Speed(BaseModel):
    """The result of the measurement."""

    step: int  # the last that was measured
    steps_per_second: float  # expected over the whole budget


def needs_measuring(recipe: Recipe) -> bool:
    """Whether the schedule needs a last step, and the recipe gives only a time."""
    schedule = recipe.schedule
    stop = recipe.train.stop
    return isinstance(schedule, WarmupCosine) and not schedule.total and stop.unit == "second"


def in_steps(recipe: Recipe, speed: Speed) -> Recipe:
    """Return `recipe` with its time as steps, and with a schedule that fits the measured ones."""
    stop = recipe.train.stop
    schedule = recipe.schedule
    if stop.unit == "second":
        stop = Interval(max(1, round(stop.seconds * speed.steps_per_second)), "step")
    values: dict[str, Any] = {"total": schedule.total or stop}
    if isinstance(schedule, WarmupCosine):
        values["decay_from"] = max(schedule.decay_from, speed.step)
    return recipe.with_values("train", stop=stop).with_values("schedule", **values)


@dataclass(eq=False)
class TimeBudget(Extension):
    """Times a tenth of the budget on rank zero's clock, with its validations and saves.

    Args:
        seconds: the budget.
        trained_at: says which networks a step trains. A discriminator makes the steps much slower,
            so if it would join before the last step, the timing begins again when it does.
        on_measured: called once on every rank, with the same result.
        first_stage_steps: these are not timed, since their speed says nothing of the later ones.
        on_spent: called on every rank with the step, instead of `on_measured`, if the budget is
            spent within the first stage.
    """

    name = "time_budget"
    priority = PRIORITY_WRITER + 300  # It runs before all that ask whether this is the last step.
    may_be_slow = False

    seconds: float
    trained_at: Callable[[int], object]
    on_measured: Callable[[Speed], None]
    first_stage_steps: int
    on_spent: Callable[[int], None]
    _began: list[Any] | None = None  # the step after which timing began, and its time
    _is_done: bool = False

    def __call__(self, trainer: "Trainer") -> None:
        if self._is_done:
            return
        step = trainer.updater.state.iteration
        (last,) = ranks.highest([self._last_step(step, trainer.elapsed) if rank() == 0 else 0])
        if not last:
            return
        self._is_done = True
        if step <= self.first_stage_steps:
            self.on_spent(step)
        else:
            self.on_measured(Speed(step=step, steps_per_second=last / self.seconds))

    def _last_step(self, step: int, elapsed: float) -> int:
        """The step at which the budget will be spent, or 0 if it is too early to say."""
        if elapsed >= self.seconds:
            return step
        if step < self.first_stage_steps:
            return 0
        trained = self.trained_at(step + 1)
        # The first step is never timed: it waits for the loader to start.
        if not self._began or self.trained_at(self._began[0] + 1) != trained:
            self._began = [step, elapsed]
        steps = step - self._began[0]
        seconds = elapsed - self._began[1]
        if seconds < _MEASURED_SHARE * self.seconds:
            return 0
        last = step + round((self.seconds - elapsed) * steps / seconds)
        return last if self.trained_at(last) == trained else 0

    def state_dict(self) -> dict[str, Any]:
        return {"began": self._began}

    def set_state_dict(self, state: dict[str, Any]) -> None:
        self._began = state["began"]
