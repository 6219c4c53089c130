"""Names the utterances of a bad step, and remembers those of the batches with the highest losses.

A task gives only a batch's mean loss, so nothing here tells the utterances of a batch apart.
`job/highest_losses.py` does that at the end, for the few that are remembered.
"""

import heapq
import math
from collections import deque
from collections.abc import Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data.utterance import Utterance
from ...errors import Diverged, abridge
from ...terminal import log, one_line
from ..extension import Extension
from ..step.totals import BatchLoss
from ..step.updater import RecipeUpdater
from .divergence import DivergenceMonitor

if TYPE_CHECKING:
    from ..trainer import Trainer

_MOST_SUSPECTS = 1000
_RECENT_BATCHES = 100
_NEIGHBOURS = 15  # in length, whose median is the usual loss
_NAMED_ON_SCREEN = 12  # utterances
_STEPS_ON_SCREEN = 3  # of bad steps in a row. Later ones are hardly the fault of their data.


def times_usual(loss: float, seconds: float, others: np.ndarray) -> float:
    """A loss as a multiple of the usual one for its length. It is infinite for NaN.

    Some losses are sums over an utterance and others are means, so no division by the length would
    suit all tasks. `others` has rows of (seconds, finite loss), and those nearest in length count.
    """
    if not math.isfinite(loss):
        return math.inf
    if not len(others):
        return 1.0
    nearest = np.abs(others[:, 0] - seconds).argsort(kind="stable")[:_NEIGHBOURS]
    usual = float(np.median(others[nearest, 1]))
    return 1 + (loss - usual) / abs(usual) if usual else 1.0  # A loss may be negative.


class Culprits(Extension):
    """Its state is the same on every rank, since each knows the plan and every batch's loss.

    Args:
        updater: its latest step is examined.
        monitor: says whether that step was bad.
        utterances: the training set, by the numbers that the plan uses.

    Attributes:
        seconds: of audio, in all steps that it has seen.
    """

    name = "culprits"
    priority = DivergenceMonitor.priority - 1
    may_be_slow = False

    def __init__(
        self, updater: RecipeUpdater, monitor: DivergenceMonitor, utterances: Sequence[Utterance]
    ) -> None:
        self._updater = updater
        self._monitor = monitor
        self._utterances = utterances
        self._recent: deque[Sequence[float]] = deque(maxlen=_RECENT_BATCHES)  # (seconds, loss)
        self._suspects: dict[int, float] = {}  # the `times_usual` of each one's worst batch
        self.seconds = 0.0

    def __call__(self, trainer: "Trainer") -> None:
        batches = self._updater.batch_losses
        ratios = self._ratios(batches)
        if self._monitor.is_step_bad and batches:
            self._name(self._updater.state.iteration, batches, ratios)
        for batch, ratio in zip(batches, ratios, strict=True):
            self._remember(batch, ratio)
        if len(self._suspects) > 2 * _MOST_SUSPECTS:
            self._suspects = {number: self._suspects[number] for number in self.suspects()}

    def on_error(self, trainer: "Trainer", exc: BaseException, tb: TracebackType | None) -> None:
        """A skipped step that ends the run reaches no extension."""
        guard = self._updater.guard
        if isinstance(exc, Diverged) and guard.in_a_row >= guard.limit:
            batches = self._updater.batch_losses
            self._name(self._updater.state.iteration + 1, batches, self._ratios(batches))

    def suspects(self) -> list[int]:
        """The numbers of the utterances, from those of the worst batch on."""
        ratios = self._suspects
        return heapq.nsmallest(_MOST_SUSPECTS, ratios, key=lambda number: (-ratios[number], number))

    def _ratios(self, batches: Sequence[BatchLoss]) -> list[float]:
        recent = np.array(self._recent)
        return [times_usual(batch.loss, batch.mean_seconds, recent) for batch in batches]

    def _remember(self, batch: BatchLoss, ratio: float) -> None:
        self.seconds += batch.mean_seconds * len(batch.numbers)
        if math.isfinite(batch.loss):
            self._recent.append((batch.mean_seconds, batch.loss))
        for number in batch.numbers:
            self._suspects[number] = max(ratio, self._suspects.get(number, ratio))

    def _name(self, step: int, batches: Sequence[BatchLoss], ratios: Sequence[float]) -> None:
        """Name the batches that stand out. A gradient that is not finite may come from any."""
        was_skipped = self._updater.guard.in_a_row > 0
        worst = max(ratios)
        is_gradient_at_fault = was_skipped and math.isfinite(worst)
        numbers = [
            number
            for batch, ratio in zip(batches, ratios, strict=True)
            if is_gradient_at_fault or ratio >= min(worst, worst / 2)
            for number in batch.numbers
        ]
        utterances = [self._utterances[number] for number in numbers]
        names = [one_line(f"'{utterance.id}' ({utterance.place})") for utterance in utterances]
        message = "the suspects in step %d are %s."
        is_shown = self._monitor.bad_steps <= _STEPS_ON_SCREEN
        if is_shown:
            log.warning(message, step, abridge(names, _NAMED_ON_SCREEN))
        if not is_shown or len(names) > _NAMED_ON_SCREEN:
            log.debug(message, step, ", ".join(names))  # It goes only to the log file.

    def state_dict(self) -> dict[str, Any]:
        numbers = self.suspects()
        return {
            "recent": [list(pair) for pair in self._recent],
            "numbers": numbers,
            "ratios": [self._suspects[number] for number in numbers],
            "seconds": self.seconds,
        }

    def set_state_dict(self, state: dict[str, Any]) -> None:
        self._recent.extend(state["recent"])
        stored = zip(state["numbers"], state["ratios"], strict=True)
        # The data may have shrunk since.
        self._suspects = {n: ratio for n, ratio in stored if n < len(self._utterances)}
        self.seconds = state["seconds"]
