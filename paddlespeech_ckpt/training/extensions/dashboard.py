"""What the writers for VisualDL and TensorBoard share."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...process.environment import rank
from ..media import Picture, Sound
from ..reporter import as_number
from .averages import Averages
from .history import History

if TYPE_CHECKING:
    from ..trainer import Trainer

FINAL = "final/"  # begins the names of the scores that are measured after the last step

Value = float | str | Picture | Sound
Setting = int | float | str


class Dashboard(History):
    """Writes each step's numbers, texts and media on rank zero.

    Args:
        logdir: the folder to write into.
        averages: write its rows instead of every step.
        hyperparameters: the run's settings, for the table that compares runs.
        metrics: the reported names whose latest values that table shows.
        at_step_zero: values with which the curves begin.
        has_final_scores: the names under `final/` are written again at each end of the run, so
            VisualDL drops the old ones on a resume.
    """

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        *,
        averages: Averages | None = None,
        hyperparameters: Mapping[str, Any] | None = None,
        metrics: Sequence[str] = (),
        at_step_zero: Mapping[str, Any] | None = None,
        has_final_scores: bool = False,
    ) -> None:
        self.logdir = Path(logdir)
        self._averages = averages
        self._hyperparameters = hyperparameters
        self._metrics = list(dict.fromkeys(metrics))
        self._at_step_zero = at_step_zero or {}
        self._has_final_scores = has_final_scores
        self._sounds: dict[str, Sound] = {}  # the latest of each name

    def begin(self, trainer: "Trainer") -> None:
        """Set `path`, and withdraw the steps that are about to be trained again."""
        raise NotImplementedError

    def encode(self, name: str, value: Value, step: int) -> bytes:
        """A value as an entry of the file."""
        raise NotImplementedError

    def encode_settings(self, settings: dict[str, Setting], metrics: list[str]) -> bytes:
        """The run's row in the table of hyperparameters, as entries of the file."""
        raise NotImplementedError

    def initialize(self, trainer: "Trainer") -> None:
        if rank() != 0:
            return
        self.begin(trainer)
        if trainer.is_before_training:
            self.write(self._at_step_zero, 0)
        if self._hyperparameters:
            settings = {
                name: value if _is_storable_number(value) else str(value)
                for name, value in self._hyperparameters.items()
                if value is not None
            }
            self.append(self.encode_settings(settings, self._metrics))

    def __call__(self, trainer: "Trainer") -> None:
        if row := self._averages.row if self._averages else trainer.observation:
            self.write(row, trainer.updater.state.iteration)

    def write(self, row: Mapping[str, Any], step: int) -> None:
        """Add the values of `row` that can be shown, under their names, at `step`."""
        if rank() == 0:
            shown = ((str(name), self._to_show(str(name), value)) for name, value in row.items())
            self.append(b"".join(self.encode(name, v, step) for name, v in shown if v is not None))

    def _to_show(self, name: str, value: Any) -> Value | None:
        if isinstance(value, Sound):  # A recording is the same at each validation, and is large.
            is_new = value != self._sounds.get(name)
            self._sounds[name] = value
            return value if is_new else None
        if isinstance(value, str | Picture):
            return value
        number = as_number(value)
        return number if number is not None and math.isfinite(number) else None  # NaN breaks charts


def is_resumable(trainer: "Trainer") -> bool:
    """Whether a run can resume. Any other is a new run, and must not erase its folder's curves."""
    return any(hasattr(entry.extension, "restore") for entry in trainer.extensions.values())


def _is_storable_number(value: Any) -> bool:
    """Whether a setting can be stored as a number. The formats' integers have 64 bits."""
    return type(value) is float or (type(value) is int and -(2**63) <= value < 2**63)
