"""Puts a recipe's Trainer together."""

import dataclasses
import json
import pickle
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ..checkpoint.direction import direction_of
from ..checkpoint.run_folder import RunFolder
from ..config.section import Interval
from ..devices import randomness
from ..devices.weights import load_weights, weights_of
from ..distributed import ranks
from ..errors import suggest
from ..process.environment import rank, world_size
from ..recipe.task_lookup import TASKS
from ..schema import Recipe
from ..tasks import evaluation
from ..tasks.base import Task, named_losses
from ..terminal import is_interactive
from ..training import triggers
from ..training.extensions.averages import Averages
from ..training.extensions.divergence import DivergenceMonitor
from ..training.extensions.ema import EMA
from ..training.extensions.graceful_stop import GracefulStop
from ..training.extensions.log_line import LogLine
from ..training.extensions.metrics_file import MetricsFile
from ..training.extensions.plateau import CutOnPlateau
from ..training.extensions.progress_bar import ProgressBar
from ..training.extensions.snapshot import Snapshot
from ..training.extensions.watchdog import Watchdog
from ..training.optimizers.schedules import Plateau
from ..training.reporter import report
from ..training.step.updater import RecipeUpdater
from ..training.trainer import Trainer
from .dashboards import build_dashboards
from .data_guard import DataGuard
from .fine_tuning import prepare_for_training
from .parameter_groups import apply_groups
from .resume.history import Course
from .resume.plan import Setup
from .snapshot import overlap_copy
from .time_budget import needs_measuring
from .validation import Validation, was_validated


def every(interval: Interval) -> triggers.Trigger:
    if interval.unit == "second":
        return triggers.TimeTrigger(interval.seconds)
    return triggers.IntervalTrigger(int(interval.count), interval.unit)


def after(interval: Interval) -> triggers.Trigger:
    if interval.unit == "second":
        return lambda trainer: trainer.elapsed >= interval.seconds
    return triggers.LimitTrigger(int(interval.count), interval.unit)


def build_snapshot(recipe: Recipe, course: Course) -> Snapshot:
    keep = recipe.checkpoint.retention()
    longest = recipe.checkpoint.max_unsaved
    snapshot = Snapshot(
        keep.latest,
        recipe.checkpoint.on_error,
        keep_best=keep.best,
        metric=keep.metric,
        mode=keep.mode,
        keep_every=keep.milestone,
        pdz=recipe.checkpoint.pdz,
        max_unsaved=longest.seconds if longest else None,
    )
    snapshot.retention = dataclasses.replace(keep, ranked_after=course.dev_changed_at)
    return snapshot


def build_models(task: Task) -> dict[str, Any]:
    randomness.reseed(task.recipe.seed, "weights")
    models = {task.definition.network_name: task.build_model()}
    models |= task.definition.auxiliary_networks()
    return models


def share_weights(models: dict[str, Any]) -> None:
    """Give every rank the weights of rank zero. Other hardware may draw other first weights."""
    if world_size() > 1:
        for model in models.values():
            arrays = {name: tensor.numpy() for name, tensor in weights_of(model).items()}
            load_weights(model, ranks.broadcast(arrays))


class Assembly:
    """The Trainer of a recipe, and the model that it trains."""

    def __init__(
        self, setup: Setup, run: RunFolder, models: dict[str, Any], profiler_options: str | None
    ) -> None:
        task, train = setup.task, setup.data.examples["train"]
        self._task, self._run, self._dev = task, run, setup.data.examples["dev"]
        self._recipe = recipe = task.recipe
        self._course = setup.course
        self._steps_per_epoch = (
            setup.course.schedule_steps_per_epoch or setup.epochs.steps_per_epoch
        )
        self._data_guard = DataGuard(train)
        loader = self._data_guard.loader(setup.epochs)
        self._plateau: CutOnPlateau | None = None
        self.model = next(iter(models.values()))
        frozen = prepare_for_training(self.model, task)
        self._group_factors = apply_groups(models, recipe, frozen)
        share_weights(models)
        self.updater = RecipeUpdater(
            models,
            loader,
            losses=lambda batch: named_losses(task.loss(self.model, batch)),
            optimizer=recipe.optimizer,
            rate=self._rate,
            active=lambda step: [name for name in models if task.definition.is_trained(name, step)],
            frozen=frozen,
            seed=recipe.seed,
            precision=recipe.train.precision,
            max_skipped=recipe.train.max_skipped,
        )
        self.limit = stop = after(recipe.train.stop)
        if needs_measuring(recipe):
            self.limit = stop = triggers.LimitTrigger(triggers.NOT_YET_KNOWN, "iteration")
        if recipe.train.patience:
            stop = triggers.EarlyStoppingTrigger(
                recipe.metric, recipe.train.patience, recipe.checkpoint.retention().mode, limit=stop
            )
            stop.ignore_until = setup.course.dev_changed_at
        self.trainer = Trainer(self.updater, stop, run.path, profiler_options=profiler_options)

    def follow(self, recipe: Recipe) -> None:
        """Go on with the stop and the schedule of `recipe`, whose time budget is now in steps."""
        assert isinstance(self.limit, triggers.LimitTrigger)
        self._recipe, self.limit.limit = recipe, int(recipe.train.stop.count)

    def dry_run(self) -> None:
        """Meet too little memory, or a metric that nothing reports, before the first step."""
        last = triggers.last_iteration(self.limit, self.updater)
        definition = self._task.definition
        if last and last <= (first := definition.first_stage_steps):
            problem = (
                f"the run would end at step {last}, and its first {first} steps only prepare for "
                f"the training. Write well over {first} steps. For a trial, lower "
                f"{definition.first_stage_key}."
            )
            raise self._recipe.error("train.stop", problem)
        self.updater.dry_run(last or 2**31)
        names = [f"dev/{name}" for name in evaluation.score_names(self.model, self._dev)]
        names += [f"train/{name}" for name in self.updater.loss_names]
        if (metric := self._recipe.metric) not in names:
            problem = f"nothing reports '{metric}'. {suggest(metric, names)}"
            raise self._recipe.error("checkpoint.metric", problem)
        if not (self._recipe.checkpoint.mode or direction_of(metric)):
            problem = (
                f"the name '{metric}' does not say whether a lower or a higher value is better. "
                "Set checkpoint.mode to min or max."
            )
            raise self._recipe.error("checkpoint.metric", problem)
        if self._recipe.task not in TASKS:
            self._try_final_hooks()

    def _try_final_hooks(self) -> None:
        """Call what a task of the user's own would otherwise first run after hours of training."""
        task = self._task
        evaluation.preview(self.model, self._dev)
        result = evaluation.on_batch(self.model, self._dev, [0], partial(task.test, self.model))
        scores = task.summarise([pickle.loads(pickle.dumps(result))])  # as it reaches other ranks
        try:
            json.dumps(scores)
        except TypeError as error:
            problem = f"summarise() has to return what fits into results.json: {error}."
            raise self._recipe.error("task", problem) from None
        task.for_inference(self.model)

    def add_extensions(
        self,
        snapshot: Snapshot,
        deadline: float | None,
        on_hang: Callable[[str], None],
        untuned: Mapping[str, Any],
    ) -> None:
        """`untuned` are a pretrained model's dev scores, with which the curves begin."""
        recipe, extend = self._recipe, self.trainer.extend
        stop = GracefulStop(deadline)
        ema = EMA(recipe.train.ema) if recipe.train.ema else None
        patience = recipe.train.hang_timeout
        watchdog = Watchdog(patience.seconds, on_hang) if patience else None
        if isinstance(plan := recipe.schedule, Plateau):
            mode = recipe.checkpoint.retention().mode
            self._plateau = CutOnPlateau(recipe.metric, mode, plan.patience, plan.gamma)
            self._plateau.best.ignore_until = self._course.dev_changed_at
        extend(DivergenceMonitor(recipe.train.max_loss_ratio, self._is_last_step))
        for extension in filter(None, (stop, ema, watchdog, self._plateau, self._data_guard)):
            extend(extension)
        validation = Validation(self.model, self._dev, stop, ema, watchdog)
        extend(
            validation, trigger=triggers.AnyTrigger(every(recipe.train.validate_every), self.limit)
        )
        self._add_logging(untuned)
        own = list(self._task.extensions())
        for extension in own:
            extend(extension)
        extend(snapshot, trigger=every(recipe.checkpoint.every))
        overlap_copy(snapshot, self.updater, self._task, own)

    def _add_logging(self, untuned: Mapping[str, Any]) -> None:
        recipe, extend = self._recipe, self.trainer.extend
        averages = Averages(triggers.AnyTrigger(every(recipe.train.log_every), was_validated))
        extend(averages)
        extend(LogLine(averages))
        extend(MetricsFile(self._run.metrics, averages))
        for dashboard in build_dashboards(self._task, self._run, averages, untuned):
            extend(dashboard)
        if rank() == 0 and is_interactive():
            extend(ProgressBar(averages))

    def _is_last_step(self, trainer: Trainer) -> bool:
        return ranks.as_on_rank_zero(self.limit(trainer))  # The ranks' clocks differ.

    def _rate(self, step: int) -> float:
        """The learning rate of a step. Those of the parameter groups are reported from here."""
        position = self._course.schedule_position(step)
        factor = self._recipe.schedule.factor(position, self._steps_per_epoch)
        factor *= self._course.rate_factor * self._task.definition.rate_factor(step)
        rate = self._recipe.optimizer.lr * factor * (self._plateau.scale if self._plateau else 1)
        for name, group_factor in self._group_factors.items():
            report(f"train/lr/{name}", rate * group_factor)
        return rate
