"""Meets before the first step what would otherwise end a run after hours."""

import functools
import json
import pickle
from typing import Any

from ..checkpoint.direction import direction_of
from ..errors import suggest
from ..inference.usable import for_inference
from ..tasks import evaluation
from ..tasks.evaluation import ScoredExamples
from ..training.step.updater import RecipeUpdater

_LATE_STEP = 2**31  # for a run whose last step is not known yet


def dry_run(updater: RecipeUpdater, model: Any, dev: ScoredExamples, last_step: int | None) -> None:
    """Try the largest batches, the metric and the task's hooks. Nothing is changed."""
    task = dev.task
    if last_step:
        task.check_stop(last_step)
    updater.dry_run(last_step or _LATE_STEP)
    reported = [f"dev/{name}" for name in evaluation.score_names(model, dev)]
    reported += [f"train/{name}" for name in updater.loss_names]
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
    if task.recipe.has_own_task:
        _try_late_hooks(model, dev)


def _try_late_hooks(model: Any, dev: ScoredExamples) -> None:
    task = dev.task
    evaluation.preview(model, dev)
    result = evaluation.on_batch(model, dev, [0], functools.partial(task.test, model))
    scores = task.summarise([pickle.loads(pickle.dumps(result))])  # as it reaches other ranks
    try:
        json.dumps(scores)
    except TypeError as error:
        problem = f"summarise() has to return what fits into results.json: {error}."
        raise task.error("task", problem) from None
    for_inference(task, model)
