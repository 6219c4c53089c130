"""Dynamic loss scaling for fp16.

Paddle's GradScaler checks for overflow itself, which costs a second GPU synchronisation on every
step. This one is told whether the gradients were finite, which all ranks know already.
"""

from dataclasses import dataclass

_GROWTH_STEPS = 2000


@dataclass
class LossScaler:
    scale: float = 2.0**14
    good_steps: int = 0

    def update(self, is_finite: bool) -> None:
        """Halve the scale after an overflow, and double it after many steps without one."""
        self.good_steps = self.good_steps + 1 if is_finite else 0
        if not is_finite:
            self.scale = max(1.0, self.scale / 2)
        elif self.good_steps == _GROWTH_STEPS:
            self.scale = self.scale * 2
            self.good_steps = 0
