"""What a step reads from the device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class BatchLoss:
    """One microbatch of a step, on whichever rank."""

    numbers: list[int]  # of its utterances in the training set
    mean_seconds: float
    loss: float


@dataclass(frozen=True)
class Totals:
    """The numbers of a whole step, which are the same on every rank."""

    norms: dict[str, float]  # of each model's gradient
    losses: list[float]
    by_microbatch: Sequence[float] = ()  # what each has added to "loss"

    @property
    def has_finite_losses(self) -> bool:
        return all(map(math.isfinite, self.losses))

    @property
    def is_finite(self) -> bool:
        return self.has_finite_losses and all(map(math.isfinite, self.norms.values()))
