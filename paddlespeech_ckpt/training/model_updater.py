"""What the recipes' step and the scripts' updater have in common."""

import time
from collections.abc import Mapping
from typing import Any

import paddle

from ..devices.spans import span
from .guard import StepGuard
from .state import models_and_optimizers, updater_state
from .updater import UpdaterBase


class ModelUpdater(UpdaterBase):
    """Trains `models` with `optimizers` on one batch at each step, and saves and restores them."""

    models: dict[str, paddle.nn.Layer]
    optimizers: dict[str, Any]
    reader_cost = 0.0  # seconds that the latest step waited for its batch
    batch_cost = 0.0  # seconds that the latest step took in total
    _guard: StepGuard | None = None

    @property
    def guard(self) -> StepGuard:
        self._guard = self._guard or StepGuard()
        return self._guard

    def update(self) -> None:
        for model in self.models.values():
            if not model.training:
                model.train()
        start = time.perf_counter()
        self.is_reading = True
        with span("read"):
            batch = self.read_batch()
        self.is_reading = False
        self.reader_cost = time.perf_counter() - start
        with span("update", is_traced=False):  # VisualDL finds no stages inside another range.
            self.update_core(batch)
        self.state.iteration += 1
        self._count_batch(batch)
        self.batch_cost = time.perf_counter() - start

    def read_batch(self) -> Any:
        raise NotImplementedError

    def update_core(self, batch: Any) -> None:
        """Compute the losses of a batch, and step the optimizers."""
        raise NotImplementedError

    def _count_batch(self, batch: Any) -> None:
        """Bring `state.epoch` up to date, once `state.iteration` includes this batch."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        return self.counters() | models_and_optimizers.state_of(self.models, self.optimizers)

    def counters(self) -> dict[str, Any]:
        """The part of `state_dict` that is neither a model nor an optimizer."""
        state = super().state_dict()
        if self.guard.skipped:
            state["guard"] = self.guard.state_dict()
        return state

    @updater_state.built_in
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        models_and_optimizers.restore(self.models, self.optimizers, state_dict)
        super().set_state_dict(state_dict)
        self.guard.set_state_dict(state_dict.get("guard", {}))
