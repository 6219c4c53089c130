"""Learning-rate schedules: they are functions of the step, so they have no state to save."""

import math

from pydantic import Field, NonNegativeInt, PositiveInt

from ...config.section import Count, Interval, Section


class Schedule(Section):
    """The constant schedule, and the linear warm-up that all schedules begin with."""

    name: str
    warmup: Count = Interval(0, "step")
    """How long the rate climbs to `optimizer.lr`."""
    total: Count | None = None
    """The schedule's horizon. Default: `train.stop` at the run's first start."""

    def factor(self, step: float, steps_per_epoch: int) -> float:
        """What `optimizer.lr` is multiplied by on step 1, 2, ..."""
        warmup = self.warmup.steps(steps_per_epoch)
        return step / warmup if step <= warmup else self._decay(step, warmup, steps_per_epoch)

    def _decay(self, step: float, warmup: int, steps_per_epoch: int) -> float:
        return 1.0


class WarmupCosine(Schedule):
    floor: float = Field(0.01, ge=0, le=1)
    """The share of `optimizer.lr` that is reached at `total`, and kept from then on."""
    decay_from: NonNegativeInt = 0
    """The rate stays at its peak until this step. Measuring a time in `train.stop` raises it."""

    def _decay(self, step: float, warmup: int, steps_per_epoch: int) -> float:
        first = max(warmup, self.decay_from)
        if step <= first or not self.total:  # There is no total while a time budget is measured.
            return 1.0
        done = min(1, (step - first) / max(1, self.total.steps(steps_per_epoch) - first))
        return self.floor + (1 - self.floor) * (1 + math.cos(math.pi * done)) / 2


class Noam(Schedule):
    """Falls with the step's inverse square root."""

    def _decay(self, step: float, warmup: int, steps_per_epoch: int) -> float:
        return math.sqrt(max(1, warmup) / step)


class StepDecay(Schedule):
    every: Count = Interval(10, "epoch")
    """How often the rate is cut."""
    gamma: float = Field(0.5, gt=0, le=1)
    """What each cut multiplies it by."""

    def _decay(self, step: float, warmup: int, steps_per_epoch: int) -> float:
        return self.gamma ** ((step - 1) // max(1, self.every.steps(steps_per_epoch)))


class Plateau(Schedule):
    """Constant, except for the cuts that the `CutOnPlateau` extension makes."""

    patience: PositiveInt = 3
    """Validations without a new best `checkpoint.metric` after which the rate is cut."""
    gamma: float = Field(0.5, gt=0, le=1)
    """What each cut multiplies it by."""


SCHEDULES: dict[str, type[Schedule]] = {
    "constant": Schedule,
    "warmup_cosine": WarmupCosine,
    "noam": Noam,
    "step": StepDecay,
    "plateau": Plateau,
}
