"""Turns planned utterances into padded batches: audio, then features, then a task's examples."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...errors import InputError, ReadError, RunError
from ...fault_points import Point, reach
from ...user_code import with_user_line
from ..features import Request, SplitFeatures, WorkerExtract, naming_in_errors, nearest_to_normal
from ..screening import Dropped
from ..shards.reading import DAMAGED
from ..utterance import Utterance
from ..workers import in_processes, in_threads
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


Loaded = tuple[Batch, list[str]]  # with what it skipped. Each line names an utterance and says why.


class _Screened(NamedTuple):
    usable: list[Request]
    skipped: list[str]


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

    Args:
        task: makes the examples.
        features: what it makes them of.
        copy_task: makes the same task in a worker process, to which it is sent. Without it, the
            workers only extract features, and this process makes the examples.
    """

    def __init__(
        self,
        task: ExampleRules,
        features: SplitFeatures,
        copy_task: Callable[[], ExampleRules] | None = None,
    ) -> None:
        self.task = task
        self.features = features
        self.utterances = features.utterances
        self._copy_task = copy_task

    @property
    def may_be_late(self) -> bool:
        """Whether a training batch depends on a store or on another process."""
        return not self.features.is_cached or self._copy_task is not None

    def seconds(self, rows: np.ndarray) -> float:
        """The audio in a training batch, without its padding."""
        durations = self._durations[rows[:, 0] % len(self._durations)]
        return float((durations / np.take(self.features.speeds, rows[:, 1])).sum())

    def batch(self, numbers: Sequence[int]) -> Batch:
        """A batch for evaluation, without augmentation."""
        (requests,) = self.features.with_audio([[Request(self.utterances[n], n) for n in numbers]])
        return _collate(_examples(self.task, requests, self.features.extract(requests)))

    def training_batch(self, rows: np.ndarray, epoch: int) -> Batch:
        """An augmented batch, in its largest form. It is empty if no utterance can be used."""
        (requests,) = self._fetch(BatchingPeriod(epoch, [rows]))
        usable = _screen(self.task, requests, self.features.speeds).usable
        examples = _examples(self.task, usable, self.features.extract(usable))
        return _collate(self.task.combine(examples, None)) if examples else {}

    def training_batches(self, periods: Iterable[BatchingPeriod]) -> Generator[Loaded, None, None]:
        """Yield each batch to come, and what it skipped. Any workers are some batches ahead.

        The random draws depend only on seed, epoch and utterance.
        """
        fetched: Iterable[list[list[Request]]] = map(self._fetch, periods)
        if self.features.has_shards:  # The next period is read while this one is used.
            fetched = in_threads(self._fetch, periods, 2)
        batches = itertools.chain.from_iterable(fetched)
        if self._copy_task:
            return self._made_by_workers(batches, self._copy_task)
        return self._made_here(batches)

    @functools.cached_property
    def _durations(self) -> np.ndarray:
        return batched_seconds(self.task, self.features)

    def _fetch(self, period: BatchingPeriod) -> list[list[Request]]:
        epoch, batches = period
        planned = [
            [self._request(index, speed, epoch) for index, speed in rows.tolist()]
            for rows in batches
        ]
        return self.features.with_audio(planned)

    def _request(self, index: int, speed_index: int, epoch: int) -> Request:
        number = index % len(self.utterances)
        seed = (self.task.recipe.seed, epoch, index)
        return Request(self.utterances[number], number, speed_index, seed)

    def _made_here(self, batches: Iterable[list[Request]]) -> Generator[Loaded, None, None]:
        under_way: deque[_Screened] = deque()

        def begin(requests: list[Request]) -> list[Request]:
            under_way.append(_screen(self.task, requests, self.features.speeds))
            return under_way[-1].usable

        with closing(self.features.extract_ahead(map(begin, batches))) as extracted:
            for features in extracted:
                usable, skipped = under_way.popleft()
                yield _drawn_batch(self.task, usable, features), skipped

    def _made_by_workers(
        self, batches: Iterable[list[Request]], copy_task: Callable[[], ExampleRules]
    ) -> Generator[Loaded, None, None]:
        features = self.features
        make = _InWorker(copy_task, features.for_workers(), features.speeds)
        with closing(in_processes(make, batches, features.workers())) as results:
            for result in results:
                features.keep_in_use()
                if isinstance(result, list):
                    yield from self._made_here([result])
                else:
                    yield result


@dataclass(frozen=True)
class _InWorker:
    """Makes whole batches. It hands the requests back if their cache needs repair."""

    copy_task: Callable[[], ExampleRules]
    extract: WorkerExtract
    speeds: Sequence[float]

    def __call__(self, requests: list[Request]) -> Loaded | list[Request]:
        try:
            usable, skipped = _screen(self._task, requests, self.speeds)
            features = self.extract(usable)
            if features is None:
                return requests
            return _drawn_batch(self._task, usable, features), skipped
        except ReadError:
            raise
        except Exception as error:  # Its traceback cannot travel, so the user's line is found here.
            raise _for_training_process(error) from None

    @functools.cached_property
    def _task(self) -> ExampleRules:
        return self.copy_task()


def _for_training_process(error: Exception) -> Exception:
    if isinstance(error, InputError):
        return InputError(with_user_line(str(error), error))
    cause = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
    message = (
        f"{cause.rstrip('.')}. That was in a data worker, which has its own copy of the task. "
        "With data.workers: 1, the training process makes the batches."
    )
    return RunError(with_user_line(message, error))


def _screen(task: ExampleRules, requests: list[Request], speeds: Sequence[float]) -> _Screened:
    def reject(request: Request) -> str | None:
        if request.is_damaged:
            return DAMAGED
        return task.reject(request.utterance, speeds[request.speed_index])

    screened = _Screened([], [])
    for request in requests:
        reason = reject(request)
        if reason:  # It may be too short for its text only when it is sped up.
            request = request._replace(speed_index=nearest_to_normal(speeds))
            reason = reject(request)
        if reason:
            screened.skipped.append(str(Dropped(request.utterance, reason)))
        else:
            screened.usable.append(request)
    return screened


def _drawn_batch(
    task: ExampleRules, requests: Sequence[Request], features: Sequence[np.ndarray]
) -> Batch:
    if not requests:
        return {}
    rng = np.random.default_rng([*(requests[0].seed or ()), len(requests)])
    return _collate(task.combine(_examples(task, requests, features), rng))


def _examples(
    task: ExampleRules, requests: Sequence[Request], features: Sequence[np.ndarray]
) -> list[tuple[Utterance, Example]]:
    examples = []
    for request, matrix in zip(requests, features, strict=True):
        utterance = request.utterance
        with naming_in_errors(utterance):
            reach(Point.LOAD_EXAMPLE, utterance=utterance.id)
            rng = np.random.default_rng(request.seed) if request.seed else None
            examples.append((utterance, task.example(utterance, matrix, rng)))
    return examples


def _collate(examples: Sequence[tuple[Utterance, Example]]) -> Batch:
    if not examples:
        return {}
    utterances = [utterance for utterance, _ in examples]
    return collate([example for _, example in examples]) | {"utterances": utterances}
