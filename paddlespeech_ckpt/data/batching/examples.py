"""A split's features, turned into a task's padded batches."""

import functools
import itertools
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing

import numpy as np

from ...fault_points import Point, reach
from ...tasks.base import Task
from ..features import Request, SplitFeatures, naming_in_errors, nearest_to_normal
from ..screening import Dropped
from ..shards.reading import DAMAGED
from ..workers import in_threads
from .batch import Batch, collate
from .loader import Loaded, Stretch

_Wanted = tuple[list[Request], list[str]]  # a batch's usable utterances, and the skipped ones


def batched_seconds(task: Task, features: SplitFeatures) -> np.ndarray:
    """How much of each utterance goes into a training batch."""
    batched = np.array([task.batched_seconds(utterance) for utterance in features.screened])
    if not features.mixture:
        return batched
    # Millions of utterances cannot be asked one by one, so the screened ones stand for them.
    whole = np.array([utterance.seconds for utterance in features.screened])
    if np.array_equal(whole, batched):
        return features.mixture.seconds
    order = whole.argsort(kind="stable")
    return np.interp(features.mixture.seconds, whole[order], batched[order]).astype(np.float32)


class Examples:
    """The `rows` of a training batch are pairs (utterance, speed), both as indices.

    An index beyond the last utterance wraps around: it is a repeat, with its own augmentation.
    """

    def __init__(self, task: Task, features: SplitFeatures) -> None:
        self.task = task
        self.utterances = features.utterances
        self.features = features
        self._speeds = features.speeds

    def seconds(self, rows: np.ndarray) -> float:
        """The audio in a training batch, without its padding."""
        durations = self._durations[rows[:, 0] % len(self._durations)]
        return float((durations / np.take(self._speeds, rows[:, 1])).sum())

    def training_batch(self, rows: np.ndarray, epoch: int) -> Batch:
        """An augmented batch. It is empty if none of its utterances can be used.

        Its random draws depend only on seed, epoch and utterance.
        """
        ((requests, _),) = self._fetch((epoch, [rows]))
        return self._collate(requests, self.features.extract(requests))

    def training_batches(self, stretches: Iterable[Stretch]) -> Generator[Loaded, None, None]:
        """`training_batch` for all batches to come. Audio and features are made ahead of time."""
        if self.features.has_shards:  # The next stretch is read while this one is used.
            fetched: Iterable[list[_Wanted]] = in_threads(self._fetch, stretches, 2)
        else:
            fetched = map(self._fetch, stretches)
        under_way: deque[_Wanted] = deque()

        def begin(wanted: _Wanted) -> list[Request]:
            under_way.append(wanted)
            return wanted[0]

        batches = map(begin, itertools.chain.from_iterable(fetched))
        with closing(self.features.extract_ahead(batches)) as extracted:
            for features in extracted:
                requests, skipped = under_way.popleft()
                yield Loaded(self._collate(requests, features), skipped)

    def batch(self, numbers: Sequence[int]) -> Batch:
        """A batch for evaluation, without augmentation."""
        (requests,) = self.features.with_audio([[Request(self.utterances[n], n) for n in numbers]])
        return self._collate(requests, self.features.extract(requests))

    @functools.cached_property
    def _durations(self) -> np.ndarray:
        return batched_seconds(self.task, self.features)

    def _fetch(self, stretch: Stretch) -> list[_Wanted]:
        epoch, batches = stretch
        planned = [
            [self._request(n, speed, epoch) for n, speed in rows.tolist()] for rows in batches
        ]
        wanted = []
        for requests in self.features.with_audio(planned):
            usable, skipped = [], []
            for request in requests:
                if not request.is_damaged and not self._reject(request):
                    usable.append(request)
                    continue
                # It may be too short for its text only when it is sped up.
                request = request._replace(speed_index=nearest_to_normal(self._speeds))
                if reason := DAMAGED if request.is_damaged else self._reject(request):
                    skipped.append(str(Dropped(request.utterance, reason)))
                else:
                    usable.append(request)
            wanted.append((usable, skipped))
        return wanted

    def _request(self, index: int, speed_index: int, epoch: int) -> Request:
        number, seed = index % len(self.utterances), (self.task.recipe.seed, epoch, index)
        return Request(self.utterances[number], number, speed_index, seed)

    def _reject(self, request: Request) -> str | None:
        return self.task.reject(request.utterance, self._speeds[request.speed_index])

    def _collate(self, requests: Sequence[Request], features: Sequence[np.ndarray]) -> Batch:
        if not requests:
            return {}
        examples = []
        for (utterance, _, _, seed, _), matrix in zip(requests, features, strict=True):
            with naming_in_errors(utterance):
                reach(Point.LOAD_EXAMPLE, utterance=utterance.id)
                rng = np.random.default_rng(seed) if seed else None
                examples.append(self.task.example(utterance, matrix, rng))
        return collate(examples) | {"utterances": [request.utterance for request in requests]}
