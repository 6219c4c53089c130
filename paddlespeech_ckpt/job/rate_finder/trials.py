"""Trains a new run's first steps at one rate, and throws the result away."""

import dataclasses
import gc
import logging
import math
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...checkpoint.run_folder import RunFolder
from ...config.section import Interval
from ...devices import device
from ...distributed import ranks
from ...errors import InputError
from ...schema import Recipe
from ...terminal import log
from ...training.optimizers.schedules import Schedule
from ...training.reporter import scope
from ...training.step.updater import RecipeUpdater
from ..assembly import Assembly
from ..first_weights import initial_models
from ..resume.plan import ResumePlan
from ..setup import Setup, set_up
from ..train import connect

_MOST_SKIPPED_IN_A_ROW = 3


class Trials:
    """Every trial has the same first weights, batches, augmentation and dropout.

    Args:
        given: The recipe. Its schedule gives way to a warm-up over the first third of a trial.
        init_from: The flag of that name.
        steps: The length of a trial.
    """

    def __init__(self, given: Recipe, init_from: Path | None, steps: int) -> None:
        connect(given.train)
        schedule = Schedule(name="constant", warmup=Interval(steps // 3, "step"))
        recipe = given.model_copy(update={"schedule": schedule})
        recipe = recipe.with_values("train", stop=Interval(steps, "step"))
        with tempfile.TemporaryDirectory() as empty:  # What --out holds does not matter.
            self._setup = set_up(ResumePlan(recipe, RunFolder(Path(empty), is_read_only=True)))
        self._init_from = init_from
        self._steps = steps
        self._is_first = True
        if others := list(self._setup.task.auxiliary_networks()):
            raise InputError(
                f"--find-lr cannot judge a model that is trained beside a {others[0]}: as in any "
                "GAN, a lower loss need not mean a better model. Train with a few values of "
                "optimizer.lr, and use 'paddlespeech-ckpt compare'."
            )

    def losses_at(self, rate: float) -> np.ndarray:
        """Each step's loss, the same on all ranks. It is infinite for a step that is not taken.

        The rates of `optimizer.groups` keep their ratios to `rate`.
        """
        gc.collect()  # The device may have no room for the last trial's model as well.
        with _only_errors_logged(not self._is_first):
            updater = self._new_updater(rate)
        self._is_first = False
        losses = np.full(self._steps, math.inf)
        with closing(updater), _only_errors_logged():
            for step in range(self._steps):
                observation: dict[str, Any] = {}
                with scope(observation):
                    updater.update()
                if not updater.guard.in_a_row:
                    losses[step] = observation["train/loss"]
                elif updater.guard.in_a_row == _MOST_SKIPPED_IN_A_ROW:
                    break
        return losses

    def _new_updater(self, rate: float) -> RecipeUpdater:
        setup = self._setup_at(rate)
        with device.refusing_too_large_model():
            models = initial_models(setup.task, self._init_from, is_resumed=False)
            updater = Assembly(setup, models).updater
        updater.guard.limit = self._steps + 1  # To diverge is a result, and no error.
        ranks.each(lambda: updater.dry_run(self._steps))
        return updater

    def _setup_at(self, rate: float) -> Setup:
        factor = rate / self._setup.task.recipe.optimizer.lr
        history = self._setup.history.model_copy(update={"rate_factor": factor})
        return dataclasses.replace(self._setup, history=history)


@contextmanager
def _only_errors_logged(is_on: bool = True) -> Iterator[None]:
    def is_shown(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR or not is_on

    log.addFilter(is_shown)
    try:
        yield
    finally:
        log.removeFilter(is_shown)
