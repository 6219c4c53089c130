"""Scores a model on a split, shared among the ranks, counting each utterance once."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import paddle

from ..data.batching.batch import Batch, part_of
from ..data.batching.examples import Examples
from ..data.batching.plan import ordered_batches
from ..data.features import SplitFeatures
from ..data.utterance import Utterance
from ..devices import device, randomness
from ..distributed import ranks
from ..errors import ReadError, Stopped
from ..fault_points import Point, reach
from ..modules.precision import without_autocast
from ..process.environment import rank, world_size
from ..terminal import log
from .base import Task
from .batch_splitter import BatchSplitter
from .scores import Scores, Totals, mean_scores, totals_of

T = TypeVar("T")

_PREVIEWED = 4


class Judge(Protocol):
    """Scores a voice by listening to it, as `inference/judging/judge.py` does."""

    def voice_of(self, task: Task, model: Any) -> Any: ...

    def score(self, voice: Any, utterances: Sequence[Utterance]) -> Scores: ...

    def test(self, voice: Any, utterances: Sequence[Utterance]) -> Any: ...

    def summarise(self, results: Sequence[Any]) -> dict[str, Any]: ...


class ScoredExamples(Examples):
    """With a `judge`, evaluation adds its scores of a voice to the task's."""

    task: Task

    def __init__(
        self,
        task: Task,
        features: SplitFeatures,
        judge: Judge | None = None,
        copy_task: Callable[[], Task] | None = None,
    ) -> None:
        super().__init__(task, features, copy_task)
        self.judge = judge
        # Validation comes again and again. The final scores have their own, for a wider search.
        self.validation_splitter = new_splitter()


def new_splitter() -> BatchSplitter:
    return BatchSplitter(device.current().is_out_of_memory)


@contextmanager
def evaluating(model: paddle.nn.Layer) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        with paddle.no_grad():
            yield
    finally:
        if was_training:
            model.train()


def on_each_rank(work: Callable[[], T]) -> T:
    """`ranks.each`, after which all ranks stop resumably if one could not read its data."""
    try:
        return ranks.each(work)
    except ReadError as error:
        log.error("%s.", error)
        raise Stopped("the data cannot be read") from None


def over_batches(
    model: paddle.nn.Layer,
    examples: ScoredExamples,
    work: Callable[[Batch], T],
    between_batches: Callable[[], None] = lambda: None,
    numbers: Sequence[int] | None = None,
    splitter: BatchSplitter | None = None,
) -> list[T]:
    """Each batch's result, on every rank. Neither batches nor order depend on the ranks.

    A batch that does not fit into memory gives a result for each of its parts. All ranks call
    `between_batches` equally often. `numbers` picks utterances; default: all.
    """
    batches = batches_of(examples, numbers)
    splitter = splitter or new_splitter()
    own = {}

    def run(number: int) -> None:
        if number < len(batches):
            reach(Point.EVALUATE_BATCH, batch=number)
            own[number] = in_parts(model, examples, batches[number], work, splitter)

    for first in range(0, len(batches), world_size()):
        on_each_rank(functools.partial(run, first + rank()))
        between_batches()
    results = {number: result for part in ranks.gather(own) for number, result in part.items()}
    return [result for number in sorted(results) for result in results[number]]


def batches_of(examples: ScoredExamples, numbers: Sequence[int] | None = None) -> list[list[int]]:
    """The batches of the utterances `numbers`, or of all. The longest come first."""
    numbers = range(len(examples.utterances)) if numbers is None else numbers
    seconds = [examples.utterances[number].seconds for number in numbers]
    batches = ordered_batches(seconds, examples.task.data.batch_seconds)
    return [[numbers[position] for position in batch] for batch in batches]


def in_parts(
    model: paddle.nn.Layer,
    examples: ScoredExamples,
    numbers: Sequence[int],
    work: Callable[[Batch], T],
    splitter: BatchSplitter,
) -> list[T]:
    """The result of one batch, or of each of its parts if it does not fit into memory."""
    utterances = [examples.utterances[number] for number in numbers]
    is_final = splitter is not examples.validation_splitter
    randomness.reseed("evaluation", numbers[0])
    whole = examples.batch(numbers)

    def on_part(rows: Sequence[int]) -> T:
        if len(rows) == len(numbers):
            return on_batch(model, examples.task, whole, work)
        randomness.reseed("evaluation", numbers[rows[0]])
        return on_batch(model, examples.task, part_of(whole, rows), work)

    return splitter.map(
        on_part,
        range(len(numbers)),
        seconds_of=lambda row: utterances[row].seconds,
        explain=lambda row: _explain_too_large(examples.task, utterances[row], is_final),
    )


def _explain_too_large(task: Task, utterance: Utterance, is_final: bool) -> str:
    """Name an utterance that cannot be scored even by itself, and what helps most."""
    recipe = task.recipe
    can_be_half = device.current().is_accelerator and not recipe.has_own_task
    cure = "Cut it into shorter utterances, or leave it out."
    if key := task.key_to_save_memory(utterance.seconds, is_final):
        cure = f"Lower {key}."
    elif can_be_half and recipe.train.precision == "fp32":
        cure = "Set train.precision to bf16 or fp16, or cut it into shorter utterances."
    return (
        f"scoring the single utterance '{utterance.id}' ({utterance.place}, "
        f"{utterance.seconds:.1f} s). {cure}"
    )


def on_batch(model: paddle.nn.Layer, task: Task, arrays: Batch, work: Callable[[Batch], T]) -> T:
    batch = {name: device.upload(value) for name, value in arrays.items()}
    recipe = task.recipe
    # A user's hook may call `numpy()`, which would turn bf16 into integers without an error.
    precision = "fp32" if recipe.has_own_task else recipe.train.precision
    with evaluating(model), device.current().autocast(precision):
        return work(batch)


def validate(
    model: paddle.nn.Layer,
    examples: ScoredExamples,
    between_batches: Callable[[], None] = lambda: None,
) -> dict[str, float]:
    """The task's quick scores, for validation. Named sets add theirs as `NAME/SCORE`."""

    def score(batch: Batch) -> Totals:
        return totals_of(quick_scores(model, examples, batch), batch)

    splitter = examples.validation_splitter
    together, by_set = _over_sets(model, examples, score, splitter, between_batches)
    return mean_scores(together) | {
        f"{name}/{key}": value
        for name, results in by_set.items()
        for key, value in mean_scores(results).items()
    }


def assess(model: paddle.nn.Layer, examples: ScoredExamples) -> dict[str, Any]:
    """The final scores, of the task and of the judge. Named sets add theirs under "sets"."""
    task = examples.task
    judge = examples.judge

    def test(batch: Batch) -> tuple[Any, Any]:
        result = task.test(model, batch)
        with without_autocast():  # The judge's scores must not depend on the run's precision.
            return result, judge and judge.test(judge.voice_of(task, model), batch["utterances"])

    def summarise(results: list[tuple[Any, Any]]) -> dict[str, Any]:
        scores = task.summarise([result for result, _ in results])
        return scores | (judge.summarise([heard for _, heard in results]) if judge else {})

    together, by_set = _over_sets(model, examples, test, new_splitter())
    sets = {name: summarise(results) for name, results in by_set.items()}
    return summarise(together) | ({"sets": sets} if sets else {})


def score_names(model: paddle.nn.Layer, examples: ScoredExamples) -> list[str]:
    """What `validate` reports. It scores the longest utterance, which needs the most memory."""
    longest = max(enumerate(examples.utterances), key=lambda pair: pair[1].seconds)[0]
    score = functools.partial(quick_scores, model, examples)
    (names,) = in_parts(model, examples, [longest], score, examples.validation_splitter)
    return [*names, *(f"{name}/{key}" for name in examples.features.sets for key in names)]


def quick_scores(model: paddle.nn.Layer, examples: ScoredExamples, batch: Batch) -> Scores:
    """What validation computes for a batch."""
    task = examples.task
    judge = examples.judge
    scores = task.score(model, batch)
    if not judge:
        return scores
    with without_autocast():
        return {**scores, **judge.score(judge.voice_of(task, model), batch["utterances"])}


def _over_sets(
    model: paddle.nn.Layer,
    examples: ScoredExamples,
    work: Callable[[Batch], T],
    splitter: BatchSplitter,
    between_batches: Callable[[], None] = lambda: None,
) -> tuple[list[T], dict[str, list[T]]]:
    """The results of all batches, and those of each named set. No batch mixes two sets."""
    over = functools.partial(over_batches, model, examples, work, between_batches)
    by_set = {name: over(numbers, splitter) for name, numbers in examples.features.sets.items()}
    together = [result for results in by_set.values() for result in results]
    return together or over(None, splitter), by_set


def preview(model: paddle.nn.Layer, examples: ScoredExamples) -> dict[str, Any]:
    """What the task shows of a few utterances, by tags such as `audio/0`."""
    count = len(examples.utterances)
    numbers = range(0, count, max(1, count // _PREVIEWED))[:_PREVIEWED]

    def show(batch: Batch) -> tuple[int, dict[str, Any]]:
        return len(batch["utterances"]), examples.task.preview(model, batch)

    shown: dict[str, Any] = {}
    first = 0
    for size, part in in_parts(model, examples, numbers, show, examples.validation_splitter):
        for tag, value in part.items():
            shown.setdefault(_counted_from(first, tag), value)
        first += size
    return shown


def _counted_from(first: int, tag: str) -> str:
    """Each part of a batch counts its utterances from 0, so `audio/1` from 2 is `audio/3`."""
    name, slash, number = tag.rpartition("/")
    return f"{name}{slash}{first + int(number)}" if first and number.isdecimal() else tag
