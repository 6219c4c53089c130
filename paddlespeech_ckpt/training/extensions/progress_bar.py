"""A progress bar that replaces the step lines on a terminal."""

import logging
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    Task,
    TextColumn,
    TimeRemainingColumn,
)
from rich.text import Text

from ...terminal import screen
from ..extension import Extension
from ..triggers import last_iteration
from .averages import Averages

if TYPE_CHECKING:
    from ..trainer import Trainer


def _is_not_step_line(record: logging.LogRecord) -> bool:
    return not getattr(record, "is_step_line", False)


class _TimeLeft(TimeRemainingColumn):
    def render(self, task: Task) -> Text:
        time = super().render(task)
        return time + " left" if time else time  # It is empty while the last step is unknown.


class ProgressBar(Extension):
    may_be_slow = False

    def __init__(self, averages: Averages) -> None:
        self._averages = averages
        self._bar = Progress(
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
            _TimeLeft(),
            console=Console(stderr=True),
            redirect_stdout=False,
            refresh_per_second=2,
        )

    def initialize(self, trainer: "Trainer") -> None:
        updater = trainer.updater
        total = last_iteration(trainer.stop_trigger, updater)
        self._task = self._bar.add_task("", total=total, completed=updater.state.iteration)
        screen.addFilter(_is_not_step_line)
        self._bar.start()

    def __call__(self, trainer: "Trainer") -> None:
        self._bar.update(self._task, completed=trainer.updater.state.iteration)
        if row := self._averages.row:
            total = last_iteration(trainer.stop_trigger, trainer.updater)  # It may be known by now.
            speed = row["speed/audio_seconds_per_second"]
            text = f"loss {row['train/loss']:.3f}  {speed:.0f} audio s/s"
            self._bar.update(self._task, description=text, total=total)

    def finalize(self, trainer: "Trainer") -> None:
        self._bar.stop()
        screen.removeFilter(_is_not_step_line)
