"""One start of a run: its recipe and data, reconciled with the checkpoint that it resumes from."""

import functools
from dataclasses import dataclass
from typing import Any

from ...checkpoint.folder import Checkpoint
from ...checkpoint.run_folder import RunFolder
from ...checkpoint.store import ABANDONED
from ...config.section import Interval
from ...data.batching.epochs import Epochs
from ...data.batching.examples import Examples, batched_seconds
from ...data.features import SplitFeatures
from ...devices import device
from ...distributed import ranks
from ...errors import InputError
from ...inference.judging import judge_of_recipe
from ...process.environment import world_size
from ...recipe.loading import stored_task
from ...recipe.task_lookup import task_folder_file
from ...schema import Recipe
from ...tasks.base import Task
from ...terminal import log
from ...training.optimizers.schedules import WarmupCosine
from .. import finishing
from ..preparation import (
    DATA,
    Prepared,
    Splits,
    batching_of,
    extract_features,
    fit_assets,
    read_splits,
    warn_of_overlong,
)
from .history import Course
from .previous_run import PreviousRun, affects_steps


@dataclass(frozen=True)
class Setup:
    """All that a Trainer is built from, but for the models."""

    task: Task
    data: Prepared
    files: dict[str, bytes]  # what the bundle and every checkpoint hold beside recipe and weights
    decoding_files: dict[str, bytes]  # what only the bundle holds
    course: Course
    epochs: Epochs


class Start:
    """Constructing it refuses a recipe that does not fit the checkpoint. Every rank makes one."""

    def __init__(
        self,
        recipe: Recipe,
        run: RunFolder,
        checkpoint: Checkpoint | None,
        allow_changed_data: bool,
    ) -> None:
        self._run, self._allow_changed_data = run, allow_changed_data
        self._notes: dict[str, Any] = {}
        self._withdrawn: list[str] = []
        self.previous = PreviousRun(checkpoint, run.path, recipe.task) if checkpoint else None
        self.step = checkpoint.record.iteration if checkpoint else 0
        if self.previous:
            self.recipe = self.previous.resolve(recipe)
            # New dev data takes back an early stop.
            if self.previous.has_ended(self.recipe, may_stop_early=not allow_changed_data):
                self._withdraw_changes_to_steps(self.previous)
            self._changes = self.previous.changes(self.recipe)
        else:
            self._check_fresh_start()
            microbatches = recipe.train.microbatches or world_size()
            self.recipe = recipe.with_values("train", microbatches=microbatches)
            self._changes = {}

    def _withdraw_changes_to_steps(self, previous: PreviousRun) -> None:
        """With no step left, the run must go on reporting the values that it was trained with."""
        for key, change in previous.changes(self.recipe).items():
            # Scoring is batched by data.batch_seconds too, and may need a lower one.
            if affects_steps(self.recipe, key) and key != "data.batch_seconds":
                self.recipe = previous.with_trained_value(self.recipe, key)
                self._withdrawn.append(change)

    def note(self, **values: Any) -> None:
        """Give the run's `Course` these values from this start on."""
        self._notes |= values

    def continues_from(self, step: int) -> bool:
        """Whether the run went back to `step` before, and is still trained in the same way."""
        has_gone_back = self.previous is not None and self.previous.course.resumed_from == step
        has_changed = any(affects_steps(self.recipe, key) for key in self._changes)
        return has_gone_back and not has_changed and not self._withdrawn

    def log_changes(self) -> None:
        for change in self._changes.values():
            log.info("Applying a change: %s.", change)
        _warn_of_unused(self._withdrawn)

    def standing_results(self) -> dict[str, Any] | None:
        """The run's results, if it is finished and its inputs are still what they were."""
        run, recipe = self._run, self.recipe
        if not self.previous or self._notes or not self.previous.has_ended(recipe):
            return None
        results = ranks.from_rank_zero(lambda: finishing.results_if_done(run, recipe, self.step))
        if not results:
            return None
        try:
            splits = self._splits
        except InputError as error:
            if any(key.startswith("data.") for key in self._changes):
                raise
            log.warning("the data was not compared with the finished run's: %s", error)
        else:
            changed = self.previous.changed_splits(splits, self._allow_changed_data)
            if "dev" in changed or ranks.from_rank_zero(
                lambda: finishing.is_bundle_outdated(run, splits)
            ):
                log.info("The run's training is done, but it is scored again on changed inputs.")
                return None
        unused = [change for key, change in self._changes.items() if not key.startswith("decode.")]
        _warn_of_unused([*self._withdrawn, *unused])
        log.info("%s is finished; raise train.stop to train on.", run.path)
        return results

    def check_data(self, may_be_absent: bool) -> None:
        """Raise for data that the run cannot go on with. A finished run needs none."""
        if self._allow_changed_data or not self.previous:
            return
        try:
            splits = self._splits
        except InputError:
            if may_be_absent:
                return
            raise
        self.previous.changed_splits(splits, is_allowed=False)

    def set_up(self) -> Setup:
        """Prepare the data and plan the steps. Raises for data that does not fit the run."""
        previous, splits = self.previous, self._splits
        changed = previous.changed_splits(splits, self._allow_changed_data) if previous else set()
        if len(set(ranks.gather(splits.trained_identity()))) > 1:
            raise InputError("the nodes do not have the same data. Give each a copy of the same.")
        features = ranks.each(lambda: extract_features(splits, self._run))
        files = self._asset_files(features["train"], has_changed=bool(changed))
        decoding_files = ranks.each(splits.decoding_files)
        course, epochs = self._plan(features["train"], changed)
        recipe = _with_horizon(self.recipe, course, epochs)
        _warn_of_idle_settings(recipe)
        task = stored_task(recipe, files | decoding_files)
        ranks.each(task.check)
        files |= task_folder_file(recipe) | {DATA: splits.trained_identity()}
        judge = ranks.each(lambda: judge_of_recipe(task, features["dev"].utterances))
        finishing.warn_if_dev_is_too_small(recipe, len(features["dev"].utterances))
        examples = {name: Examples(task, split, judge) for name, split in features.items()}
        if course.rollbacks:
            log.info("After rollbacks, the learning rate is scaled by %g.", course.rate_factor)
        return Setup(
            task, Prepared(examples, splits.identity), files, decoding_files, course, epochs
        )

    @functools.cached_property
    def _splits(self) -> Splits:
        stored = self.previous.files if self.previous else None
        return ranks.each(lambda: read_splits(self.recipe, self._run, stored))

    def _asset_files(self, train: SplitFeatures, has_changed: bool) -> dict[str, bytes]:
        """A run keeps the assets of its first start. Rank zero's serve all, to the last bit."""

        def fit() -> dict[str, bytes]:
            return fit_assets(self._splits.task, train).files()

        if not self.previous:
            return ranks.from_rank_zero(fit)
        if has_changed:
            self.previous.check_tables(ranks.from_rank_zero(fit))
        return finishing.model_files(self.previous.files)

    def _plan(self, train: SplitFeatures, changed: set[str]) -> tuple[Course, Epochs]:
        recipe, previous, batching = self.recipe, self.previous, batching_of(self.recipe)
        durations = batched_seconds(self._splits.task, train)
        sources = train.mixture.sources if train.mixture else ()
        warn_of_overlong(train.utterances, durations, batching)
        new = Course(batchings=((0, batching),), even_steps=True)
        before = course = previous.course if previous else new
        if previous and "train" in changed:
            course = course.on_new_data(previous.record, batching)
            log.info("Epoch %d begins again, on the new data.", previous.record.epoch + 1)
        elif previous and batching != course.batchings[-1][1]:
            course = course.rebatched(previous.record, batching)
            log.info("The rest of the epoch is batched anew; no utterance is repeated or left out.")
        epochs = course.epochs(durations, recipe.seed, sources)
        if course is not before:
            # Older checkpoints lack the figure. It is exact here unless the data has changed too.
            old = before.steps_per_epoch or before.epochs(durations, recipe.seed).steps_per_epoch
            course = course.paced(old, epochs, follows_epochs=recipe.train.stop.unit == "epoch")
        values = {"steps_per_epoch": epochs.steps_per_epoch, **self._notes}
        if "dev" in changed:
            log.warning("the dev set has changed, so earlier scores no longer rank checkpoints.")
            values["dev_changed_at"] = self.step
        return course.model_copy(update=values), epochs

    def _check_fresh_start(self) -> None:
        store = self._run.store
        has_checkpoints = ranks.gather(bool(store.folders()))
        if has_checkpoints[0] or ranks.as_on_rank_zero(any(store.path.glob(f"{ABANDONED}_*"))):
            return  # The run goes back to step 0, so the folder is its own.
        ranks.from_rank_zero(self._run.refuse_if_in_use)
        if any(has_checkpoints):
            raise InputError(
                f"rank 0 finds no checkpoint in {self._run.path}, but another node does. Give "
                "that node --rank 0, or copy the run to this one."
            )


def _warn_of_unused(changes: list[str]) -> None:
    for change in changes:
        log.warning("no step is left for this change to apply to: %s.", change)


def _with_horizon(recipe: Recipe, course: Course, epochs: Epochs) -> Recipe:
    """Record `train.stop` as the schedule's horizon, so that a later, longer stop keeps it."""
    stop, total = recipe.train.stop, recipe.schedule.total
    if stop.unit == "second":
        return recipe
    last = epochs.step_at_end_of(int(stop.count)) if stop.unit == "epoch" else int(stop.count)
    steps_per_epoch = course.schedule_steps_per_epoch or epochs.steps_per_epoch
    end, warmup = course.schedule_position(last), recipe.schedule.warmup
    if ends_in_warmup := end < warmup.steps(steps_per_epoch):
        log.warning(
            "the run ends inside its warm-up of %s, so the rate never reaches optimizer.lr. For a "
            "run this short, lower schedule.warmup.",
            warmup,
        )
    if not total:
        return recipe.with_values("schedule", total=Interval(last, "step"))
    # A change of batching rounds the rest of its epoch to whole steps.
    slack = epochs.steps_per_epoch * course.schedule_pace if course.schedule_step else 0
    is_past_horizon = total.steps(steps_per_epoch) + slack < end
    if isinstance(recipe.schedule, WarmupCosine) and is_past_horizon and not ends_in_warmup:
        log.warning(
            "the schedule ends after %s, and stays at its floor until train.stop. Set "
            "schedule.total to stretch it.",
            total,
        )
    return recipe


def _warn_of_idle_settings(recipe: Recipe) -> None:
    microbatches, size = batching_of(recipe).microbatches, world_size()
    if microbatches % size:
        log.warning(
            "train.microbatches is %d, so some of the %d ranks idle during every step. Set "
            "train.microbatches: %d to keep all of them busy.",
            *(microbatches, size, microbatches + -microbatches % size),
        )
    if recipe.train.precision != "fp32" and not device.on_gpu():
        log.warning("train.precision is %s, but a CPU computes in fp32.", recipe.train.precision)
