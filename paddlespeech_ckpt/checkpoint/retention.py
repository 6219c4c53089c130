"""Decides which checkpoints to keep, as a pure function of their records."""

import bisect
import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import InputError
from .direction import Mode
from .folder import Record

ALL = -1


def check_mode(mode: str) -> None:
    if mode not in ("min", "max"):
        raise InputError(f"mode is 'min' (lower is better) or 'max', not {mode!r}.")


def badness(value: float, mode: Mode) -> float:
    """Convert a metric so that lower is always better. NaN and infinity are the worst."""
    if not math.isfinite(value):
        return math.inf
    return value if mode == "min" else -value


def trusted(records: Sequence[Record]) -> list[Record]:
    """Return the records, given oldest first, whose weights are not suspected of divergence."""
    last = records[-1].last_healthy if records and records[-1].is_suspect else math.inf
    return [record for record in records if not record.is_suspect and record.iteration <= last]


@dataclass(frozen=True)
class Retention:
    """Keep the latest N, the best K and the milestones.

    The newest is kept in any case, and so is the last healthy one while the newest is suspect.
    """

    latest: int = 5
    best: int = 0
    metric: str | None = None
    mode: Mode = "min"
    milestone: tuple[int, str] | None = None  # (period, "iteration" or "epoch")
    ranked_after: int = -1  # Scores up to this step come from another dev set, and do not rank.

    def __post_init__(self) -> None:
        check_mode(self.mode)
        if min(self.latest, self.best) < ALL:
            raise InputError("the number of checkpoints to keep is 0 or more, or -1 for all.")
        if self.best and not self.metric:
            raise InputError("keeping the best checkpoints needs a metric to rank them by.")

    def ranked(self, records: Iterable[Record]) -> list[Record]:
        """The records that have the metric, best first. Of equals, the one trained longer wins."""
        scored = (record for record in records if self._badness(record) < math.inf)
        return sorted(scored, key=self.rank_of)

    def rank_of(self, record: Record) -> tuple[float, int]:
        """A sort key that puts the best first. It begins with infinity for one that cannot rank."""
        return self._badness(record), -record.iteration

    def best_of(self, records: Iterable[Record]) -> list[Record]:
        ranked = self.ranked(records)
        return ranked if self.best == ALL else ranked[: self.best]

    def keep(self, records: Sequence[Record]) -> set[int]:
        """The steps to keep."""
        ledger = Ledger(self, sorted(records, key=lambda record: record.iteration))
        return {r.iteration for r in records} - {r.iteration for r in ledger.surplus()}

    def is_best(self, candidate: Record, records: Sequence[Record]) -> bool:
        """Whether `candidate` would enter the best K."""
        return candidate in self.best_of([candidate, *records])

    def _badness(self, record: Record) -> float:
        if record.is_suspect or record.iteration <= self.ranked_after:
            return math.inf
        return badness(record.metrics.get(self.metric or "", math.nan), self.mode)


class Ledger:
    """Applies a retention policy incrementally, so a new record does not rescan older ones."""

    def __init__(self, retention: Retention, oldest_first: Iterable[Record] = ()) -> None:
        self.retention = retention
        self._latest: deque[Record] = deque()
        self._best: list[Record] = []  # best first
        self._milestones: set[int] = set()  # the epochs or steps that have their checkpoint
        self._reference_counts: Counter[int] = Counter()  # how many of those three keep a step
        self._removable: dict[int, Record] = {}
        for record in oldest_first:
            self.add(record)

    def add(self, record: Record) -> None:
        """Take in a record that is newer than all before it."""
        rule = self.retention
        step = record.iteration
        self._latest.append(record)
        self._reference_counts[step] += 1
        if rule.latest != ALL and len(self._latest) > max(rule.latest, 1):
            self._release(self._latest.popleft())
        if rule.rank_of(record)[0] < math.inf:
            bisect.insort(self._best, record, key=rule.rank_of)
            self._reference_counts[step] += 1
            if rule.best != ALL and len(self._best) > rule.best:
                self._release(self._best.pop())
        if rule.milestone:
            period, unit = rule.milestone
            # Many steps share an epoch number; the earliest is the one at which it was reached.
            count = getattr(record, unit)
            if count and count % period == 0 and count not in self._milestones:
                self._milestones.add(count)
                self._reference_counts[step] += 1

    def surplus(self) -> list[Record]:
        """The records to remove, oldest first."""
        is_suspect = self._latest and self._latest[-1].is_suspect
        spared = self._latest[-1].last_healthy if is_suspect else None
        return [self._removable[step] for step in sorted(self._removable) if step != spared]

    def forget(self, step: int) -> bool:
        """Note that a step is gone. False if it was to be kept: this ledger is then out of date."""
        self._removable.pop(step, None)
        return step not in self._reference_counts

    def _release(self, record: Record) -> None:
        self._reference_counts[record.iteration] -= 1
        if not self._reference_counts[record.iteration]:
            del self._reference_counts[record.iteration]
            self._removable[record.iteration] = record
