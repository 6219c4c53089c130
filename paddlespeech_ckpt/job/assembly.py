"""Puts a recipe's Trainer together: its step, when it ends, and its extensions."""

from collections.abc import Callable
from typing import Any

from ..checkpoint.run_folder import RunFolder
from ..config.section import Interval
from ..devices.spans import span
from ..distributed import ranks
from ..process.environment import rank
from ..tasks.base import named_losses
from ..terminal import is_interactive, log
from ..training import triggers
from ..training.extensions.averages import Averages
from ..training.extensions.culprits import Culprits
from ..training.extensions.divergence import DivergenceMonitor
from ..training.extensions.ema import EMA
from ..training.extensions.graceful_stop import GracefulStop
from ..training.extensions.log_line import LogLine
from ..training.extensions.metrics_file import MetricsFile
from ..training.extensions.plateau import CutOnPlateau
from ..training.extensions.profiler import Profiler
from ..training.extensions.progress_bar import ProgressBar
from ..training.extensions.slowdown_notice import SlowdownNotice
from ..training.extensions.watchdog import Watchdog
from ..training.optimizers.schedules import Plateau
from ..training.reporter import report
from ..training.state.open_run import OpenRun
from ..training.step.proof import prove_step
from ..training.step.updater import RecipeUpdater
from ..training.trainer import Trainer
from .dashboards import build_dashboards
from .data_guard import DataGuard
from .fine_tuning import halve_frozen, prepare_for_training
from .first_weights import share_weights
from .memory_settings import splitting_of, summing_of
from .parameter_groups import apply_groups, mark_tables
from .run_state import RunState
from .setup import Setup
from .snapshot import RecipeSnapshot
from .speed_cures import RecipeCures
from .time_budget import Speed, TimeBudget, in_steps, needs_measuring
from .validation import Validation, was_validated


class Assembly:
    """The step of a recipe, and its end. Constructing it changes no file.

    Args:
        setup: The task and its data.
        models: From `initial_models`, with the weights to start from.
    """

    def __init__(self, setup: Setup, models: dict[str, Any]) -> None:
        task = setup.task
        recipe = task.recipe
        self.state = RunState(recipe, setup.history)
        self.model = next(iter(models.values()))
        self._setup = setup
        self._plateau = self._plateau_extension()
        self._snapshot: RecipeSnapshot | None = None
        self._data_guard = DataGuard(setup.examples["train"])
        frozen = prepare_for_training(self.model, task)
        mark_tables(models, setup.task.named_rows)
        self._group_factors = apply_groups(models, recipe, frozen)
        share_weights(models)
        halve_frozen(self.model, frozen, recipe)
        summing = summing_of(recipe)
        prove_step(recipe.optimizer, recipe.train.precision, summing)
        self.updater = RecipeUpdater(
            models,
            self._data_guard.loader(setup.epochs),
            losses=lambda batch: named_losses(task.loss(self.model, batch)),
            optimizer=recipe.optimizer,
            rate=self._rate,
            active=lambda step: [name for name in models if task.is_trained(name, step)],
            frozen=frozen,
            seed=recipe.seed,
            precision=recipe.train.precision,
            summing=summing,
            splitting=splitting_of(recipe),
            averages=1 if recipe.train.ema else 0,
            max_skipped=recipe.train.max_skipped,
            before_optimizer=self._wait_for_snapshot,
        )
        self.limit = _after(recipe.train.stop)
        if needs_measuring(recipe):
            self.limit = triggers.LimitTrigger(triggers.NOT_YET_KNOWN, "iteration")
        self._monitor = DivergenceMonitor(
            recipe.train.max_loss_ratio, self.has_reached_limit, setup.task.first_stage_steps
        )
        self.culprits = Culprits(self.updater, self._monitor, setup.examples["train"].utterances)

    def build_trainer(
        self,
        opened: OpenRun,
        deadline: float | None,
        on_hang: Callable[[str], None],
        profiler_options: str | None,
    ) -> Trainer:
        """Return the Trainer with all of its extensions.

        Args:
            opened: The run, with the checkpoint to go on from.
            deadline: When to save and stop, on `time.monotonic`'s clock.
            on_hang: Called with the reason before a run that hangs is ended.
            profiler_options: The flag of that name.
        """
        setup = self._setup
        recipe = self.state.recipe
        run = RunFolder(opened.store.run)
        trainer = Trainer(self.updater, self._stop_trigger(), run.path)
        cures = RecipeCures(recipe, setup.examples["train"].features)
        trainer.extend(SlowdownNotice(cures))
        if profiler_options:
            trainer.extend(Profiler(profiler_options, cures))
        stop = GracefulStop(deadline)
        ema = EMA(recipe.train.ema) if recipe.train.ema else None
        hang_timeout = recipe.train.hang_timeout
        watchdog = Watchdog(hang_timeout.seconds, on_hang) if hang_timeout else None
        budget = self._time_budget(run) if needs_measuring(recipe) else None
        watching = (self._monitor, self.culprits)
        for extension in (budget, *watching, stop, ema, watchdog, self._plateau, self._data_guard):
            if extension:
                trainer.extend(extension)
        trainer.extend(
            Validation(self.model, setup.examples["dev"], stop, ema, watchdog),
            trigger=triggers.AnyTrigger(_every(recipe.train.validate_every), self.limit),
        )
        own = list(setup.task.extensions())
        for extension in (*self._logging_extensions(run), *own):
            trainer.extend(extension)
        self._snapshot = RecipeSnapshot(opened, self.state, setup.files, self.updater, own)
        trainer.extend(self._snapshot, trigger=_every(recipe.checkpoint.every))
        return trainer

    def has_reached_limit(self, trainer: Trainer) -> bool:
        return ranks.as_on_rank_zero(self.limit(trainer))  # The ranks' clocks differ.

    def _stop_trigger(self) -> triggers.Trigger:
        recipe = self.state.recipe
        if not recipe.train.patience:
            return self.limit
        return triggers.EarlyStoppingTrigger(
            recipe.metric,
            recipe.train.patience,
            self.state.retention().mode,
            limit=self.limit,
            ignore_until=self.state.history.dev_changed_at,
        )

    def _plateau_extension(self) -> CutOnPlateau | None:
        recipe = self.state.recipe
        if not isinstance(recipe.schedule, Plateau):
            return None
        best = triggers.BestValueTrigger(
            recipe.metric,
            self.state.retention().mode,
            ignore_until=self.state.history.dev_changed_at,
        )
        return CutOnPlateau(best, recipe.schedule.patience, recipe.schedule.gamma)

    def _logging_extensions(self, run: RunFolder) -> list[Any]:
        log_every = _every(self.state.recipe.train.log_every)
        averages = Averages(triggers.AnyTrigger(log_every, was_validated))
        untuned = self.state.history.untuned.get("dev", {})
        extensions = [averages, LogLine(averages), MetricsFile(run.metrics, averages)]
        extensions += build_dashboards(self._setup.task, run, averages, untuned)
        if rank() == 0 and is_interactive():
            extensions.append(ProgressBar(averages))
        return extensions

    def _time_budget(self, run: RunFolder) -> TimeBudget:
        """The extension that turns a time in `train.stop` into steps, and stores the result."""
        task = self._setup.task
        state = self.state
        budget = state.recipe.train.stop

        def end_at(step: int) -> None:
            assert isinstance(self.limit, triggers.LimitTrigger)
            self.limit.limit = step

        def apply(speed: Speed) -> None:
            state.recipe = in_steps(state.recipe, speed)
            state.history = state.history.model_copy(update={"measured_speed": speed})
            end_at(int(state.recipe.train.stop.count))
            ranks.from_rank_zero(lambda: run.write_config(state.recipe.as_yaml()))
            log.info("train.stop: %s is now %s.", budget, state.recipe.train.stop)

        def trained_at(step: int) -> list[bool]:
            return [task.is_trained(name, step) for name in self.updater.models]

        return TimeBudget(budget.seconds, trained_at, apply, task.first_stage_steps, end_at)

    def _rate(self, step: int) -> float:
        """The learning rate of a step. Those of the parameter groups are reported from here."""
        recipe = self.state.recipe
        history = self.state.history
        steps_per_epoch = history.schedule_steps_per_epoch or self._setup.epochs.steps_per_epoch
        factor = recipe.schedule.factor(history.schedule_position(step), steps_per_epoch)
        factor *= history.rate_factor * self._setup.task.rate_factor(step)
        rate = recipe.optimizer.lr * factor * (self._plateau.scale if self._plateau else 1)
        for name, group_factor in self._group_factors.items():
            report(f"train/lr/{name}", rate * group_factor)
        return rate

    def _wait_for_snapshot(self) -> None:
        if self._snapshot:
            with span("copy"):
                self._snapshot.wait_for_copy()


def _every(interval: Interval) -> triggers.Trigger:
    if interval.unit == "second":
        return triggers.TimeTrigger(interval.seconds)
    return triggers.IntervalTrigger(int(interval.count), interval.unit)


def _after(interval: Interval) -> triggers.Trigger:
    if interval.unit == "second":
        return lambda trainer: trainer.elapsed >= interval.seconds
    return triggers.LimitTrigger(int(interval.count), interval.unit)
