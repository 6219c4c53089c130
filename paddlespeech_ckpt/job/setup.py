"""Prepares a start's data and plans its steps."""

import math
from dataclasses import dataclass

from ..config.section import Interval
from ..data.batching.epochs import Epochs
from ..data.batching.examples import batched_seconds
from ..data.features import SplitFeatures
from ..devices import device
from ..distributed import ranks
from ..errors import InputError
from ..inference.judging.opening import judge_of_recipe
from ..process.environment import world_size
from ..recipe.loading import stored_task
from ..recipe.task_copy import TaskCopy
from ..recipe.task_lookup import task_folder_file
from ..schema import Recipe
from ..tasks.base import Task
from ..tasks.evaluation import ScoredExamples
from ..terminal import log
from ..training.optimizers.schedules import WarmupCosine
from .preparation import DATA, batching_of, extract_features, fit_assets, warn_of_overlong
from .resume.history import RunHistory, plan_epochs
from .resume.plan import ResumePlan

_ENOUGH_FOR_DEV = 20  # utterances


@dataclass(frozen=True)
class Setup:
    """All that a Trainer is built from, but for the networks."""

    task: Task  # Its recipe is the run's.
    examples: dict[str, ScoredExamples]  # by split
    data_identity: dict[str, object]  # of each split's content
    files: dict[str, bytes]  # what the bundle and every checkpoint hold beside recipe and weights
    decoding_files: dict[str, bytes]  # what only the bundle holds
    history: RunHistory
    epochs: Epochs


def set_up(plan: ResumePlan) -> Setup:
    """Prepare the data and plan the steps. Raises for data that does not fit the run."""
    splits = plan.splits()
    changed = plan.changed_splits()
    if len(set(ranks.gather(splits.trained_identity()))) > 1:
        raise InputError("the nodes do not have the same data. Give each a copy of the same.")
    features = ranks.each(lambda: extract_features(splits, plan.run))
    train = features["train"]
    files = _asset_files(plan, train, has_data_changed=bool(changed))
    decoding_files = ranks.each(splits.decoding_files)

    durations = batched_seconds(splits.task, train)
    warn_of_overlong(train.utterances, durations, batching_of(plan.recipe))
    sources = train.mixture.sources if train.mixture else ()
    before = (plan.stored.history, plan.stored.record) if plan.stored else None
    history, epochs = plan_epochs(plan.recipe, durations, sources, before, changed)
    history = history.model_copy(update=plan.events)
    if history.rollbacks:
        log.info("After rollbacks, the learning rate is scaled by %g.", history.rate_factor)

    task = stored_task(_with_horizon(plan.recipe, history, epochs), files | decoding_files)
    _warn_of_settings(task.recipe, len(features["dev"].utterances))
    ranks.each(task.check)
    judge = ranks.each(lambda: judge_of_recipe(task, features["dev"].utterances))
    examples = {name: ScoredExamples(task, split, judge) for name, split in features.items()}
    if train.workers() and _may_workers_make_examples(task.recipe):
        examples["train"] = ScoredExamples(task, train, judge, TaskCopy(task.recipe, files))
    return Setup(
        task=task,
        examples=examples,
        data_identity=splits.identity,
        files=files | task_folder_file(task.recipe) | {DATA: splits.trained_identity()},
        decoding_files=decoding_files,
        history=history,
        epochs=epochs,
    )


def _may_workers_make_examples(recipe: Recipe) -> bool:
    """Unless the user asks, only for an accelerator, and only with a built-in task.

    A CPU's step has no core to spare. A user's task may change during the run, as for a curriculum,
    and its copies would not notice.
    """
    if recipe.data.workers:
        return True
    return device.current().is_accelerator and not recipe.has_own_task


def _asset_files(
    plan: ResumePlan, train: SplitFeatures, has_data_changed: bool
) -> dict[str, bytes]:
    """A run keeps the assets of its first start. Rank zero's serve all, to the last bit."""
    task = plan.splits().task

    def fit() -> dict[str, bytes]:
        return fit_assets(task, train).files()

    if not plan.stored:
        return ranks.from_rank_zero(fit)
    if has_data_changed:
        plan.stored.check_tables(ranks.from_rank_zero(fit))
    return plan.stored.model_files()


def _with_horizon(recipe: Recipe, history: RunHistory, epochs: Epochs) -> Recipe:
    """Record `train.stop` as the schedule's horizon, so that a later, longer stop keeps it."""
    stop = recipe.train.stop
    total = recipe.schedule.total
    if stop.unit == "second":
        return recipe
    last = epochs.step_at_end_of(int(stop.count)) if stop.unit == "epoch" else int(stop.count)
    steps_per_epoch = history.schedule_steps_per_epoch or epochs.steps_per_epoch
    end = history.schedule_position(last)
    warmup = recipe.schedule.warmup
    ends_in_warmup = end < warmup.steps(steps_per_epoch)
    if ends_in_warmup:
        log.warning(
            "the run ends inside its warm-up of %s, so the rate never reaches optimizer.lr. For a "
            "run this short, lower schedule.warmup.",
            warmup,
        )
    if not total:
        return recipe.with_values("schedule", total=Interval(last, "step"))
    # A change of batching rounds the rest of its epoch to whole steps.
    slack = epochs.steps_per_epoch * history.schedule_pace if history.schedule_step else 0
    is_past_horizon = total.steps(steps_per_epoch) + slack < end
    if isinstance(recipe.schedule, WarmupCosine) and is_past_horizon and not ends_in_warmup:
        log.warning(
            "the schedule ends after %s, and stays at its floor until train.stop. Set "
            "schedule.total to stretch it.",
            total,
        )
    return recipe


def _warn_of_settings(recipe: Recipe, dev_utterances: int) -> None:
    microbatches = batching_of(recipe).microbatches
    size = world_size()
    if microbatches % size:
        log.warning(
            "train.microbatches is %d, so some of the %d ranks idle during every step. Set "
            "train.microbatches: %d to keep all of them busy.",
            microbatches,
            size,
            math.ceil(microbatches / size) * size,
        )
    precision = recipe.train.precision
    if not device.current().computes_in(precision):
        log.warning("train.precision is %s, but %s computes in fp32.", precision, device.current())
    chooses_by_dev = recipe.checkpoint.keep_best and recipe.metric.startswith("dev/")
    if chooses_by_dev and dev_utterances < _ENOUGH_FOR_DEV:
        log.warning(
            "the dev set is too small to choose the best checkpoint by: with %d utterance(s), that "
            "is mostly chance. Give data.dev at least %d, or set checkpoint.keep_best to 0 to ship "
            "the last step.",
            dev_utterances,
            _ENOUGH_FOR_DEV,
        )
