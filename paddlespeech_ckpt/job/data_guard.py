"""Keeps the ranks together when training data is late, cannot be read, or is damaged."""

import dataclasses
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

from ..data.batching.epochs import Epochs
from ..data.batching.examples import Examples
from ..data.batching.loader import Step, StepLoader, prefetch
from ..distributed import ranks
from ..errors import ReadError, Stopped
from ..process.environment import rank, world_size
from ..terminal import log
from ..training.extension import PRIORITY_WRITER, Extension
from ..training.extensions.graceful_stop import GracefulStop
from ..training.reporter import report
from ..training.trainer import Trainer

_POLL_SECONDS = 1
_LONGEST_SPAN = 100_000  # utterances, so that a long sound past does not excuse a ruined store
_NAMED_IN_LOG = 100


@dataclasses.dataclass
class _Counts:
    skipped: int = 0  # over the whole run
    span_read: int = 0
    span_skipped: int = 0


class DataGuard(Extension):
    """Lets a step begin only when every rank has its data, and counts the skipped utterances.

    The ranks meet every second while they wait. So a slow store cannot make a collective time out,
    and a signal still ends in a checkpoint.
    """

    priority = PRIORITY_WRITER
    name = "data"
    may_be_slow = False

    def __init__(self, train: Examples) -> None:
        self._train = train
        self._span = min(len(train.utterances), _LONGEST_SPAN)
        self._counts = _Counts()
        self._stop: GracefulStop | None = None  # the Trainer's

    def loader(self, epochs: Epochs) -> StepLoader:
        """This rank's loader. All ranks call this, since a guard needs all of them."""
        if not ranks.anywhere(self._train.may_be_late):
            return StepLoader(epochs, self._train, rank(), world_size())
        return _GuardedLoader(epochs, self._train, rank(), world_size(), self)

    def initialize(self, trainer: Trainer) -> None:
        extensions = (entry.extension for entry in trainer.extensions.values())
        self._stop = next(e for e in extensions if isinstance(e, GracefulStop))

    def __call__(self, trainer: Trainer) -> None:
        if self._counts.skipped:
            report("train/skipped_utterances", self._counts.skipped)

    def state_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self._counts)

    def set_state_dict(self, state: dict[str, Any]) -> None:
        self._counts = _Counts(**state)

    def next_step(self, steps: Iterator[Step | None]) -> Step:
        """Wait for the next of `steps` on all ranks. Raises `Stopped` on all, or on none."""
        step = failure = None
        while True:
            try:
                step = next(steps) if step is None else step
            except ReadError as error:
                failure = str(error)
            is_late, has_failed, has_skipped = ranks.highest(
                [step is None, failure is not None, step is not None and bool(step.skipped)]
            )
            if has_failed:
                raise Stopped(next(filter(None, ranks.gather(failure))))
            if step is not None and not is_late:
                skipped = ranks.gather(step.skipped) if has_skipped else []
                self._count(step, [line for lines in skipped for line in lines])
                return step
            if self._stop and (request := self._stop.agreed_request()):
                raise request

    def _count(self, step: Step, skipped: list[str]) -> None:
        counts = self._counts
        limit = self._train.task.recipe.data.max_dropped
        for number, line in enumerate(skipped, counts.skipped):
            # Later ones go only to the log file.
            (log.warning if number < _NAMED_IN_LOG else log.debug)("skipped %s", line)
        if skipped and (recent := counts.span_skipped + len(skipped)) > limit * self._span:
            raise Stopped(
                f"{recent} of the last {counts.span_read + len(step)} training utterances cannot "
                f"be used. Restore the shards, or raise data.max_dropped from {limit:g}",
                code=1,
            )
        counts.skipped += len(skipped)
        counts.span_skipped += len(skipped)
        counts.span_read += len(step)
        if counts.span_read >= self._span:
            counts.span_read = counts.span_skipped = 0


@dataclasses.dataclass
class _GuardedLoader(StepLoader):
    guard: DataGuard

    def steps(self, completed: int) -> Generator[Step, None, None]:
        with closing(prefetch(self._load_steps(completed), poll_seconds=_POLL_SECONDS)) as steps:
            while True:
                yield self.guard.next_step(steps)
