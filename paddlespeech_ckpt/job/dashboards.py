"""What a recipe's run shows in VisualDL and TensorBoard."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..checkpoint.run_folder import RunFolder
from ..config.document import flatten
from ..recipe.loading import STORED
from ..schema import Recipe
from ..tasks.base import Task
from ..training.extensions.averages import Averages
from ..training.extensions.dashboard import FINAL, Dashboard
from ..training.extensions.tensorboard import TensorBoard
from ..training.extensions.visualizer import VisualDL
from ..training.trainer import Trainer


def build_dashboards(
    task: Task, run: RunFolder, averages: Averages, untuned: Mapping[str, Any]
) -> list[Dashboard]:
    """Return the extensions that write the run's curves.

    Args:
        task: its recipe's keys go into the table of hyperparameters.
        run: where they write.
        averages: what they write.
        untuned: a pretrained model's dev scores, with which the curves begin.
    """
    recipe = task.recipe
    score = task.metric_for(task.recipe).removeprefix("dev/")
    folders: dict[type[Dashboard], Path] = {VisualDL: run.visualdl}
    if recipe.train.tensorboard:
        folders[TensorBoard] = run.tensorboard
    return [
        kind(
            folder,
            averages=averages,
            hyperparameters=_settings(recipe),
            metrics=[recipe.metric, f"{FINAL}dev_{score}", f"{FINAL}test_{score}", "train/loss"],
            at_step_zero=_scores("dev/", untuned),
            has_final_scores=True,
        )
        for kind, folder in folders.items()
    ]


def show_results(trainer: Trainer, results: Mapping[str, Any]) -> None:
    """Add the bundle's scores as `final/dev_NAME` and `final/test_NAME`."""
    row = _scores(f"{FINAL}dev_", results["dev"])
    row |= _scores(f"{FINAL}test_", results.get("test", {}))
    for entry in trainer.extensions.values():
        if isinstance(entry.extension, Dashboard):
            entry.extension.write(row, results["step"])


def _settings(recipe: Recipe) -> dict[str, Any]:
    """The keys of `--set`, of the files and the defaults, in that order: a sweep varies the first.

    Without the defaults, a sweep's baseline would have no value for the key that is varied.
    """
    values = dict(flatten(recipe.as_dict()))
    layers = (layer for layer in reversed(recipe.document.layers) if layer.builtin != STORED)
    keys = [*(key for layer in layers for key, _ in flatten(layer.values)), *values]
    return {key: values[key] for key in keys if key in values}


def _scores(prefix: str, scores: Mapping[str, Any]) -> dict[str, float]:
    return {prefix + name: score for name, score in scores.items() if isinstance(score, float)}
