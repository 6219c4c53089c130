"""Cuts the learning rate when a metric stops improving."""

from typing import TYPE_CHECKING, Any

from ...terminal import log
from ..extension import Extension
from ..triggers import BestValueTrigger

if TYPE_CHECKING:
    from ..trainer import Trainer


class CutOnPlateau(Extension):
    """`scale` is multiplied by `gamma` after each `patience` reports without a new best."""

    may_be_slow = False

    def __init__(self, best: BestValueTrigger, patience: int, gamma: float) -> None:
        self.scale = 1.0
        self.best = best
        self._patience = patience
        self._gamma = gamma

    def __call__(self, trainer: "Trainer") -> None:
        self.best(trainer)
        if self.best.misses >= self._patience:
            self.best.misses = 0
            self.scale *= self._gamma
            log.info("%s has stalled: the rate is now %g of its peak.", self.best.key, self.scale)

    def state_dict(self) -> dict[str, Any]:
        return {"scale": self.scale, "best": self.best.state_dict()}

    def set_state_dict(self, state: dict[str, Any]) -> None:
        self.scale = state["scale"]
        self.best.set_state_dict(state["best"])
