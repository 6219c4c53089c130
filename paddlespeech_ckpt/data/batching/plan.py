"""Groups utterances into batches, as a pure function of the seed, epoch and durations.

The plan does not depend on the ranks, and every epoch has the same number of batches. So the step
number alone determines which data a step trains on.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

_SPREAD = 1.12  # The largest ratio between the longest and the shortest length in a bucket.
# At about this length, a Conformer's attention costs as much as all its other layers together.
_ATTENTION_SECONDS = 60

PlannedStep = list[np.ndarray]  # its batches


@dataclass(frozen=True)
class Batching:
    """The settings that decide how utterances are grouped into steps."""

    batch_seconds: float
    microbatches: int
    speeds: tuple[float, ...] = (1.0,)


def cost_of(size: int, longest: float) -> float:
    """Return a measure of the work on a batch of `size` utterances, padded to `longest` seconds."""
    return size * longest * (1 + longest / _ATTENTION_SECONDS)


class BatchPlan:
    """The batches of every epoch. A batch is an array of (utterance index, speed index) rows.

    Utterances of nearly equal length form a group, and each epoch assigns the perturbation speeds
    at random within a group. The lengths to batch are therefore the same in every epoch. They are
    divided once into buckets, each with a fixed number of batches. An epoch shuffles the utterances
    within each bucket, and then shuffles the batches.
    """

    def __init__(
        self,
        durations: Sequence[float] | np.ndarray,
        batch_seconds: float,
        seed: int,
        speeds: Sequence[float] = (1.0,),
    ) -> None:
        self._seed = seed
        seconds = np.asarray(durations, np.float64)
        self._by_length = np.argsort(seconds, kind="stable")
        # Slot n takes one utterance of group n // len(speeds), at speed n % len(speeds).
        self._groups, self._speeds = np.divmod(np.arange(len(seconds)), len(speeds))
        longest = np.minimum((self._groups + 1) * len(speeds), len(seconds)) - 1
        self._longest = self._by_length[longest]
        self._lengths = seconds[self._longest] / np.asarray(speeds)[self._speeds]
        self._buckets = list(_buckets(self._lengths, batch_seconds))

    def __len__(self) -> int:
        return sum(count for _, count in self._buckets)

    def epoch(self, number: int) -> list[np.ndarray]:
        """Return the batches of the epoch with this number, in training order."""
        rng = np.random.default_rng([self._seed, number])
        shuffled = np.lexsort((rng.random(len(self._groups)), self._groups))
        rows = np.stack([self._by_length[shuffled], self._speeds], axis=1)
        batches = [
            batch
            for slots, count in self._buckets
            for batch in np.array_split(rows[rng.permutation(slots)], count)
        ]
        return [batches[n] for n in rng.permutation(len(batches))]

    def most_demanding(self) -> list[np.ndarray]:
        """The batches that need most memory, of all that any epoch can have.

        They are the one with most padded audio, the one with the largest attention matrices, and
        the one with the longest utterance. One batch may be several of these.
        """
        fullest = [slots[-math.ceil(len(slots) / count) :] for slots, count in self._buckets]
        sizes = np.array([len(slots) for slots in fullest])
        lengths = self._lengths[[slots[-1] for slots in fullest]]
        chosen = {int(cost.argmax()) for cost in (sizes * lengths, sizes * lengths**2, lengths)}
        # The worst case for a slot is the longest utterance of its group.
        return [
            np.stack([self._longest[fullest[number]], self._speeds[fullest[number]]], axis=1)
            for number in sorted(chosen)
        ]


class StepPlan:
    """The steps of every epoch, for utterances that can be read in any order.

    With `even_steps`, a step's batches cost about the same, so that no rank waits long for
    another. Without it they are as they come. A stored run keeps its choice.
    """

    def __init__(
        self, durations: np.ndarray, seed: int, batching: Batching, even_steps: bool
    ) -> None:
        self._durations = durations
        self._seed = seed
        self._batching = batching
        self._even_steps = even_steps
        self._batches = BatchPlan(durations, batching.batch_seconds, seed, batching.speeds)
        self._steps_of = functools.lru_cache(maxsize=2)(self._make_steps)
        self.steps = math.ceil(len(self._batches) / batching.microbatches)

    def period(self, epoch: int, done: int) -> list[PlannedStep]:
        """Return the one step that follows the first `done` of an epoch."""
        return self._steps_of(epoch)[done : done + 1]

    def unread(self, epoch: int, done: int) -> np.ndarray:
        """Return the sorted numbers of the utterances that follow the first `done` steps."""
        steps = self._steps_of(epoch)[done:]
        return np.sort(np.concatenate([rows[:, 0] for step in steps for rows in step]))

    def most_demanding(self) -> list[np.ndarray]:
        return self._batches.most_demanding()

    def _make_steps(self, epoch: int) -> list[PlannedStep]:
        batches = self._batches.epoch(epoch)
        size = self._batching.microbatches
        order = np.arange(len(batches))
        if self._even_steps and size > 1:
            speeds = np.array(self._batching.speeds)
            in_full_steps = len(batches) // size * size
            costs = [
                cost_of(len(rows), (self._durations[rows[:, 0]] / speeds[rows[:, 1]]).max())
                for rows in batches[:in_full_steps]
            ]
            steps = np.argsort(costs, kind="stable").reshape(-1, size)
            rng = np.random.default_rng([self._seed, epoch, 1])
            order[:in_full_steps] = rng.permutation(steps).ravel()
        return [[batches[n] for n in order[at : at + size]] for at in range(0, len(order), size)]


def _buckets(lengths: np.ndarray, batch_seconds: float) -> Iterator[tuple[np.ndarray, int]]:
    """Yield each bucket's slots, shortest first, and its number of batches."""
    order = np.argsort(lengths, kind="stable")
    ascending = lengths[order]
    end = len(order)
    while end:
        size = max(1, int(batch_seconds / ascending[end - 1]))
        similar = end - int(np.searchsorted(ascending, ascending[end - 1] / _SPREAD))
        taken = max(1, similar // size) * size
        if end - taken < size / 2:  # too few are left for a batch of their own
            taken = end
        yield order[end - taken : end], math.ceil(taken / size)
        end -= taken


def ordered_batches(durations: Sequence[float], batch_seconds: float) -> list[list[int]]:
    """Batches for evaluation: every utterance once, longest first, with nothing random."""
    batches: list[list[int]] = []
    for number in sorted(range(len(durations)), key=lambda number: -durations[number]):
        if batches and (len(batches[-1]) + 1) * durations[batches[-1][0]] <= batch_seconds:
            batches[-1].append(number)
        else:
            batches.append([number])
    return batches
