"""Paddle's dynamic loss scaling for fp16, set up for a recipe's step."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

import paddle
from paddle import Tensor

_FIRST_SCALE = 2.0**14
_LOWEST_SCALE = 1.0


class _NoUpdate(paddle.optimizer.Optimizer):
    """Stands for all optimizers of a step, which skip it together. It changes nothing."""

    def step(self) -> None:
        pass


class LossScaler:
    """A `paddle.amp.GradScaler` for some parameters. It needs an accelerator."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._scaler = paddle.amp.GradScaler(init_loss_scaling=_FIRST_SCALE)
        self._all = _NoUpdate(0.0, parameters)
        self.scale = _FIRST_SCALE

    def scaled(self, loss: Tensor) -> Tensor:
        return self._scaler.scale(loss)

    def unscale_and_update(self) -> None:
        """Undo the scaling of the gradients, and choose the next step's scale by them."""
        self._scaler.step(self._all)
        with redirect_stdout(io.StringIO()):  # Paddle prints each overflow, on every rank.
            self._scaler.update()
        self.scale = self.state_dict()["scale"]
        # Paddle's scale has no floor. Bad data would halve it until all gradients are zero.
        if self.scale < _LOWEST_SCALE:
            self.set_state_dict({"scale": _LOWEST_SCALE, "good_steps": 0})

    def state_dict(self) -> dict[str, Any]:
        state = self._scaler.state_dict()
        return {"scale": float(state["scale"][0]), "good_steps": state["incr_count"]}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        self.scale = state["scale"]
        changed = {"scale": [self.scale], "incr_count": state["good_steps"]}
        self._scaler.load_state_dict(self._scaler.state_dict() | changed)
