"""Detects a diverging run, and distinguishes it from one whose loss is only noisy."""

from collections import deque
from typing import TYPE_CHECKING, Any

from ...errors import Diverged
from ...terminal import log
from ..extension import PRIORITY_WRITER, Extension
from ..reporter import as_number
from ..triggers import Trigger, never

if TYPE_CHECKING:
    from ..trainer import Trainer

_WINDOW = 200  # normal steps whose losses give the usual level
_FEW_LOSSES = 10  # with fewer, the level is only a guess, and the limit is ten times as wide
_SHARE_OF_PEAK = 0.01  # a loss near zero has large spikes, so the level is never below this
_RECOVERY_STEPS = 5
_PERSISTENT_STEPS = 3  # so many bad steps cannot be explained by a hard batch
_FATAL_STEPS = 50  # after so many bad steps, an exploded loss ends the run


class DivergenceMonitor(Extension):
    """A step is bad if it was skipped, or if its loss is `max_loss_ratio` times the usual level.

    A normal loss shows that the weights before that step were healthy, which is what
    `healthy_until` records. `Snapshot` uses that to protect the last healthy checkpoint.

    Args:
        max_loss_ratio: None looks at skipped steps only. Otherwise every rank has to report the
            same `train/loss`, and a lasting explosion raises `Diverged`.
        last_step: fires on the run's last step, which must not come amid bad steps.
        first_stage_steps: these have another objective, so the usual level begins anew after them.
    """

    priority = PRIORITY_WRITER + 200  # It runs first, so that a save knows if its step is healthy.
    may_be_slow = False

    def __init__(
        self,
        max_loss_ratio: float | None = None,
        last_step: Trigger = never,
        first_stage_steps: int = 0,
    ) -> None:
        self._first_stage_steps = first_stage_steps
        self._max_loss_ratio = max_loss_ratio
        self._last_step = last_step
        self._losses: deque[float] = deque(maxlen=_WINDOW)
        self._peak = 0.0
        self.bad_steps = 0  # since the run was last healthy
        self._normal_steps = 0  # in a row
        self.healthy_until = 0
        self.is_suspect = False
        self.is_step_bad = False  # the latest one

    def __call__(self, trainer: "Trainer") -> None:
        step = trainer.updater.state.iteration
        if step == self._first_stage_steps + 1:
            self._losses.clear()
            self._peak = 0.0
        observation = trainer.observation
        loss = as_number(observation.get("train/loss")) or 0.0
        guard = getattr(trainer.updater, "guard", None)
        was_skipped = bool(getattr(guard, "in_a_row", 0))
        excess = self._excess(loss)
        self.is_step_bad = was_skipped or excess > 1
        if self.is_step_bad:
            self.bad_steps += 1
            self._normal_steps = 0
            # One hard batch can give a high loss, but not a hundred times the usual one.
            self.is_suspect |= was_skipped or self.bad_steps > 1 or excess > 10
            if self.bad_steps == _PERSISTENT_STEPS:
                log.warning("training may be diverging: the loss of step %d is %.4g.", step, loss)
            elif self.bad_steps < _PERSISTENT_STEPS and not was_skipped:
                usual = self._usual_loss()
                log.warning("step %d has a loss of %.4g, and %.4g is usual.", step, loss, usual)
        else:
            self._record_normal_step(step, loss)
        has_lasted = self.bad_steps >= _PERSISTENT_STEPS and not self._normal_steps
        if has_lasted and (self._last_step(trainer) or self._has_exploded(excess)):
            raise Diverged(
                f"training has diverged: {self.bad_steps} steps since step {self.healthy_until} "
                f"had a loss that was not finite or far above the usual {self._usual_loss():.4g}.",
                "If such a loss is intended, set train.max_loss_ratio to null.",
            )

    def _has_exploded(self, excess: float) -> bool:
        return excess > 1 and self.bad_steps >= _FATAL_STEPS

    def _usual_loss(self) -> float:
        """The 90th percentile of the losses of recent normal steps."""
        recent = sorted(self._losses) or [0.0]
        return max(recent[int(0.9 * len(recent))], _SHARE_OF_PEAK * self._peak)

    def _excess(self, loss: float) -> float:
        """The loss as a multiple of the highest that counts as normal."""
        if not self._max_loss_ratio or not (level := self._usual_loss()):
            return 0.0
        width = 10 if len(self._losses) < _FEW_LOSSES else 1
        return loss / (level * self._max_loss_ratio * width)

    def _record_normal_step(self, step: int, loss: float) -> None:
        self._normal_steps += 1
        if self._normal_steps < min(self.bad_steps, _RECOVERY_STEPS):
            return
        self.bad_steps = 0
        self.is_suspect = False
        self.healthy_until = step - 1
        if self._max_loss_ratio:
            self._losses.append(abs(loss))
            self._peak = max(self._peak, abs(loss))

    def state_dict(self) -> dict[str, Any]:
        return {
            "losses": list(self._losses),
            "peak": self._peak,
            "bad_steps": self.bad_steps,
            "normal_steps": self._normal_steps,
            "healthy_until": self.healthy_until,
        }

    def set_state_dict(self, state: dict[str, Any]) -> None:
        self._losses.extend(state["losses"])
        self._peak = state["peak"]
        self.healthy_until = state["healthy_until"]
        self.bad_steps = state["bad_steps"]
        self._normal_steps = state["normal_steps"]
