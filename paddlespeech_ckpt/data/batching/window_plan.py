"""The batch plan for shards: it keeps neighbours together, so that reading is mostly sequential.

Each source is cut once into *runs* of neighbouring utterances. An epoch shuffles the runs, and
deals them into *windows* of about 32 batches. A window is sorted by length and cut into batches.
A *round* is one window for each microbatch, and its steps take one batch from each.

Every round has equally many steps, so a step's round is found by a division, and no other round is
ever worked out. The plan does not know the ranks, yet each rank reads whole runs, and no others.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .plan import Batching, PlannedStep, cost_of

# A stored run resumes on the same batches, so these numbers must not change.
_BATCHES_PER_WINDOW = 32
_RUNS_PER_WINDOW = 16
_TRIAL_WINDOWS = 32
_BISECTIONS = 10


class _Runs(NamedTuple):
    """One source's runs. There may be millions, so they take 32 bits a number.

    Take six utterances with the `edges` [0, 2, 4, 6], the `order` [2, 0, 1] and a weight of 4/3, so
    that `per_epoch` is 4. Epoch 0 takes the runs 2, 0, 1 and 2 again, and epoch 1 goes on with 0,
    1, 2 and 0. A run that an epoch takes again has six added to its numbers, so epoch 0 has the
    utterances 4 5, 0 1, 2 3 and 10 11.
    """

    edges: np.ndarray  # run n holds the utterances from edges[n] up to edges[n + 1]
    order: np.ndarray  # in which the epochs go through the runs
    per_epoch: int

    def utterances(self, epoch: int, places: np.ndarray, total: int) -> np.ndarray:
        """The utterances of the runs at these `places` of an epoch. All sources have `total`."""
        runs = self.order[(epoch * self.per_epoch + places) % len(self.order)]
        sizes = (self.edges[runs + 1] - self.edges[runs]).astype(np.int64)
        repeats = places // len(self.order)
        firsts = self.edges[runs] + repeats * total
        offsets_in_runs = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return np.repeat(firsts, sizes) + offsets_in_runs


class WindowPlan:
    """Plans utterances of these `durations`, which `sources` divides into (count, weight) pairs.

    An epoch takes `weight` times a source's runs, going on from where the last epoch stopped. If
    it takes utterance n again, the copies have the numbers n + len(durations), and so on.
    """

    def __init__(
        self,
        durations: np.ndarray,
        seed: int,
        batching: Batching,
        sources: Sequence[tuple[int, float]],
    ) -> None:
        self._durations = durations
        self._seed = seed
        self._batching = batching
        self._speeds = np.array(batching.speeds)
        ends = np.cumsum([count for count, _ in sources])
        filled = [self._batches_filled(part) for part in np.split(durations, ends[:-1])]
        total = sum(part[-1] * weight for part, (_, weight) in zip(filled, sources, strict=True))
        self._rounds = max(1, round(total / (_BATCHES_PER_WINDOW * batching.microbatches)))
        self._windows = self._rounds * batching.microbatches
        run_size = total / (self._windows * _RUNS_PER_WINDOW)
        rng = np.random.default_rng(seed)
        self._sources: list[_Runs] = []
        for end, (count, weight) in zip(ends.tolist(), sources, strict=True):
            edges = _run_edges(filled.pop(0), run_size) + (end - count)
            order = _permutation(len(edges) - 1, rng)
            self._sources.append(_Runs(edges, order, max(1, round(weight * len(order)))))
        self._run_count = sum(source.per_epoch for source in self._sources)
        self._order_of = functools.lru_cache(maxsize=2)(self._shuffle_runs)
        self._steps_of = functools.lru_cache(maxsize=4)(self._make_round)
        self._steps_per_round = self._choose_steps_per_round()
        self.steps = self._rounds * self._steps_per_round

    def period(self, epoch: int, done: int) -> list[PlannedStep]:
        """Return the steps that follow the first `done` of an epoch, up to the end of the round."""
        number, done = divmod(done, self._steps_per_round)
        return self._steps_of(epoch, number)[done:]

    def unread(self, epoch: int, done: int) -> np.ndarray:
        """Return the sorted numbers of the utterances that follow the first `done` steps."""
        first_window = (done // self._steps_per_round + 1) * self._batching.microbatches
        later = self._numbers(epoch, first_window, self._windows)
        rest = [rows[:, 0] for step in self.period(epoch, done) for rows in step]
        return np.sort(np.concatenate([later, *rest]))

    def most_demanding(self) -> list[np.ndarray]:
        """Return a batch of the longest utterances, and the fullest batches of the first round."""
        slowest = int(self._speeds.argmin())
        longest = float(self._durations.max())
        size = max(1, int(self._batching.batch_seconds * self._speeds[slowest] / longest))
        similar = np.flatnonzero(self._durations >= np.sort(self._durations)[-size:][0])
        numbers = similar[self._durations[similar].argsort()[-size:]]
        batches = [rows for step in self.period(0, 0) for rows in step]
        return [
            np.stack([numbers, np.full(len(numbers), slowest)], axis=1),
            max(batches, key=lambda rows: len(rows) * self._lengths(rows).max()),
            max(batches, key=len),
        ]

    def _batches_filled(self, durations: np.ndarray) -> np.ndarray:
        """How many batches the first 1, 2, 3... utterances would fill among their own kind."""
        limit = float(self._batching.batch_seconds / np.mean(1 / self._speeds))
        sizes = limit / durations
        np.maximum(np.floor(sizes, out=sizes), 1, out=sizes)
        shares = np.reciprocal(sizes, out=sizes).astype(np.float64)
        return np.cumsum(shares, out=shares)

    def _choose_steps_per_round(self) -> int:
        """As many as the fullest of some windows needs, while no step can be left empty."""
        needed = 1
        for trial in range(_TRIAL_WINDOWS):
            lengths = self._lengths(self._rows(*divmod(trial, self._windows))).tolist()
            needed = max(needed, len(_batch_starts(lengths, self._batching.batch_seconds)))
        sizes = [
            np.repeat(np.diff(runs.edges), math.ceil(runs.per_epoch / len(runs.order)))
            for runs in self._sources
        ]
        fewest_utterances = np.sort(np.concatenate(sizes))[: self._run_count // self._windows].sum()
        return max(1, min(needed, int(fewest_utterances)))

    def _shuffle_runs(self, epoch: int) -> np.ndarray:
        return _permutation(self._run_count, np.random.default_rng([self._seed, epoch, 0, 2]))

    def _numbers(self, epoch: int, first_window: int, end_window: int) -> np.ndarray:
        """The utterances in an epoch's windows from `first_window` up to `end_window`."""
        first = first_window * self._run_count // self._windows
        end = end_window * self._run_count // self._windows
        # An epoch's places are those of the first source, then those of the second, and so on.
        places = self._order_of(epoch)[first:end].astype(np.int64)
        numbers = []
        for runs in self._sources:
            in_source = places[(places >= 0) & (places < runs.per_epoch)]
            numbers.append(runs.utterances(epoch, in_source, len(self._durations)))
            places -= runs.per_epoch
        return np.concatenate(numbers)

    def _make_round(self, epoch: int, number: int) -> list[PlannedStep]:
        count = self._steps_per_round
        lanes = self._batching.microbatches
        windows = [self._batches(epoch, number * lanes + lane) for lane in range(lanes)]
        # Each window's batches are sorted by cost, so those of one step cost about the same.
        steps = [[batches[n] for batches in windows if n < len(batches)] for n in range(count)]
        for batches in windows:  # A rare window needs more batches. The cheapest steps take them.
            for n, batch in enumerate(batches[count:]):
                steps[-1 - n % count].append(batch)
        order = np.random.default_rng([self._seed, epoch, number, 1]).permutation(count)
        return [steps[n] for n in order]

    def _rows(self, epoch: int, window: int) -> np.ndarray:
        """A window's (utterance, speed index) rows, longest first."""
        rng = np.random.default_rng([self._seed, epoch, window, 3])
        numbers = rng.permutation(self._numbers(epoch, window, window + 1))
        rows = np.stack([numbers, rng.integers(len(self._speeds), size=len(numbers))], axis=1)
        return rows[np.argsort(-self._lengths(rows), kind="stable")]

    def _batches(self, epoch: int, window: int) -> list[np.ndarray]:
        """A window's batches, the most costly first: one for each step, and as even as can be."""
        rows = self._rows(epoch, window)
        lengths = self._lengths(rows).tolist()
        count = self._steps_per_round
        too_low = 0.0
        limit = self._batching.batch_seconds
        for _ in range(_BISECTIONS):
            middle = (too_low + limit) / 2
            if len(_batch_starts(lengths, middle)) <= count:
                limit = middle
            else:
                too_low = middle
        starts = _batch_starts(lengths, limit)
        batches = [range(*ends) for ends in zip(starts, [*starts[1:], len(rows)], strict=False)]

        def cost(batch: range) -> float:
            return cost_of(len(batch), lengths[batch.start])

        while len(batches) < min(count, len(rows)):
            largest = max((batch for batch in batches if len(batch) > 1), key=cost)
            batches.remove(largest)
            batches += [largest[: len(largest) // 2], largest[len(largest) // 2 :]]
        return [rows[batch.start : batch.stop] for batch in sorted(batches, key=cost, reverse=True)]

    def _lengths(self, rows: np.ndarray) -> np.ndarray:
        return self._durations[rows[:, 0] % len(self._durations)] / self._speeds[rows[:, 1]]


def _run_edges(filled: np.ndarray, run_size: float) -> np.ndarray:
    """Return the edges of runs that each fill about `run_size` batches. It overwrites `filled`."""
    count = max(1, round(filled[-1] / run_size))
    filled *= count / filled[-1]
    runs = np.minimum(np.ceil(filled, out=filled), count, out=filled)
    is_edge = np.concatenate([[True], runs[1:] != runs[:-1], [True]])
    return np.flatnonzero(is_edge).astype(np.uint32)


def _permutation(count: int, rng: np.random.Generator) -> np.ndarray:
    numbers = np.arange(count, dtype=np.uint32)
    rng.shuffle(numbers)
    return numbers


def _batch_starts(lengths: list[float], limit: float) -> list[int]:
    """Cut descending `lengths` into batches of at most `limit` padded seconds, or one utterance."""
    starts = []
    position = 0
    while position < len(lengths):
        starts.append(position)
        position += max(1, int(limit / lengths[position]))
    return starts
