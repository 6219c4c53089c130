"""Scores a model on a split, shared among the ranks, counting each utterance once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import paddle

from ..data.plan import ordered_batches
from ..runtime import device, randomness, ranks
from ..runtime.environment import rank, world_size
from .base import Batch
from .examples import Examples

_PREVIEWED = 4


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


def evaluate(
    model: paddle.nn.Layer, examples: Examples, between_batches: Callable[[], None] = lambda: None
) -> dict[str, float]:
    """The batches and the order of the sums do not depend on the ranks, and so no score does.

    All ranks call `between_batches` equally often.
    """
    seconds = [utterance.seconds for utterance in examples.utterances]
    batches = ordered_batches(seconds, examples.task.data.batch_seconds)
    own = {}
    for first in range(0, len(batches), world_size()):
        if (number := first + rank()) < len(batches):
            own[number] = tally(model, examples, batches[number])
        between_batches()
    tallies = {number: sums for part in ranks.gather(own) for number, sums in part.items()}
    totals: dict[str, list[float]] = {}
    for number in sorted(tallies):
        for name, (total, count) in tallies[number].items():
            so_far = totals.setdefault(name, [0.0, 0.0])
            so_far[0] += total
            so_far[1] += count
    return {name: total / count for name, (total, count) in totals.items() if count}


def tally(
    model: paddle.nn.Layer, examples: Examples, numbers: Sequence[int]
) -> dict[str, tuple[float, float]]:
    """One batch's scores as (total, count)."""
    with evaluating(model):
        scores = examples.task.score(model, _load(examples, numbers))
    return {
        name: (float(score[0]), float(score[1]))
        if isinstance(score, tuple)
        else (float(score) * len(numbers), len(numbers))
        for name, score in scores.items()
    }


def preview(model: paddle.nn.Layer, examples: Examples) -> dict[str, Any]:
    count = len(examples.utterances)
    with evaluating(model):
        numbers = range(0, count, max(1, count // _PREVIEWED))[:_PREVIEWED]
        return examples.task.preview(model, _load(examples, numbers))


def _load(examples: Examples, numbers: Sequence[int]) -> Batch:
    randomness.reseed("evaluation", numbers[0])
    return {name: device.upload(value) for name, value in examples.batch(numbers).items()}
