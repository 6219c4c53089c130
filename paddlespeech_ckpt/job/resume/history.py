"""A run's history: the changes that its recipe alone does not show.

Every checkpoint stores it as `course.json`. With it, a step's batches and learning rate are still
functions of the step after a change of batch size, new data or a rollback.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from ...checkpoint.folder import Record
from ...data.batching.epochs import Epochs
from ...data.batching.plan import Batching
from ...schema import Recipe
from ...terminal import log
from ..preparation import batching_of
from ..time_budget import Speed

HISTORY = "course.json"


class RunHistory(BaseModel):
    model_config = ConfigDict(frozen=True)

    # Where training on the current data began, and each batching since, by the step it follows.
    first_epoch: int = 0
    batchings: tuple[tuple[int, Batching], ...]
    steps_per_epoch: int | None = None  # with the latest batching
    even_steps: bool = False  # as in `StepPlan`. A run keeps the order that it began with.
    # The schedule counts steps of the first batching. It stood at `schedule_step` when the latest
    # batching began, and now moves on by `schedule_pace` with each step.
    schedule_steps_per_epoch: int | None = None  # None until the batching first changes
    schedule_step: float = 0
    schedule_pace: float = 1
    dev_changed_at: int = -1  # scores up to this step come from another dev set
    untuned: dict[str, Any] = {}  # the pretrained model's scores at step 0, by split
    measured_speed: Speed | None = None  # by which a time in `train.stop` is turned into steps
    rollbacks: int = 0
    rate_factor: float = 1  # by which the rollbacks have lowered the learning rate
    resumed_from: int | None = None  # the `--resume-from` that has been carried out

    @classmethod
    def stored_in(cls, files: Mapping[str, bytes], batching: Batching) -> "RunHistory":
        """A checkpoint's history. One without that file has always had `batching`."""
        if HISTORY in files:
            return cls.model_validate_json(files[HISTORY])
        return cls(batchings=((0, batching),))

    def epochs(
        self, durations: np.ndarray, seed: int, sources: Sequence[tuple[int, float]] = ()
    ) -> Epochs:
        """The steps to come, for training utterances of these `durations` and `sources`."""
        (first_step, first), *later = self.batchings
        epochs = Epochs(
            durations,
            seed,
            first,
            first_step,
            self.first_epoch,
            sources=sources,
            even_steps=self.even_steps,
        )
        for step, batching in later:
            epochs = epochs.rebatched(step, batching)
        return epochs

    def schedule_position(self, step: int) -> float:
        """The step of the schedule that gives `step` its learning rate."""
        return max(1, self.schedule_step + (step - self.batchings[-1][0]) * self.schedule_pace)

    def rebatched(self, at: Record, batching: Batching) -> "RunHistory":
        """The history that goes on from a checkpoint with another batching."""
        return self._from(at, batchings=(*self.batchings, (at.iteration, batching)))

    def on_new_data(self, at: Record, batching: Batching) -> "RunHistory":
        """The history that begins a checkpoint's epoch again, on other data."""
        return self._from(at, batchings=((at.iteration, batching),), first_epoch=at.epoch)

    def paced(self, old_steps_per_epoch: int, epochs: Epochs, follows_epochs: bool) -> "RunHistory":
        """Fit the schedule to a new number of steps in an epoch, and say what that does."""
        unit = self.schedule_steps_per_epoch or old_steps_per_epoch
        pace = unit / epochs.steps_per_epoch if follows_epochs else 1
        if follows_epochs:
            effect = "The schedule follows the epochs, as train.stop does, and ends when it did."
        else:
            effect = "The schedule follows the steps, and ends at the same step as before."
        log.info(
            "An epoch had %d steps, and now has %d. %s",
            old_steps_per_epoch,
            epochs.steps_per_epoch,
            effect,
        )
        return self.model_copy(update={"schedule_steps_per_epoch": unit, "schedule_pace": pace})

    def _from(self, at: Record, **changes: object) -> "RunHistory":
        position = self.schedule_position(at.iteration)
        return self.model_copy(update={"schedule_step": position, **changes})


def plan_epochs(
    recipe: Recipe,
    durations: np.ndarray,
    sources: Sequence[tuple[int, float]],
    before: tuple[RunHistory, Record] | None,
    changed_splits: Collection[str],
) -> tuple[RunHistory, Epochs]:
    """Return the run's history from this start on, and the batches of its steps.

    Args:
        recipe: The resolved recipe.
        durations: How much of each training utterance goes into a batch.
        sources: The size and the weight of each source, if the training set is a mixture.
        before: The history and the record of the checkpoint that the run goes on from.
        changed_splits: Which of train and dev differ from that checkpoint's.
    """
    batching = batching_of(recipe)
    if not before:
        history = RunHistory(batchings=((0, batching),), even_steps=True)
        epochs = history.epochs(durations, recipe.seed, sources)
        return history.model_copy(update={"steps_per_epoch": epochs.steps_per_epoch}), epochs
    stored, record = before
    history = stored
    if "train" in changed_splits:
        history = stored.on_new_data(record, batching)
        log.info("Epoch %d begins again, on the new data.", record.epoch + 1)
    elif batching != stored.batchings[-1][1]:
        history = stored.rebatched(record, batching)
        log.info("The rest of the epoch is batched anew; no utterance is repeated or left out.")
    epochs = history.epochs(durations, recipe.seed, sources)
    if history is not stored:
        # Where the figure was not stored, this one is exact unless the data has changed too.
        steps = stored.steps_per_epoch or stored.epochs(durations, recipe.seed).steps_per_epoch
        history = history.paced(steps, epochs, follows_epochs=recipe.train.stop.unit == "epoch")
    values = {"steps_per_epoch": epochs.steps_per_epoch}
    if "dev" in changed_splits:
        log.warning("the dev set has changed, so earlier scores no longer rank checkpoints.")
        values["dev_changed_at"] = record.iteration
    return history.model_copy(update=values), epochs
