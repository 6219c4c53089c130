"""Turns planned utterances into padded batches: audio, then features, then a task's examples."""

import functools
import itertools
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...fault_points import Point, reach
from ..features import Request, SplitFeatures, naming_in_errors, nearest_to_normal
from ..screening import Dropped
from ..shards.reading import DAMAGED
from ..utterance import Utterance
from ..workers import in_threads
from .batch import Batch, Example, collate


class ExampleRules(Protocol):
    """What batching asks of a `Task`, where these are described."""

    recipe: Any

    def reject(self, utterance: Utterance, speed: float | None) -> str | None: ...

    def batched_seconds(self, utterance: Utterance) -> float: ...

    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> Example: ...


class BatchingPeriod(NamedTuple):
    """Batches of one epoch whose audio is read together."""

    epoch: int
    batches: list[np.ndarray]


class _Fetched(NamedTuple):
    usable: list[Request]
    skipped: list[str]  # each names an utterance, and says why


def batched_seconds(task: ExampleRules, features: SplitFeatures) -> np.ndarray:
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
    """The batches of a split. The `rows` of one are pairs (utterance, speed), both as indices.

    An index beyond the last utterance wraps around: it is a repeat, with its own augmentation.
    """

    def __init__(self, task: ExampleRules, features: SplitFeatures) -> None:
        self.task = task
        self.features = features
        self.utterances = features.utterances

    def seconds(self, rows: np.ndarray) -> float:
        """The audio in a training batch, without its padding."""
        durations = self._durations[rows[:, 0] % len(self._durations)]
        return float((durations / np.take(self.features.speeds, rows[:, 1])).sum())

    def batch(self, numbers: Sequence[int]) -> Batch:
        """A batch for evaluation, without augmentation."""
        (requests,) = self.features.with_audio([[Request(self.utterances[n], n) for n in numbers]])
        return self._collate(requests, self.features.extract(requests))

    def training_batch(self, rows: np.ndarray, epoch: int) -> Batch:
        """An augmented batch. It is empty if none of its utterances can be used.

        Its random draws depend only on seed, epoch and utterance.
        """
        (fetched,) = self._fetch(BatchingPeriod(epoch, [rows]))
        return self._collate(fetched.usable, self.features.extract(fetched.usable))

    def training_batches(
        self, periods: Iterable[BatchingPeriod]
    ) -> Generator[tuple[Batch, list[str]], None, None]:
        """Yield each batch to come, and what it skipped. Audio and features are made ahead."""
        fetched: Iterable[list[_Fetched]] = map(self._fetch, periods)
        if self.features.has_shards:  # The next period is read while this one is used.
            fetched = in_threads(self._fetch, periods, 2)
        under_way: deque[_Fetched] = deque()

        def begin(batch: _Fetched) -> list[Request]:
            under_way.append(batch)
            return batch.usable

        requests = map(begin, itertools.chain.from_iterable(fetched))
        with closing(self.features.extract_ahead(requests)) as extracted:
            for features in extracted:
                batch = under_way.popleft()
                yield self._collate(batch.usable, features), batch.skipped

    @functools.cached_property
    def _durations(self) -> np.ndarray:
        return batched_seconds(self.task, self.features)

    def _fetch(self, period: BatchingPeriod) -> list[_Fetched]:
        epoch, batches = period
        planned = [
            [self._request(index, speed, epoch) for index, speed in rows.tolist()]
            for rows in batches
        ]
        return [self._screen(requests) for requests in self.features.with_audio(planned)]

    def _request(self, index: int, speed_index: int, epoch: int) -> Request:
        number = index % len(self.utterances)
        seed = (self.task.recipe.seed, epoch, index)
        return Request(self.utterances[number], number, speed_index, seed)

    def _screen(self, requests: list[Request]) -> _Fetched:
        fetched = _Fetched([], [])
        for request in requests:
            reason = self._reject(request)
            if reason:  # It may be too short for its text only when it is sped up.
                request = request._replace(speed_index=nearest_to_normal(self.features.speeds))
                reason = self._reject(request)
            if reason:
                fetched.skipped.append(str(Dropped(request.utterance, reason)))
            else:
                fetched.usable.append(request)
        return fetched

    def _reject(self, request: Request) -> str | None:
        if request.is_damaged:
            return DAMAGED
        return self.task.reject(request.utterance, self.features.speeds[request.speed_index])

    def _collate(self, requests: Sequence[Request], features: Sequence[np.ndarray]) -> Batch:
        if not requests:
            return {}
        examples = []
        for request, matrix in zip(requests, features, strict=True):
            with naming_in_errors(request.utterance):
                reach(Point.LOAD_EXAMPLE, utterance=request.utterance.id)
                rng = np.random.default_rng(request.seed) if request.seed else None
                examples.append(self.task.example(request.utterance, matrix, rng))
        return collate(examples) | {"utterances": [request.utterance for request in requests]}
