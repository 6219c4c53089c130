"""What a step reads from the device."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Totals:
    """The numbers of a whole step, which are the same on every rank."""

    norms: dict[str, float]  # of each model's gradient
    losses: list[float]

    @property
    def has_finite_losses(self) -> bool:
        return all(map(math.isfinite, self.losses))

    @property
    def is_finite(self) -> bool:
        return self.has_finite_losses and all(map(math.isfinite, self.norms.values()))
