"""Scores each checkpoint of a run on the same data, and ranks them."""

from pathlib import Path
from typing import Any

from ...checkpoint.direction import direction_of
from ...checkpoint.retention import Mode, badness
from ...checkpoint.run_folder import RunFolder
from ...errors import InputError
from ...inference.bundle import load_into, read_bundle
from ...tasks.evaluation import ScoredExamples, assess
from ...tasks.tts import JUDGE_METRIC
from ...terminal import log, progress

_RATINGS = {"dnsmos": "--quality", "likeness": "--speaker-encoder"}


def stored_models(path: Path) -> list[Path]:
    """A run's checkpoints, newest first, after its bundle if it has one."""
    run = RunFolder(path)
    folders = run.store.folders()
    if not folders:
        raise InputError(f"{path} has no checkpoints. Name the folder that 'train --out' wrote.")
    return [run.bundle] * run.bundle.is_dir() + folders[::-1]


def rank_models(
    folders: list[Path], model: Any, examples: ScoredExamples
) -> tuple[str, dict[str, dict[str, Any]]]:
    """Load each of `folders` into `model`, and score it.

    Returns:
        The name of the score that ranks them, and each one's scores by its name, best first.
    """
    by_name = {}
    with progress("Scoring the checkpoints", len(folders)) as advance:
        for folder in folders:
            try:
                bundle = read_bundle(folder)
                load_into(model, bundle)
            except InputError as error:  # It is damaged, or training has removed it meanwhile.
                log.warning("skipping %s: %s", folder.name, error)
            else:
                if not 0 < bundle.record.iteration <= examples.task.first_stage_steps:
                    by_name[folder.name] = assess(model, examples)
            advance(1)
    if not by_name:
        raise InputError("the run has no readable checkpoint of a trained model yet.")
    metric, mode = _metric(examples, next(iter(by_name.values())))
    ranked = sorted(by_name.items(), key=lambda item: badness(item[1][metric], mode))
    return metric, dict(ranked)


def _metric(examples: ScoredExamples, scores: dict[str, Any]) -> tuple[str, Mode]:
    """A judge's score, or else the first of the run's and the task's that `scores` has."""
    task = examples.task
    own = task.recipe.metric.removeprefix("dev/")
    if examples.judge:
        if own in _RATINGS and own not in scores:
            raise task.error("checkpoint.metric", f"to rank by it, add {_RATINGS[own]}.")
        return (own, "max") if own in _RATINGS else (JUDGE_METRIC, "min")
    if own in scores:
        return own, task.recipe.checkpoint.retention().mode
    default = task.metric.removeprefix("dev/")
    if default in scores:
        return default, direction_of(default) or "min"
    raise task.error("checkpoint.metric", f"to rank by it, name one of {', '.join(scores)}.")
