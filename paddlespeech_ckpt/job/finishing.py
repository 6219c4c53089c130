"""After the last step: choose the model, write its bundle, and score it."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from ..checkpoint import folder
from ..checkpoint.average import average, read_weights
from ..checkpoint.direction import direction_of
from ..checkpoint.folder import Checkpoint
from ..checkpoint.maintenance import examine
from ..checkpoint.retention import Retention, badness, trusted
from ..checkpoint.run_folder import RunFolder
from ..data.batching.examples import Examples
from ..distributed import ranks
from ..errors import DamageError
from ..inference import bundle
from ..recipe.loading import stored_recipe
from ..schema import Recipe
from ..tasks import evaluation
from ..tasks.base import Task
from ..terminal import describe_scores, format_score, log
from ..text.significance import BY_UTTERANCE
from .preparation import DATA, Prepared, Splits
from .resume.history import COURSE
from .resume.stored_values import ORIGINS

_MOST_AVERAGED = 10
_ENOUGH_FOR_DEV = 20  # utterances


def ship(
    run: RunFolder, model: Any, data: Prepared, files: Mapping[str, bytes], ranking: Retention
) -> dict[str, Any]:
    """Write the bundle, and return which steps it is made of and its dev and test scores."""
    steps, product = _choose(run, model, data.examples["dev"], ranking)
    product.files = {**files, DATA: json.dumps(data.identity).encode()}
    ranks.from_rank_zero(lambda: folder.write(run.bundle, product))
    bundle.load_into(model, product)
    scored = [name for name in ("dev", "test") if name in data.examples]
    return {"model": {"steps": steps}} | {n: _scores(model, data.examples[n]) for n in scored}


def score_untuned(model: Any, data: Prepared, is_pretrained: bool) -> dict[str, Any]:
    """The scores before the first step, by split, of a pretrained model or of `--init-from`."""
    task = data.examples["dev"].task
    scores: dict[str, Any] = {}
    untuned = task.create(task.recipe, dataclasses.replace(task.assets, is_untuned=is_pretrained))
    for name in task.recipe.train.score_untuned:
        if name in data.examples:
            split = data.examples[name]
            scores[name] = _scores(model, Examples(untuned, split.features, split.judge))
            scores[name].pop(BY_UTTERANCE, None)
            log.info("Step 0, the untuned model on %s: %s", name, describe_scores(scores[name]))
    return scores


def _scores(model: Any, examples: Examples) -> dict[str, Any]:
    scores = evaluation.assess(model, examples)
    for part in (scores, *scores.get("sets", {}).values()):
        part.pop("errors", None)  # `evaluate` lists them.
        if part is not scores:
            part.pop(BY_UTTERANCE, None)  # `compare` needs those of the bundle's whole sets.
    return scores


def model_files(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """A checkpoint's files, without those that only a resume needs."""
    return {name: content for name, content in files.items() if name not in (COURSE, ORIGINS)}


def results_if_done(run: RunFolder, recipe: Recipe, step: int) -> dict[str, Any] | None:
    """The run's results, if they are of `step`, and `recipe` chooses and decodes the same model."""
    results = run.final_results()
    if not results or results["step"] != step:
        return None
    try:
        bundled = stored_recipe(folder.read(run.bundle).files, run.bundle)
    except DamageError:  # It is then written again.
        return None
    return results if _what_ships(bundled) == _what_ships(recipe) else None


def _what_ships(recipe: Recipe) -> tuple[object, ...]:
    ranking = recipe.checkpoint.retention()
    return ranking.metric, ranking.mode, recipe.as_dict().get("decode")


def warn_if_worse_than_untuned(task: Task, results: Mapping[str, Any]) -> None:
    """Compare by the run's metric, or by the task's if the final scores lack that."""
    ranking = task.recipe.checkpoint.retention()
    default = task.metric_for(task.recipe)
    modes = {ranking.metric or default: ranking.mode}
    modes.setdefault(default, direction_of(default) or "min")
    for split, untuned in results.get("untuned", {}).items():
        for metric, mode in modes.items():
            name = metric.removeprefix("dev/")
            if name not in untuned or name not in results.get(split, {}):
                continue
            tuned = results[split][name]
            if badness(tuned, mode) > badness(untuned[name], mode):
                log.warning(
                    "the tuned model is worse than the untuned one on %s: %s against %s. Keep the "
                    "untuned model, or try a lower optimizer.lr, frozen layers or more data.",
                    split,
                    describe_scores({name: tuned}),
                    format_score(name, untuned[name]),
                )
            break


def warn_if_dev_is_too_small(recipe: Recipe, utterances: int) -> None:
    chooses_by_dev = recipe.checkpoint.keep_best and recipe.metric.startswith("dev/")
    if chooses_by_dev and utterances < _ENOUGH_FOR_DEV:
        log.warning(
            "the dev set is too small to choose the best checkpoint by: with %d utterance(s), that "
            "is mostly chance. Give data.dev at least %d, or set checkpoint.keep_best to 0 to ship "
            "the last step.",
            utterances,
            _ENOUGH_FOR_DEV,
        )


def is_bundle_outdated(run: RunFolder, splits: Splits) -> bool:
    """Whether the results come from another test set, word list or language model."""
    files = folder.read(run.bundle, weights_only=True).files
    if json.loads(files[DATA]).get("test") != splits.identity.get("test"):
        return True
    current = splits.decoding_files()
    return any(files.get(name) != content for name, content in current.items())


def _choose(
    run: RunFolder, model: Any, dev: Examples, ranking: Retention
) -> tuple[list[int], Checkpoint]:
    """The mean of the best checkpoints if it beats the very best on dev, and else that one."""

    metric = ranking.metric or ""

    def read_candidates() -> list[tuple[list[int], Checkpoint]]:
        path, why = bundle.best_or_latest(run.store, ranking)
        single = bundle.main_weights(read_weights(path))
        log.info("%s is the %s.", path.name, why)
        best = ranking.best_of(trusted(run.store.records()))[:_MOST_AVERAGED]
        sound = sorted(
            (r.iteration, p) for r in best if not examine(p := run.store.path / r.name).problem
        )
        candidates = [([single.record.iteration], single)]
        if len(sound) > 1 and metric.startswith("dev/"):
            mean = bundle.main_weights(average([path for _, path in sound]))
            candidates.append(([step for step, _ in sound], mean))
        return candidates

    def dev_badness(candidate: tuple[list[int], Checkpoint]) -> tuple[float, float]:
        bundle.load_into(model, candidate[1])
        scores = evaluation.validate(model, dev)
        value = scores[metric.removeprefix("dev/")]
        log.info("Steps %s give %s = %.4f.", candidate[0], ranking.metric, value)
        return badness(value, ranking.mode), scores.get("loss", 0)

    candidates = ranks.from_rank_zero(read_candidates)
    return min(candidates, key=dev_badness) if len(candidates) > 1 else candidates[0]
