"""Loss scaling for fp16. `paddle.amp.GradScaler` scales and unscales; the scale is chosen here.

Paddle's own choice breaks guarantees, as our tests show. It drops each step that overflows,
and bad data halves its scale without end. In 3.3.1 its first overflow also fails with NumPy 2.4.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import paddle
from paddle import Tensor

from .totals import Totals

_GROWTH_STEPS = 2000
_LOWEST_ATTEMPT = 2.0**-16


class _NoUpdate(paddle.optimizer.Optimizer):
    """Lets `GradScaler.step` unscale the gradients of all models, before any is clipped."""

    def step(self) -> None:
        pass


class LossScaler:
    """Scales the gradients of `parameters`, which lie on an accelerator."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._scaler = paddle.amp.GradScaler(
            init_loss_scaling=2.0**14, use_dynamic_loss_scaling=False
        )
        self._all = _NoUpdate(0.0, parameters)
        self._good_steps = 0

    @property
    def scale(self) -> float:
        return self._scaler.get_init_loss_scaling()

    def scaled(self, loss: Tensor) -> Tensor:
        return self._scaler.scale(loss)

    def unscale(self) -> None:
        self._scaler.step(self._all)

    def without_overflow(self, compute: Callable[[], Totals]) -> Totals:
        """Compute a step's gradients, and again with lower scales for as long as they overflow.

        The next step's scale is only halved, because a fresh model's first gradients can be a
        million times larger than later ones. A step that no scale mends changes nothing.
        """
        scale = self.scale
        totals = compute()
        if totals.is_finite:
            self._good_steps += 1
            if self._good_steps == _GROWTH_STEPS:
                self._begin_with(2 * scale)
        elif totals.has_finite_losses:
            while not totals.is_finite and self.scale > _LOWEST_ATTEMPT:
                self._scaler.set_init_loss_scaling(self.scale / 8)
                totals = compute()
            self._begin_with(max(1.0, scale / 2) if totals.is_finite else scale)
        return totals

    def _begin_with(self, scale: float) -> None:
        self.set_state_dict({"scale": scale, "good_steps": 0})

    def state_dict(self) -> dict[str, Any]:
        return {"scale": self.scale, "good_steps": self._good_steps}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        self._scaler.set_init_loss_scaling(state["scale"])
        self._good_steps = state["good_steps"]
