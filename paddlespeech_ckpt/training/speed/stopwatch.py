"""Divides each step's time among its parts, and lays the ranks' steps side by side."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...devices.spans import Listener

DATA = "waiting for data"
FORWARD = "forward"
BACKWARD = "backward"
RANKS = "summing, and waiting for ranks"
OPTIMIZER = "optimizer and clipping"
SAVES = "saves"
REST_OF_UPDATE = "the rest of the update"
BETWEEN = "between the extensions"
EXTENSION = "extension "  # before its name

# The part that a range's time goes to. Any other range belongs to the one around it.
_PARTS = {
    "read": DATA,
    "update": REST_OF_UPDATE,
    "forward": FORWARD,
    "backward": BACKWARD,
    "ranks": RANKS,
    "reduce": OPTIMIZER,  # Beside its collectives, it takes the gradient's norm.
    "optimizer": OPTIMIZER,
    "snapshot": SAVES,
    "copy": SAVES,
    f"{EXTENSION}snapshot": SAVES,
}


@dataclass(frozen=True)
class StepTimes:
    """One step of one rank, with its extensions."""

    seconds: Mapping[str, float]  # by part. They add up to the whole.
    counts: Mapping[str, float]  # "batches", "frames" and "padding", if the updater tells them


class Stopwatch(Listener):
    """At any moment, time goes to the part of the innermost range."""

    def __init__(self) -> None:
        self._parts = [BETWEEN]
        self._since = time.perf_counter()
        self._seconds: dict[str, float] = defaultdict(float)
        self._counts: dict[str, float] = defaultdict(float)

    def begin(self, name: str) -> None:
        self._charge()
        otherwise = name if name.startswith(EXTENSION) else self._parts[-1]
        self._parts.append(_PARTS.get(name, otherwise))

    def end(self, name: str) -> None:
        self._charge()
        self._parts.pop()

    def count(self, name: str, amount: int) -> None:
        self._counts[name] += amount

    def lap(self) -> StepTimes:
        """All since the last call."""
        self._charge()
        step = StepTimes(dict(self._seconds), dict(self._counts))
        self._seconds.clear()
        self._counts.clear()
        return step

    def _charge(self) -> None:
        now = time.perf_counter()
        self._seconds[self._parts[-1]] += now - self._since
        self._since = now


@dataclass(frozen=True)
class Timeline:
    """Some steps of all ranks. Each array is [steps, ranks]."""

    total: np.ndarray
    parts: Mapping[str, np.ndarray]
    counts: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, by_rank: Sequence[Sequence[StepTimes]]) -> "Timeline":
        """Every rank has to have the same number of steps, and at least one."""
        parts = _arrays([[step.seconds for step in steps] for steps in by_rank])
        counts = _arrays([[step.counts for step in steps] for steps in by_rank])
        return cls(np.sum(list(parts.values()), axis=0), parts, counts)

    def __getitem__(self, name: str) -> np.ndarray:
        """The seconds of a part, or a count. Zeros if no step has it."""
        return self.parts.get(name, self.counts.get(name, np.zeros_like(self.total)))

    def followed_by(self, later: "Timeline", kept: int) -> "Timeline":
        """The last `kept` steps of the two."""

        def join(name: str) -> np.ndarray:
            return np.concatenate([self[name], later[name]])[-kept:]

        return Timeline(
            np.concatenate([self.total, later.total])[-kept:],
            {name: join(name) for name in (*self.parts, *later.parts)},
            {name: join(name) for name in (*self.counts, *later.counts)},
        )


def _arrays(by_rank: list[list[Mapping[str, float]]]) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for steps in by_rank for step in steps for name in step)
    return {
        name: np.array([[step.get(name, 0.0) for step in steps] for steps in by_rank]).T
        for name in names
    }
