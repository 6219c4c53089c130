"""`train`, from top to bottom: resume or start, train, write the bundle, score the test set."""

import gc
import math
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..checkpoint.folder import Checkpoint
from ..checkpoint.run_folder import RunFolder
from ..devices import device
from ..distributed import ranks, rendezvous
from ..errors import Diverged, OtherRankError, RunError, Stopped
from ..fault_points import Point, reach
from ..modules.lora import remove_adapters
from ..process.environment import rank, threads, world_size
from ..schema import Recipe, TrainSettings
from ..terminal import log, log_to_file
from ..training import triggers
from ..training.extensions.tensorboard import import_events
from ..training.state.open_run import OpenRun
from ..training.trainer import Trainer
from . import finishing
from .alerts import webhook
from .assembly import Assembly
from .dashboards import show_results
from .dry_run import dry_run
from .first_weights import initial_models
from .highest_losses import list_highest_losses
from .preparation import DATA
from .resume.finished import standing_results
from .resume.mirroring import Mirroring
from .resume.plan import ResumePlan, plan_resume, plan_rollback
from .setup import Setup, set_up


@dataclass(frozen=True)
class Options:
    """What the command line says beside the recipe."""

    out: Path
    started: float  # on time.monotonic's clock
    init_from: Path | None = None
    profiler_options: str | None = None
    resume_from: int | None = None
    allow_changed_data: bool = False
    take_over_mirror: bool = False


class Job:
    """One `train` command. Only `resume/` reads its recipe, and resolves it against the run."""

    def __init__(self, given: Recipe, options: Options) -> None:
        self._given = given
        self._options = options
        self._run = RunFolder(options.out)
        self._assembly: Assembly | None = None  # of the latest start

    def execute(self) -> dict[str, Any]:
        """Return the run's results. Raises `Stopped` if it ends early and can be resumed."""
        options = self._options
        with ExitStack() as stack:
            try:
                connect(self._given.train)
                opened = stack.enter_context(closing(OpenRun(options.out)))
                mirroring = Mirroring(
                    self._given, opened, options.init_from, options.take_over_mirror
                )
                mirroring.restore(options.resume_from, self._check_incoming)
                stack.enter_context(mirroring.uploading())
                plan = plan_resume(
                    self._given, opened, options.resume_from, options.allow_changed_data
                )
                if results := standing_results(plan):
                    return results
                options.out.mkdir(parents=True, exist_ok=True)
                stack.enter_context(log_to_file(self._run.log_file(rank())))
                results = self._train_with_rollbacks(plan, opened, mirroring)
            except Stopped as stop:
                log.info("Stopped: %s. The same command resumes the run.", stop.reason)
                self._alert(f"was stopped and can be resumed ({stop.reason})")
                raise
            except Exception as error:
                log.debug("The run has failed: %s", error, exc_info=True)
                cause = str(error) or type(error).__name__
                self._alert(f"has failed on rank {rank()}: {cause}", self._began_here(error))
                raise
        self._alert("has finished")
        return results

    def _check_incoming(self, checkpoint: Checkpoint, is_finished: bool) -> None:
        """Raise unless the job could go on from a checkpoint of the mirror."""
        plan = ResumePlan(self._given, self._run, checkpoint, self._options.allow_changed_data)
        plan.check_data(may_be_absent=is_finished)

    def _train_with_rollbacks(
        self, plan: ResumePlan, opened: OpenRun, mirroring: Mirroring
    ) -> dict[str, Any]:
        while True:
            reach(Point.PREPARE_DATA)
            setup = set_up(plan)
            try:
                return self._train(plan, setup, opened, mirroring)
            except Diverged as error:
                settings = setup.task.recipe.train
                if setup.history.rollbacks >= settings.max_rollbacks:
                    raise
                plan = plan_rollback(
                    self._given,
                    opened,
                    setup.history,
                    settings.rollback_factor,
                    self._options.allow_changed_data,
                )
                event = (
                    f"rolls back to step {plan.step} and goes on at {plan.events['rate_factor']:g} "
                    f"times the learning rate (rollback {plan.events['rollbacks']} of "
                    f"{settings.max_rollbacks}): {error.cause}"
                )
                log.warning("the run %s", event)
                self._alert(event)
            self._assembly = None  # The device may have no room for two.
            gc.collect()

    def _train(
        self, plan: ResumePlan, setup: Setup, opened: OpenRun, mirroring: Mirroring
    ) -> dict[str, Any]:
        with device.refusing_too_large_model():
            models = initial_models(setup.task, self._options.init_from, bool(plan.stored))
            assembly = Assembly(setup, models)
        last_step = triggers.last_iteration(assembly.limit, assembly.updater)
        ranks.each(lambda: dry_run(assembly.updater, assembly.model, setup.examples, last_step))
        self._assembly = assembly
        plan.log_changes()
        if not plan.stored:
            self._score_untuned(assembly, setup)
        trainer = assembly.build_trainer(
            opened,
            self._deadline(setup.task.recipe.train),
            lambda reason: self._alert(f"hangs: {reason}"),
            self._options.profiler_options,
        )
        ranks.from_rank_zero(lambda: mirroring.claim_if_new(setup.files[DATA]))

        # Nothing refuses the input from here on, so the run folder may change.
        ranks.from_rank_zero(lambda: self._begin_writing(setup))
        log.info(
            "Training %s parameters on %s: %d rank(s) of %d thread(s), %d steps an epoch.",
            describe_size(assembly),
            device.current(),
            world_size(),
            threads(),
            assembly.updater.updates_per_epoch,
        )
        with closing(assembly.updater):
            trainer.run()
        return self._finish(setup, assembly, trainer)

    def _score_untuned(self, assembly: Assembly, setup: Setup) -> None:
        init_from = self._options.init_from
        if init_from or setup.task.assets.pretrained_files:
            scores = finishing.score_untuned(assembly.model, setup, is_pretrained=not init_from)
            assembly.state.history = setup.history.model_copy(update={"untuned": scores})

    def _begin_writing(self, setup: Setup) -> None:
        self._run.results.unlink(missing_ok=True)
        self._run.write_config(setup.task.recipe.as_yaml())
        self._run.write_decoding_files(setup.decoding_files)

    def _finish(self, setup: Setup, assembly: Assembly, trainer: Trainer) -> dict[str, Any]:
        recipe = assembly.state.recipe
        history = assembly.state.history
        progress = assembly.updater.state
        skipped = assembly.updater.guard.skipped
        if skipped == progress.iteration:
            raise RunError(
                "every step had a non-finite loss, so nothing was learned. Check the data."
            )
        results: dict[str, Any] = {
            "step": progress.iteration,
            "epoch": progress.epoch,
            "skipped_steps": skipped,
        }
        if not assembly.has_reached_limit(trainer):
            log.info("Stopped early: %s no longer improves.", recipe.metric)
            results["patience"] = recipe.train.patience
        if history.untuned:
            results["untuned"] = history.untuned
        remove_adapters(assembly.model)  # The bundle has them merged into the weights.
        results |= finishing.ship(self._run, assembly.model, setup, assembly.state)
        train = setup.examples["train"]
        list_highest_losses(self._run, assembly.model, train, assembly.culprits, progress.iteration)
        if history.dev_changed_at < 0:
            finishing.warn_if_worse_than_untuned(setup.task, results)
        ranks.from_rank_zero(lambda: show_results(trainer, results))
        ranks.from_rank_zero(lambda: self._run.write_results(results))
        return results

    def _deadline(self, settings: TrainSettings) -> float | None:
        """Leaves a twentieth of the time limit, up to two minutes, for the last save."""
        if settings.time_limit is None:
            return None
        limit = settings.time_limit.seconds
        return self._options.started + limit - min(120, limit / 20)

    def _began_here(self, error: Exception) -> bool:
        """Rank zero may be killed while it waits for this one, and never learn of the error."""
        return self._assembly is not None and not isinstance(error, OtherRankError | Diverged)

    def _alert(self, event: str, from_any_rank: bool = False) -> None:
        if rank() == 0 or from_any_rank:
            step = self._assembly.updater.state.iteration if self._assembly else None
            webhook.announce(self._run.store, step, event)


def connect(settings: TrainSettings) -> None:
    """Choose the device, and meet the other ranks."""
    if settings.tensorboard:
        import_events()  # A missing extra is reported before the data is prepared.
    chosen = device.activate(settings.device)
    if settings.deterministic:
        chosen.use_deterministic_kernels()
    rendezvous.connect(settings.startup_timeout.seconds)


def describe_size(assembly: Assembly) -> str:
    """The number of parameters that are trained, and of all if some are frozen."""
    total = sum(math.prod(parameter.shape) for parameter in assembly.model.parameters())
    frozen = sum(math.prod(parameter.shape) for parameter in assembly.updater.frozen_parameters)
    return f"{total - frozen:,} of {total:,}" if frozen else f"{total:,}"
