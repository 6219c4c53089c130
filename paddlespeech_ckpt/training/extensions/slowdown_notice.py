"""Tells the user of an ordinary run what it keeps waiting for."""

import math
from contextlib import ExitStack
from typing import TYPE_CHECKING

from ...devices import spans
from ...distributed import ranks
from ...process.environment import rank
from ...terminal import log
from ..extension import PRIORITY_SNAPSHOT, Extension
from ..speed.advice import Cures, advise
from ..speed.rules import Cause, findings
from ..speed.stopwatch import StepTimes, Stopwatch, Timeline

if TYPE_CHECKING:
    from ..trainer import Trainer

_FIRST_STEPS = 10  # They start workers and fill caches, and are not judged.
_FEWEST_STEPS = 10  # between two exchanges of the ranks' times
_SECONDS_BETWEEN = 15
_KEPT_STEPS = 5000
_LEAST_LOST_SECONDS = 30  # A short run is not worth a change, and a short spell may pass.


class SlowdownNotice(Extension):
    """Warns once each of waits for data, for one rank and for saves, by the profiler's rules.

    It never waits for the device, and the ranks exchange their times only now and then.
    """

    priority = PRIORITY_SNAPSHOT - 50  # A step's time includes its snapshot.
    may_be_slow = False

    def __init__(self, cures: Cures) -> None:
        self._cures = cures
        self._unsaid = {Cause.DATA, Cause.SLOW_RANK, Cause.SAVES}
        self._stopwatch = Stopwatch()
        self._listening = ExitStack()
        self._steps_to_skip = _FIRST_STEPS
        self._new_steps: list[StepTimes] = []
        self._steps_to_collect = _FEWEST_STEPS
        self._timeline: Timeline | None = None

    def initialize(self, trainer: "Trainer") -> None:
        self._listening.enter_context(spans.listening(self._stopwatch))

    def __call__(self, trainer: "Trainer") -> None:
        self.add(self._stopwatch.lap())

    def finalize(self, trainer: "Trainer") -> None:
        self._listening.close()

    def add(self, step: StepTimes) -> None:
        """Take this rank's latest step. Every rank has to call this."""
        if self._steps_to_skip:
            self._steps_to_skip -= 1
            return
        self._new_steps.append(step)
        if len(self._new_steps) < self._steps_to_collect:
            return
        latest = Timeline.of(ranks.gather(self._new_steps))
        self._new_steps = []
        # All ranks have the same figures, so they agree on the step of the next exchange.
        steps = math.ceil(_SECONDS_BETWEEN / latest.total.mean())
        self._steps_to_collect = min(max(steps, _FEWEST_STEPS), _KEPT_STEPS)
        if rank() == 0:
            self._judge(latest)

    def _judge(self, latest: Timeline) -> None:
        earlier = self._timeline
        self._timeline = earlier.followed_by(latest, _KEPT_STEPS) if earlier else latest
        for finding in findings(self._timeline):
            if finding.cause in self._unsaid and finding.seconds >= _LEAST_LOST_SECONDS:
                self._unsaid.remove(finding.cause)
                log.warning("%s", advise(finding, self._cures))
