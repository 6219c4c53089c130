"""`metrics.jsonl`: one line for each logged step."""

import io
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import jsonlines

from ..reporter import numbers_in
from .averages import Averages
from .history import History

if TYPE_CHECKING:
    from ..trainer import Trainer


class MetricsFile(History):
    def __init__(self, path: Path, averages: Averages) -> None:
        self.path = path
        self._averages = averages

    def initialize(self, trainer: "Trainer") -> None:
        self.rewind(trainer)

    def __call__(self, trainer: "Trainer") -> None:
        if self._averages.row is None:
            return
        state = trainer.updater.state
        numbers = numbers_in(self._averages.row)
        finite = {name: value for name, value in numbers.items() if math.isfinite(value)}
        line = io.BytesIO()
        jsonlines.Writer(line).write({"step": state.iteration, "epoch": state.epoch} | finite)
        self.append(line.getvalue())

    def entries(self, file: BinaryIO) -> Iterator[tuple[int, bytes]]:
        for line in file:
            # A line may be cut off by a kill, or damaged.
            with suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
                yield int(json.loads(line)["step"]), line.rstrip() + b"\n"
