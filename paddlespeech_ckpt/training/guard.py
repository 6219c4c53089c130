"""Skips steps whose loss or gradient is not finite, and ends the run after too many in a row."""

import paddle

from ..errors import Diverged
from ..terminal import log
from .reporter import report
from .step.batch_norm import batch_norms


class StepGuard:
    """Counts the skipped steps, and raises `Diverged` after `limit` of them in a row."""

    def __init__(self, limit: int = 20) -> None:
        self.limit = limit
        self.skipped = 0
        self.in_a_row = 0
        self._statistics: list[paddle.Tensor] | None = None
        self._backups: list[paddle.Tensor] = []

    def remember_statistics(self, *models: paddle.nn.Layer) -> None:
        """Back up BatchNorm's statistics. Call it before the forward pass, which changes them."""
        if self._statistics is None:
            norms = batch_norms(models)
            self._statistics = [t for norm in norms for t in (norm._mean, norm._variance)]
        self._backups = [tensor.clone() for tensor in self._statistics]

    def _restore_statistics(self) -> None:
        for tensor, backup in zip(self._statistics or [], self._backups, strict=True):
            tensor.set_value(backup)

    def admits(self, is_finite: bool, step: int) -> bool:
        """Whether the optimizer may take `step`. Every rank has to pass the same values."""
        if is_finite:
            self.in_a_row = 0
            return True
        self.skipped += 1
        self.in_a_row += 1
        report("train/skipped", self.skipped)
        self._restore_statistics()
        if self.in_a_row >= self.limit:
            raise Diverged(
                f"the loss or its gradient was NaN or infinite on {self.in_a_row} steps in a row, "
                "none of which was applied."
            )
        log.warning(
            "skipped step %d, whose loss or gradient is not finite (%d so far).", step, self.skipped
        )
        return False

    def state_dict(self) -> dict[str, int]:
        return {"skipped": self.skipped, "in_a_row": self.in_a_row}

    def set_state_dict(self, state: dict[str, int]) -> None:
        self.skipped = state.get("skipped", 0)
        self.in_a_row = state.get("in_a_row", 0)
