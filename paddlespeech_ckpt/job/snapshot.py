"""A recipe's snapshot. Its copy runs beside the next forward and backward pass."""

from collections.abc import Sequence
from types import TracebackType
from typing import Any

import numpy as np
from paddle.base.framework import EagerParamBase

from ..checkpoint.folder import TRAINER
from ..devices.spans import span
from ..distributed import ranks
from ..distributed.ownership import GatheredShards
from ..training.extensions.ema import EMA
from ..training.extensions.snapshot import Snapshot
from ..training.state.layout import Layout
from ..training.state.open_run import OpenRun
from ..training.state.updater_state import as_arrays
from ..training.step.updater import RecipeUpdater
from ..training.trainer import Trainer
from .run_state import RunState

_AVERAGE = f"{TRAINER}/extensions/{EMA.name}/"


class RecipeSnapshot(Snapshot):
    """Saves into a run that is open already.

    Args:
        run: With the checkpoint to go on from. The job closes it.
        state: Every checkpoint stores it.
        files: The assets and the identity of the data.
        updater: It has to call `wait_for_copy` before its optimizers step.
        own_extensions: The task's. One that runs after the snapshot could change any tensor.
    """

    def __init__(
        self,
        run: OpenRun,
        state: RunState,
        files: dict[str, bytes],
        updater: RecipeUpdater,
        own_extensions: Sequence[Any],
    ) -> None:
        settings = state.recipe.checkpoint
        retention = state.retention()
        super().__init__(
            snapshot_on_error=settings.on_error,
            keep_every=retention.milestone,
            pdz=settings.pdz,
            max_unsaved=settings.max_unsaved.seconds if settings.max_unsaved else None,
        )
        self.retention = retention
        self._opened = run
        self._state = state
        self._asset_files = files
        self._overlaps = all(getattr(own, "priority", 0) >= self.priority for own in own_extensions)
        # A user's task may change weights inside its loss, or make new tensors in `state_dict`.
        self._is_built_in = not state.recipe.has_own_task
        self._layout = Layout(updater) if self._overlaps and self._is_built_in else None
        self._optimizers = tuple(f"{name}_optimizer/" for name in updater.optimizers)
        models = updater.models.values()
        self._buffers = {id(buffer) for model in models for buffer in model.buffers()}
        self._speed_at_start = state.history.measured_speed
        self._shards = GatheredShards() if updater.is_sharded else None

    def on_error(self, trainer: Trainer, exc: BaseException, tb: TracebackType | None) -> None:
        if self._saved_step is not None and ranks.is_on_all_ranks(exc):
            self._gather_shards(trainer)
        super().on_error(trainer, exc, tb)

    def is_needed(self, trainer: Trainer) -> bool:
        """The step that turns a time budget into steps is saved: a resume must not time again."""
        speed = self._state.history.measured_speed
        is_measured_now = (
            speed is not None
            and speed is not self._speed_at_start
            and speed.step == trainer.updater.state.iteration
        )
        return super().is_needed(trainer) or is_measured_now

    def _open(self, trainer: Trainer) -> None:
        self.run = self._opened

    def _close(self) -> None:
        """The job goes on to write the bundle, so the run stays locked."""

    def _save_together(self, trainer: Trainer, with_waiting: bool) -> None:
        self._gather_shards(trainer)
        super()._save_together(trainer, with_waiting)

    def _gather_shards(self, trainer: Trainer) -> None:
        if self._shards:
            with span("snapshot"):
                ranks.each(self.wait)  # The previous save is still reading the arrays.
                _, live = self._split_state(trainer, [], with_waiting=False)
                self._shards.gather(live)

    def _is_state_at_hand(self, error: BaseException) -> bool:
        return not self._shards or ranks.is_on_all_ranks(error)

    def _copy(self, live: dict[str, Any]) -> dict[str, np.ndarray]:
        gathered = self._shards.arrays if self._shards else {}
        own = {path: value for path, value in live.items() if path not in gathered}
        return super()._copy(own) | gathered

    def _files(self) -> dict[str, bytes]:
        return self._asset_files | self._state.files()

    def _is_copied_later(self, path: str, tensor: Any) -> bool:
        """Only the optimizer changes the trained weights, their average and its own state.

        Everything else is copied at once, because a forward pass may change it, as it does
        BatchNorm's statistics.
        """
        if not self._overlaps:
            return False
        if isinstance(tensor, EagerParamBase):
            return self._is_built_in and not tensor.stop_gradient
        # The moving average holds a model's buffers themselves, not averages of them.
        return path.startswith((*self._optimizers, _AVERAGE)) and id(tensor) not in self._buffers

    def _trainer_state(self, stored: Any) -> Any:
        """The moving average takes its arrays one by one. Tensors would be a second whole copy."""
        extensions = stored["extensions"] if stored else {}
        if EMA.name in extensions and self._state.recipe.train.ema:
            extensions[EMA.name] = as_arrays(extensions[EMA.name])
        return super()._trainer_state(stored)

    def _split(self, updater: Any, rest: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return self._layout.split(rest) if self._layout else super()._split(updater, rest)
