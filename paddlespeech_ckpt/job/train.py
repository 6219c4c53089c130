"""`train`, from top to bottom: resume or start, train, write the bundle, score the test set."""

import json
import math
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import paddle

from ..checkpoint.folder import Checkpoint
from ..checkpoint.run_folder import RunFolder
from ..config.section import Interval
from ..devices import device
from ..distributed import ranks, rendezvous
from ..errors import Diverged, InputError, OtherRankError, RunError, Stopped
from ..fault_points import Point, reach
from ..inference import bundle
from ..inference.pretrained_models import load_pretrained_weights
from ..modules.lora import remove_adapters
from ..process.environment import rank, threads, world_size
from ..recipe.loading import CONFIG
from ..schema import Recipe
from ..tasks.base import Task
from ..terminal import log, log_to_file
from ..training.extensions.snapshot import Snapshot
from ..training.extensions.tensorboard import import_events
from ..training.state.open_run import OpenRun
from . import assembly, fine_tuning, finishing
from .alerts import webhook as alerts
from .dashboards import show_results
from .preparation import DATA
from .resume.history import COURSE, Course
from .resume.mirroring import Mirroring
from .resume.plan import Setup, Start
from .resume.stored_values import ORIGINS, origins_of
from .time_budget import Speed, TimeBudget, in_steps, needs_measuring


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
    def __init__(self, recipe: Recipe, options: Options) -> None:
        self._recipe = recipe  # as the user gave it; each `Start` resolves it against the run
        self._run = RunFolder(options.out)
        self._options = options
        self._built: assembly.Assembly | None = None

    def execute(self) -> dict[str, Any]:
        """Returns the run's results. Raises `Stopped` if it ends early and can be resumed."""
        with ExitStack() as stack:
            try:
                self._connect()
                opened = stack.enter_context(closing(OpenRun(self._run.path)))
                options = self._options
                self._mirroring = Mirroring(
                    self._recipe, opened, options.init_from, options.take_over_mirror
                )
                self._mirroring.restore(options.resume_from, self._check_incoming)
                stack.enter_context(self._mirroring.uploading())
                start = self._choose_start(opened)
                if results := start.standing_results():
                    return results
                self._run.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(log_to_file(self._run.log_file(rank())))
                results = self._train_with_rollbacks(opened, start)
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

    def _connect(self) -> None:
        settings = self._recipe.train
        if settings.tensorboard:
            import_events()  # A missing extra is reported before the data is prepared.
        device.activate(settings.device)
        if settings.deterministic:
            device.use_deterministic_kernels()
        rendezvous.connect(settings.startup_timeout.seconds)

    def _start_from(self, opened: OpenRun) -> Start:
        return Start(self._recipe, self._run, opened.checkpoint, self._options.allow_changed_data)

    def _check_incoming(self, checkpoint: Checkpoint, is_finished: bool) -> None:
        """Raise unless the job could go on from a checkpoint of the mirror."""
        start = Start(self._recipe, self._run, checkpoint, self._options.allow_changed_data)
        start.check_data(may_be_absent=is_finished)

    def _choose_start(self, opened: OpenRun) -> Start:
        """`--resume-from` acts once, so that a requeued job does not lose its progress again."""
        step = self._options.resume_from
        if step is None:
            opened.find_healthy()
            return self._start_from(opened)
        if any(saved > step for saved in opened.steps()):
            # Whatever is wrong with the later checkpoints, the user is going back from them.
            with suppress(InputError):
                opened.find_healthy()
                start = self._start_from(opened)
                if start.continues_from(step):
                    log.info("The run has gone back to step %d before, and now goes on.", step)
                    return start
        opened.find_step(step)
        start = self._start_from(opened)
        start.note(resumed_from=step)
        return start

    def _train_with_rollbacks(self, opened: OpenRun, start: Start) -> dict[str, Any]:
        while True:
            reach(Point.PREPARE_DATA)
            setup = start.set_up()
            try:
                return self._train(opened, start, setup)
            except Diverged as error:
                course, settings = setup.course, setup.task.recipe.train
                if course.rollbacks >= settings.max_rollbacks:
                    raise
                opened.find_healthy()
                start = self._start_from(opened)
                count = course.rollbacks + 1
                factor = course.rate_factor * settings.rollback_factor
                start.note(rollbacks=count, rate_factor=factor, resumed_from=course.resumed_from)
                event = (
                    f"rolls back to step {start.step} and goes on at {factor:g} times the learning "
                    f"rate (rollback {count} of {settings.max_rollbacks}): {error.cause}"
                )
                log.warning("the run %s", event)
                self._alert(event)

    def _train(self, opened: OpenRun, start: Start, setup: Setup) -> dict[str, Any]:
        recipe = setup.task.recipe
        built = self._built = self._assemble(setup, is_resumed=start.previous is not None)
        # Nothing refuses the input from here on, so the run folder may change.
        start.log_changes()
        course = setup.course
        init_from = self._options.init_from
        if not start.previous and (init_from or setup.task.assets.pretrained_files):
            untuned = finishing.score_untuned(built.model, setup.data, is_pretrained=not init_from)
            course = course.model_copy(update={"untuned": untuned})
        ranks.from_rank_zero(lambda: self._begin_writing(recipe.as_yaml(), setup))
        log.info(
            "Training %s parameters on %s: %d rank(s) of %d thread(s), %d steps an epoch.",
            _describe_size(built),
            *(paddle.get_device(), world_size(), threads(), built.updater.updates_per_epoch),
        )
        if start.step < (first := setup.task.definition.first_stage_steps):
            log.info("The first %d steps only prepare; the output changes after them.", first)
        snapshot = assembly.build_snapshot(recipe, setup.course)
        snapshot.run = opened
        snapshot.files = setup.files | _describe_run(recipe, course)
        if needs_measuring(recipe):
            built.trainer.extend(self._time_budget(built, snapshot, setup.task, course))
        built.add_extensions(
            snapshot,
            self._deadline(),
            lambda why: self._alert(f"hangs: {why}"),
            course.untuned.get("dev", {}),
        )
        with closing(built.updater):
            built.trainer.run()
        results = self._summarise(built, recipe)
        _warn_if_in_first_stage(setup.task, results["step"])
        if course.untuned:
            results["untuned"] = course.untuned
        remove_adapters(built.model)  # The bundle has them merged into the weights.
        files = finishing.model_files(snapshot.files) | setup.decoding_files
        results |= finishing.ship(self._run, built.model, setup.data, files, snapshot.retention)
        if course.dev_changed_at < 0:
            finishing.warn_if_worse_than_untuned(setup.task, results)
        ranks.from_rank_zero(lambda: show_results(built.trainer, results))
        ranks.from_rank_zero(lambda: self._run.write_results(results))
        return results

    def _time_budget(
        self, built: assembly.Assembly, snapshot: Snapshot, task: Task, course: Course
    ) -> TimeBudget:
        """The extension that turns a time in `train.stop` into steps, and stores the result."""

        def apply(speed: Speed) -> None:
            recipe = in_steps(task.recipe, speed)
            built.follow(recipe)
            measured = course.model_copy(update={"measured_speed": speed})
            snapshot.files |= _describe_run(recipe, measured)
            snapshot.required_step = speed.step  # A resume must not measure again.
            ranks.from_rank_zero(lambda: self._run.write_config(recipe.as_yaml()))
            log.info("train.stop: %s is now %s.", task.recipe.train.stop, recipe.train.stop)

        def trained_at(step: int) -> list[bool]:
            return [task.definition.is_trained(name, step) for name in built.updater.models]

        def stop_at(step: int) -> None:
            # Nothing is stored, so that a resume with more time still measures and decays.
            built.follow(task.recipe.with_values("train", stop=Interval(step, "step")))

        seconds, first_stage = task.recipe.train.stop.seconds, task.definition.first_stage_steps
        return TimeBudget(seconds, trained_at, apply, first_stage, stop_at)

    def _assemble(self, setup: Setup, is_resumed: bool) -> assembly.Assembly:
        task, init_from = setup.task, self._options.init_from
        models = assembly.build_models(task)
        if init_from and is_resumed:
            log.info("The run has a checkpoint of its own, so --init-from is not used.")
        elif init_from:
            source = ranks.from_rank_zero(lambda: bundle.read_all_weights(init_from))
            fine_tuning.initialise(models, task, source, init_from)
        elif task.assets.pretrained_files and not is_resumed:
            network = next(iter(models.values()))
            ranks.from_rank_zero(lambda: load_pretrained_weights(task, network))
        built = assembly.Assembly(setup, self._run, models, self._options.profiler_options)
        ranks.each(built.dry_run)
        return built

    def _begin_writing(self, config: str, setup: Setup) -> None:
        self._mirroring.claim_if_new(setup.files[DATA])
        self._run.results.unlink(missing_ok=True)
        self._run.write_config(config)
        self._run.write_decoding_files(setup.decoding_files)

    def _deadline(self) -> float | None:
        """Leaves a twentieth of the time limit, up to two minutes, for the last save."""
        limit = self._recipe.train.time_limit
        if limit is None:
            return None
        return self._options.started + limit.seconds - min(120, limit.seconds / 20)

    def _summarise(self, built: assembly.Assembly, recipe: Recipe) -> dict[str, Any]:
        state, skipped = built.updater.state, built.updater.guard.skipped
        if skipped == state.iteration:
            raise RunError(
                "every step had a non-finite loss, so nothing was learned. Check the data."
            )
        results: dict[str, Any] = {
            "step": state.iteration,
            "epoch": state.epoch,
            "skipped_steps": skipped,
        }
        if not ranks.as_on_rank_zero(built.limit(built.trainer)):
            log.info("Stopped early: %s no longer improves.", recipe.checkpoint.metric)
            results["patience"] = recipe.train.patience
        return results

    def _began_here(self, error: Exception) -> bool:
        """Rank zero may be killed while it waits for this one, and never learn of the error."""
        return self._built is not None and not isinstance(error, OtherRankError | Diverged)

    def _alert(self, event: str, from_any_rank: bool = False) -> None:
        if rank() != 0 and not from_any_rank:
            return
        step = self._built.updater.state.iteration if self._built else None
        alerts.announce(self._run.store, self._recipe.checkpoint.retention(), step, event)


def _warn_if_in_first_stage(task: Task, step: int) -> None:
    if step <= task.definition.first_stage_steps:
        log.warning(
            "train.stop (%s) ended the run at step %d, and the first %d steps only prepare for "
            "the training, so the model has learned nothing yet. Raise train.stop, and run the "
            "same command to go on.",
            *(task.recipe.train.stop, step, task.definition.first_stage_steps),
        )


def _describe_run(recipe: Recipe, course: Course) -> dict[str, bytes]:
    """The files of a checkpoint that say how the run is trained."""
    return {
        CONFIG: recipe.as_yaml().encode(),
        ORIGINS: json.dumps(origins_of(recipe)).encode(),
        COURSE: course.model_dump_json().encode(),
    }


def _describe_size(built: assembly.Assembly) -> str:
    """The number of parameters that are trained, and of all if some are frozen."""
    total = sum(math.prod(parameter.shape) for parameter in built.model.parameters())
    frozen = sum(math.prod(parameter.shape) for parameter in built.updater.frozen_parameters)
    return f"{total - frozen:,} of {total:,}" if frozen else f"{total:,}"
