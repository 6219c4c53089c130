"""Meets before the first step what would otherwise end a run after hours."""

import functools
import json
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import paddle

from ..checkpoint.direction import direction_of
from ..data.batching.batch import Batch
from ..devices import device
from ..errors import suggest
from ..inference.usable import for_inference
from ..tasks import evaluation
from ..tasks.base import Task
from ..tasks.evaluation import ScoredExamples
from ..training.step.updater import RecipeUpdater

LATE_STEP = 2**31  # for a run whose last step is not known yet


def dry_run(
    updater: RecipeUpdater,
    model: Any,
    examples: Mapping[str, ScoredExamples],
    last_step: int | None,
) -> None:
    """Try the largest batches, the metric and the task's hooks. Nothing is changed."""
    dev = examples["dev"]
    task = dev.task
    if last_step:
        task.check_stop(last_step)
    updater.dry_run(last_step or LATE_STEP)
    with updater.reserving_state():
        reported = [f"dev/{name}" for name in evaluation.score_names(model, dev)]
        _check_metric(task, [*reported, *(f"train/{name}" for name in updater.loss_names)])
        if task.recipe.has_own_task:
            _try_late_hooks(model, dev)
        if device.current().is_accelerator:  # A CPU's lack of memory is no error to learn from.
            try_scoring(model, examples)


def _check_metric(task: Task, reported: list[str]) -> None:
    metric = task.recipe.metric
    if metric not in reported:
        problem = f"nothing reports '{metric}'. {suggest(metric, reported)}"
        raise task.error("checkpoint.metric", problem)
    if not (task.recipe.checkpoint.mode or direction_of(metric)):
        problem = (
            f"the name '{metric}' does not say whether a lower or a higher value is better. "
            "Set checkpoint.mode to min or max."
        )
        raise task.error("checkpoint.metric", problem)


def try_scoring(model: Any, examples: Mapping[str, ScoredExamples]) -> None:
    """Validate and score the hardest batches, with room for the longest texts that can be decoded.

    Validation remembers how far it has to split them. The final scores come only once, so for
    them it is enough that the longest utterance fits.
    """
    dev = examples["dev"]
    task = dev.task

    def at_its_worst(work: Callable[[Batch], Any], is_final: bool) -> Callable[[Batch], None]:
        def run(batch: Batch) -> None:
            room = paddle.empty([task.bytes_for_longest_texts(batch, is_final)], "uint8")
            work(batch)
            del room

        return run

    batches = evaluation.batches_of(dev)
    longest = batches[0]
    fullest = max(batches, key=len)
    score = at_its_worst(functools.partial(evaluation.quick_scores, model, dev), is_final=False)
    for numbers in [longest] if fullest is longest else [longest, fullest]:
        evaluation.in_parts(model, dev, numbers, score, dev.validation_splitter)
    test = at_its_worst(functools.partial(task.test, model), is_final=True)
    splits = [examples[name] for name in ("dev", "test") if name in examples]
    split = max(splits, key=lambda split: max(u.seconds for u in split.utterances))
    numbers = evaluation.batches_of(split)[0][:1]
    evaluation.in_parts(model, split, numbers, test, evaluation.new_splitter())


def _try_late_hooks(model: Any, dev: ScoredExamples) -> None:
    task = dev.task
    evaluation.preview(model, dev)
    test = functools.partial(task.test, model)
    (result,) = evaluation.in_parts(model, dev, [0], test, evaluation.new_splitter())
    scores = task.summarise([pickle.loads(pickle.dumps(result))])  # as it reaches other ranks
    try:
        json.dumps(scores)
    except TypeError as error:
        problem = f"summarise() has to return what fits into results.json: {error}."
        raise task.error("task", problem) from None
    for_inference(task, model)
