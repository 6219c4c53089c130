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

    def combine(
        self, examples: list[tuple[Utterance, Example]], rng: np.random.Generator | None
    ) -> list[tuple[Utterance, Example]]: ...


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
        return _collate(self._examples(requests, self.features.extract(requests)))

    def training_batch(self, rows: np.ndarray, epoch: int) -> Batch:
        """An augmented batch, in its largest form. It is empty if no utterance can be used."""
        (fetched,) = self._fetch(BatchingPeriod(epoch, [rows]))
        examples = self._examples(fetched.usable, self.features.extract(fetched.usable))
        return _collate(self.task.combine(examples, None)) if examples else {}

    def training_batches(
        self, periods: Iterable[BatchingPeriod]
    ) -> Generator[tuple[Batch, list[str]], None, None]:
        """Yield each batch to come, and what it skipped. Audio and features are made ahead.

        The random draws depend only on seed, epoch and utterance.
        """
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
                yield self._drawn_batch(batch.usable, features), batch.skipped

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

    def _drawn_batch(self, requests: Sequence[Request], features: Sequence[np.ndarray]) -> Batch:
        if not requests:
            return {}
        rng = np.random.default_rng([*(requests[0].seed or ()), len(requests)])
        return _collate(self.task.combine(self._examples(requests, features), rng))

    def _examples(
        self, requests: Sequence[Request], features: Sequence[np.ndarray]
    ) -> list[tuple[Utterance, Example]]:
        examples = []
        for request, matrix in zip(requests, features, strict=True):
            utterance = request.utterance
            with naming_in_errors(utterance):
                reach(Point.LOAD_EXAMPLE, utterance=utterance.id)
                rng = np.random.default_rng(request.seed) if request.seed else None
                examples.append((utterance, self.task.example(utterance, matrix, rng)))
        return examples


def _collate(examples: Sequence[tuple[Utterance, Example]]) -> Batch:
    if not examples:
        return {}
    utterances = [utterance for utterance, _ in examples]
    return collate([example for _, example in examples]) | {"utterances": utterances}
