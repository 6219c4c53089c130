"""A finished run is left as it is, unless its model would now be chosen or scored otherwise."""

import json
from typing import Any

from ...checkpoint import folder
from ...checkpoint.run_folder import RunFolder
from ...distributed import ranks
from ...errors import DamageError, InputError
from ...recipe.loading import stored_recipe
from ...schema import Recipe
from ...terminal import log
from ..preparation import DATA, Splits
from .plan import ResumePlan, warn_of_unused


def standing_results(plan: ResumePlan) -> dict[str, Any] | None:
    """The run's results, if it is finished and its inputs are still what they were."""
    if not plan.stored or plan.events or not plan.stored.has_ended(plan.recipe):
        return None
    results = ranks.from_rank_zero(lambda: _stored_results(plan))
    if not results:
        return None
    if _has_other_inputs(plan):
        log.info("The run's training is done, but it is scored again on changed inputs.")
        return None
    unused = [change for key, change in plan.changes.items() if not key.startswith("decode.")]
    warn_of_unused([*plan.unused_changes, *unused])
    log.info("%s is finished; raise train.stop to train on.", plan.run.path)
    return results


def _stored_results(plan: ResumePlan) -> dict[str, Any] | None:
    """The results, if they are of the plan's step, and its recipe ships the same model."""
    run = plan.run
    results = run.final_results()
    if not results or results["step"] != plan.step:
        return None
    try:
        bundled = stored_recipe(folder.read(run.bundle).files, run.bundle)
    except DamageError:  # It is then written again.
        return None
    return results if _what_ships(bundled) == _what_ships(plan.recipe) else None


def _what_ships(recipe: Recipe) -> tuple[object, ...]:
    ranking = recipe.checkpoint.retention()
    return ranking.metric, ranking.mode, recipe.as_dict().get("decode")


def _has_other_inputs(plan: ResumePlan) -> bool:
    try:
        splits = plan.splits()
    except InputError as error:
        if any(key.startswith("data.") for key in plan.changes):
            raise
        log.warning("the data was not compared with the finished run's: %s", error)
        return False
    if "dev" in plan.changed_splits():
        return True
    return ranks.from_rank_zero(lambda: _is_bundle_outdated(plan.run, splits))


def _is_bundle_outdated(run: RunFolder, splits: Splits) -> bool:
    """Whether the results come from another test set, word list or language model."""
    files = folder.read(run.bundle, weights_only=True).files
    if json.loads(files[DATA]).get("test") != splits.identity.get("test"):
        return True
    current = splits.decoding_files()
    return any(files.get(name) != content for name, content in current.items())
