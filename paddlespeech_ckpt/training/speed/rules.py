"""What counts as slow. Each rule looks at a timeline, and may find one cause."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .stopwatch import (
    BACKWARD,
    DATA,
    EXTENSION,
    FORWARD,
    OPTIMIZER,
    RANKS,
    REST_OF_UPDATE,
    SAVES,
    Timeline,
)


class Cause(enum.Enum):
    DATA = enum.auto()
    SAVES = enum.auto()
    SLOW_RANK = enum.auto()
    UNEVEN_RANKS = enum.auto()  # One has more microbatches.
    PADDING = enum.auto()
    EXTENSION = enum.auto()
    SMALL_STEPS = enum.auto()  # Summing and the optimizer cost the same for any amount of audio.


# The share of the time that a cause has to take.
_LEAST_SHARES = {
    Cause.DATA: 0.15,
    Cause.SAVES: 0.15,
    Cause.SLOW_RANK: 0.15,
    Cause.UNEVEN_RANKS: 0.15,
    Cause.PADDING: 0.2,
    Cause.EXTENSION: 0.25,
    Cause.SMALL_STEPS: 0.5,
}
_LEAST_RANK_RATIO = 1.5  # Batches differ, and so does the other load on the ranks' cores.


@dataclass(frozen=True)
class Finding:
    cause: Cause
    seconds: float  # that it has cost
    share: float  # of all the time
    rank: int | None = None  # that it comes from, if there are several
    ratio: float = 1  # of a slow rank's time to the others'
    extension: str = ""


def findings(timeline: Timeline) -> list[Finding]:
    """The causes that cost enough to be worth a change, the dearest first."""
    found = [f for f in _candidates(timeline) if f.share >= _LEAST_SHARES[f.cause]]
    return sorted(found, key=lambda finding: -finding.share)


def slowest_rank(timeline: Timeline) -> tuple[int, float]:
    """Of two or more ranks, the slowest, and its time over the others' in a typical step.

    The ranks are compared without their backward passes, in which accelerators wait for each other.
    """
    own = timeline[FORWARD] + timeline[REST_OF_UPDATE]
    relative = own / np.maximum(own.mean(axis=1, keepdims=True), 1e-9)
    slowest = int(np.median(relative, axis=0).argmax())
    others = np.median(np.delete(own, slowest, axis=1), axis=1)
    return slowest, float(np.median(own[:, slowest] / np.maximum(others, 1e-9)))


def _candidates(timeline: Timeline) -> Iterator[Finding]:
    ranks = timeline.total.shape[1]
    computing = timeline[FORWARD] + timeline[REST_OF_UPDATE] + timeline[BACKWARD]

    # What holds up one rank holds up all.
    starved = int(timeline[DATA].sum(axis=0).argmax()) if ranks > 1 else None
    yield Finding(Cause.DATA, *_cost(timeline, timeline[DATA].max(axis=1)), rank=starved)
    yield Finding(Cause.SAVES, *_cost(timeline, timeline[SAVES].max(axis=1)))
    for part, seconds in timeline.parts.items():
        if part.startswith(EXTENSION):
            cost = _cost(timeline, seconds.max(axis=1))
            yield Finding(Cause.EXTENSION, *cost, extension=part.removeprefix(EXTENSION))

    if ranks > 1:
        slowest, ratio = slowest_rank(timeline)
        if ratio >= _LEAST_RANK_RATIO:
            batches = np.median(timeline["batches"], axis=0)
            has_more = batches[slowest] > np.median(np.delete(batches, slowest))
            cause = Cause.UNEVEN_RANKS if has_more else Cause.SLOW_RANK
            cost = _cost(timeline, computing[:, slowest] * (1 - 1 / ratio))
            yield Finding(cause, *cost, rank=slowest, ratio=ratio)

    padded = timeline["padding"].sum(axis=1) / np.maximum(timeline["frames"].sum(axis=1), 1)
    yield Finding(Cause.PADDING, *_cost(timeline, padded * computing.max(axis=1)))

    # The rank that comes last waits for no other, so its time is that of the summing itself.
    fixed = (timeline[RANKS] + timeline[OPTIMIZER]).min(axis=1)
    yield Finding(Cause.SMALL_STEPS, *_cost(timeline, fixed))


def _cost(timeline: Timeline, lost: np.ndarray) -> tuple[float, float]:
    """The sum of the seconds `lost` in each step, and its share of the time.

    The worst step counts like the second worst, because one stall says nothing of the rest of a
    run. A loader's start is such a stall, and so is the only save among a few profiled steps.
    """
    second_worst = np.sort(lost)[-2] if len(lost) > 1 else 0
    excess = lost.max() - second_worst
    seconds = lost.sum() - excess
    total = timeline.total.mean(axis=1).sum() - excess
    return float(seconds), min(1.0, float(seconds / total)) if total > 0 else 0.0
