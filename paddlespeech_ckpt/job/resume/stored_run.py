"""What may differ when a run is resumed. Every change is applied or refused, and none ignored."""

import json
from collections.abc import Mapping
from pathlib import Path

from ...assets import SPEAKERS
from ...checkpoint.folder import TRAINER, Checkpoint
from ...config.document import flatten
from ...config.rules import OnResume, describe_change, is_node_local, rule_for
from ...data.identity import differences_of
from ...errors import InputError, abridge
from ...files import native_path, read_lines
from ...recipe.loading import CONFIG, parse_recipe, stored_recipe, stored_values
from ...recipe.task_lookup import find_task
from ...schema import Recipe
from ...terminal import log
from ...tokenizers.phonemes import LEXICON
from ...tokenizers.table import LANGUAGES, TOKENS, read_table
from ..preparation import DATA, Splits, batching_of
from ..time_budget import in_steps
from .history import HISTORY, RunHistory
from .stored_values import ORIGINS, with_stored_values

# These keys say when to end, and how to log, save and score. No step computes anything else.
_OUTSIDE_THE_STEP = (
    *("train.stop", "train.patience", "train.log_every", "train.tensorboard"),
    *("train.hang_timeout", "train.startup_timeout", "train.score_untuned"),
    *("checkpoint.", "decode.", "judge"),
)


def affects_steps(recipe: Recipe, key: str) -> bool:
    """Whether another value of a dotted key gives other weights."""
    return not (key.startswith(_OUTSIDE_THE_STEP) or is_node_local(recipe, key))


class StoredRun:
    """The recipe and the data that a checkpoint was trained with."""

    def __init__(self, checkpoint: Checkpoint, run: Path, task_name: str) -> None:
        self.record = checkpoint.record
        self.files = checkpoint.files
        self._run = run
        self._trainer = checkpoint.skeleton.get(TRAINER, {})
        if CONFIG not in self.files or DATA not in self.files:
            raise InputError(f"{run} holds checkpoints that no recipe wrote. Choose another --out.")
        stored_task_name = stored_values(self.files)["task"]
        if stored_task_name != task_name:
            raise self._refusal([describe_change("task", stored_task_name, task_name)])
        # Parsed again, so that keys added by a later release have their defaults.
        self.recipe: Recipe = stored_recipe(self.files, run)
        self.history = RunHistory.stored_in(self.files, batching_of(self.recipe))

    def model_files(self) -> dict[str, bytes]:
        """The checkpoint's files, without those that only a resume needs."""
        return {name: file for name, file in self.files.items() if name not in (HISTORY, ORIGINS)}

    def resolve(self, recipe: Recipe) -> Recipe:
        """`recipe` with the run's values for the keys that the user does not set.

        Raises for the changes that would make it another run.
        """
        document = with_stored_values(recipe, self.recipe, self.files)
        recipe = parse_recipe(document, find_task(document))
        # These two are settled at the first start, and `null` stands for what was settled.
        microbatches = recipe.train.microbatches or self.recipe.train.microbatches
        recipe = recipe.with_values("train", microbatches=microbatches)
        recipe = recipe.with_values(
            "schedule", total=recipe.schedule.total or self.recipe.schedule.total
        )
        if speed := self.history.measured_speed:
            recipe = in_steps(recipe, speed)
        self._check(recipe)
        return recipe

    def changes(self, recipe: Recipe) -> dict[str, str]:
        """Each key that has another value in `recipe`, with the change in words.

        The mirror is left out: where the run is copied to changes nothing in the run.
        """
        stored = dict(flatten(self.recipe.as_dict()))
        given = dict(flatten(recipe.as_dict()))
        return {
            key: describe_change(key, stored.get(key), given.get(key))
            for key in stored | given
            if stored.get(key) != given.get(key) and not key.startswith("checkpoint.mirror")
        }

    def has_ended(self, recipe: Recipe, may_stop_early: bool = True) -> bool:
        """Whether `recipe` leaves no step to train after this checkpoint."""
        stop = recipe.train.stop
        patience = recipe.train.patience
        best = self._trainer.get("stop_trigger") or {}
        ranking = recipe.checkpoint.retention()
        is_same_metric = (best.get("key"), best.get("mode")) == (ranking.metric, ranking.mode)
        if may_stop_early and patience and is_same_metric and best["misses"] >= patience:
            return True
        if stop.unit == "second":
            return self._trainer["elapsed"][1] >= stop.seconds
        return getattr(self.record, stop.unit) >= stop.count

    def with_trained_value(self, recipe: Recipe, key: str) -> Recipe:
        """`recipe` with a dotted key as it was in training."""
        section, _, rest = key.partition(".")
        stored = getattr(self.recipe, section)
        if section not in ("train", "data"):  # Other sections may have changed their class.
            return recipe.model_copy(update={section: stored})
        name = rest.partition(".")[0]
        return recipe.with_values(section, **{name: getattr(stored, name)})

    def _check(self, recipe: Recipe) -> None:
        changes = self.changes(recipe)
        fixed = [
            text
            for key, text in changes.items()
            if rule_for(recipe, key, OnResume.APPLY) is OnResume.REFUSE
        ]
        if path := getattr(recipe.data, "lexicon", None):
            entries = "".join(read_lines(Path(native_path(str(path))), recipe.data.encoding))
            if entries.encode() != self.files.get(LEXICON):
                fixed.append(f"{path} has other entries")
        elif "data.lexicon" in changes:
            fixed.append(changes["data.lexicon"])
        if fixed:
            raise self._refusal(fixed)

    def changed_splits(self, splits: Splits, is_allowed: bool) -> set[str]:
        """Which of train and dev are not what they were. Raises unless that `is_allowed`."""
        stored = json.loads(self.files[DATA])
        found = {name: differences_of(name, stored[name], splits.identity[name]) for name in stored}
        changed = {name for name, differences in found.items() if differences}
        differences = [text for texts in found.values() for text in texts]
        if changed and not is_allowed:
            dropped = [f"not usable now: {d}" for d in splits.newly_dropped(changed)]
            raise self._refusal(
                differences + dropped[:10], "pass --allow-changed-data to go on with the new data, "
            )
        for difference in differences:
            log.warning("going on with changed data: %s.", difference)
        return changed

    def check_tables(self, files: Mapping[str, bytes]) -> None:
        """Raise if the `files` of new data hold a token, speaker or language that is new."""
        for name in {TOKENS, SPEAKERS, LANGUAGES} & files.keys() & self.files.keys():
            known = set(read_table(self.files[name]))
            if new := [repr(s) for s in read_table(files[name]) if s not in known]:
                raise InputError(
                    f"the new data has {abridge(new, 10)}, which the run's {name} lacks. Take "
                    f"them out, or train a new run with --init-from {self._run}."
                )

    def _refusal(self, differences: list[str], other_cure: str = "") -> InputError:
        listed = "".join(f"\n  {difference}" for difference in differences)
        return InputError(
            f"the run in {self._run} cannot go on with these changes:{listed}\nUndo them to resume "
            f"(its recipe is {self._run / CONFIG}), {other_cure}or train a new run with another "
            "--out."
        )
