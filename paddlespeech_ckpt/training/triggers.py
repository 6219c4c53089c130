"""A trigger is any callable that takes the trainer and says whether something is due."""

import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..checkpoint.direction import Mode, direction_of
from ..checkpoint.retention import badness, check_mode
from ..errors import InputError
from .reporter import as_number

if TYPE_CHECKING:
    from .trainer import Trainer

Trigger = Callable[["Trainer"], bool]
TriggerLike = Trigger | tuple[int, str] | None

NOT_YET_KNOWN = sys.maxsize  # the limit of a `LimitTrigger` that is set during the run


def _check(amount: float, unit: str) -> None:
    if unit not in ("iteration", "epoch"):
        raise InputError(f"a trigger's unit is 'iteration' or 'epoch', not {unit!r}.")
    if amount <= 0:
        raise InputError(f"a trigger needs a positive number of {unit}s, not {amount}.")


def never(trainer: "Trainer") -> bool:
    return False


class IntervalTrigger:
    """Fires on the step that completes each `period` of iterations or epochs. Has no state."""

    def __init__(self, period: int, unit: str) -> None:
        _check(period, unit)
        self.period = period
        self.unit = unit

    def __call__(self, trainer: "Trainer") -> bool:
        before = getattr(trainer.previous, self.unit)
        now = getattr(trainer.updater.state, self.unit)
        return before // self.period != now // self.period


class LimitTrigger:
    """Fires once `limit` iterations or epochs are complete."""

    def __init__(self, limit: int, unit: str) -> None:
        _check(limit, unit)
        self.limit = limit
        self.unit = unit

    def __call__(self, trainer: "Trainer") -> bool:
        return getattr(trainer.updater.state, self.unit) >= self.limit


class TimeTrigger:
    """Fires on the first step after each `period` seconds of training, counted across restarts."""

    def __init__(self, period: float) -> None:
        if period <= 0:
            raise InputError(f"a trigger needs a positive number of seconds, not {period}.")
        self.period = period

    def __call__(self, trainer: "Trainer") -> bool:
        return trainer.previous_elapsed // self.period != trainer.elapsed // self.period


class BestValueTrigger:
    """Fires when the reported value `key` reaches a new best. NaN is never the best."""

    def __init__(
        self, key: str, mode: Mode | None = None, min_delta: float = 0.0, *, ignore_until: int = -1
    ) -> None:
        mode = mode or direction_of(key) or "min"
        check_mode(mode)
        self.key = key
        self.mode = mode
        self.min_delta = min_delta
        self.best = math.nan
        self.best_iteration = -1
        self.misses = 0  # reports since the best one
        # A saved state is not restored if its last report came at this step or earlier.
        self._ignore_until = ignore_until
        self._judged = -1  # the step of the last report; checkpoints store it under this name

    def __call__(self, trainer: "Trainer") -> bool:
        iteration = trainer.updater.state.iteration
        value = as_number(trainer.observation.get(self.key))
        if value is not None and iteration != self._judged:  # A step's report counts only once.
            self._judged = iteration
            self.misses += 1
            if badness(value, self.mode) < badness(self.best, self.mode) - self.min_delta:
                self.best = value
                self.best_iteration = iteration
                self.misses = 0
        return iteration == self.best_iteration

    def state_dict(self) -> dict[str, Any]:
        names = ("key", "mode", "best", "best_iteration", "misses", "_judged")
        return {name: getattr(self, name) for name in names}

    def set_state_dict(self, state: dict[str, Any]) -> None:
        is_same_metric = (state.get("key"), state.get("mode")) == (self.key, self.mode)
        if is_same_metric and state["_judged"] > self._ignore_until:
            vars(self).update(state)


class EarlyStoppingTrigger(BestValueTrigger):
    """A stop trigger: fires after `patience` reports of `key` without a new best, or at `limit`."""

    def __init__(
        self,
        key: str,
        patience: int = 3,
        mode: Mode | None = None,
        min_delta: float = 0.0,
        limit: TriggerLike = None,
        *,
        ignore_until: int = -1,
    ) -> None:
        super().__init__(key, mode, min_delta, ignore_until=ignore_until)
        self.patience = patience
        self.limit = get_stop_trigger(limit)

    def __call__(self, trainer: "Trainer") -> bool:
        super().__call__(trainer)
        return self.misses >= self.patience or self.limit(trainer)


class AnyTrigger:
    """Fires when one of its triggers does. It always calls all of them, since some have state."""

    def __init__(self, *triggers: Trigger) -> None:
        self.triggers = triggers

    def __call__(self, trainer: "Trainer") -> bool:
        answers = [trigger(trainer) for trigger in self.triggers]
        return any(answers)


def get_trigger(trigger: TriggerLike) -> Trigger:
    """A callable as it is, `(period, unit)` as an `IntervalTrigger`, and None as never."""
    if trigger is None:
        return never
    return trigger if callable(trigger) else IntervalTrigger(*trigger)


def get_stop_trigger(trigger: TriggerLike) -> Trigger:
    """Like `get_trigger`, but `(limit, unit)` becomes a `LimitTrigger`."""
    return LimitTrigger(*trigger) if isinstance(trigger, tuple | list) else get_trigger(trigger)


def follows_progress(trigger: Trigger) -> bool:
    """Whether a trigger depends only on the step and the epoch, so that all ranks agree on it."""
    if isinstance(trigger, AnyTrigger):
        return all(map(follows_progress, trigger.triggers))
    return trigger is never or type(trigger) in (IntervalTrigger, LimitTrigger)


def last_iteration(stop: Trigger, updater: Any) -> int | None:
    """The iteration at which a stop trigger fires at the latest, where that is known."""
    if isinstance(stop, EarlyStoppingTrigger):
        return last_iteration(stop.limit, updater)
    if not isinstance(stop, LimitTrigger) or stop.limit == NOT_YET_KNOWN:
        return None
    if stop.unit == "iteration":
        return stop.limit
    return updater.step_at_end_of(stop.limit) if hasattr(updater, "step_at_end_of") else None
