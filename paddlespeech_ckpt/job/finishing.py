"""After the last step: choose the model, write its bundle, and score it."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Any

from ..checkpoint import folder
from ..checkpoint.average import average, read_weights
from ..checkpoint.direction import direction_of
from ..checkpoint.folder import Checkpoint
from ..checkpoint.maintenance import examine
from ..checkpoint.retention import Retention, badness, trusted
from ..checkpoint.run_folder import CONFIG, RunFolder
from ..checkpoint.store import step_of
from ..distributed import ranks
from ..inference import bundle
from ..tasks import evaluation
from ..tasks.base import Task
from ..tasks.evaluation import ScoredExamples
from ..terminal import describe_scores, format_score, log
from ..text.significance import BY_UTTERANCE
from ..training.state.open_run import for_sharing
from .preparation import DATA
from .run_state import RunState
from .setup import Setup

_MOST_AVERAGED = 10


def ship(run: RunFolder, model: Any, setup: Setup, state: RunState) -> dict[str, Any]:
    """Write the bundle, and return which steps it is made of and its dev and test scores."""
    steps = _choose(run, model, setup.examples["dev"], state.retention())
    files = {
        **setup.files,
        **setup.decoding_files,
        CONFIG: state.recipe.as_yaml().encode(),
        DATA: json.dumps(setup.data_identity).encode(),
    }

    def write() -> None:
        folder.write(run.bundle, dataclasses.replace(_weights_of(run, steps), files=files))

    ranks.from_rank_zero(write)
    _load(model, lambda: folder.read(run.bundle))
    results: dict[str, Any] = {"model": {"steps": steps}}
    for name in ("dev", "test"):
        if name in setup.examples:
            results[name] = _scores(model, setup.examples[name])
    return results


def score_untuned(model: Any, setup: Setup, is_pretrained: bool) -> dict[str, Any]:
    """The scores before the first step, by split, of a pretrained model or of `--init-from`."""
    task = setup.task
    scores: dict[str, Any] = {}
    untuned = task.create(task.recipe, dataclasses.replace(task.assets, is_untuned=is_pretrained))
    for name in task.recipe.train.score_untuned:
        if name in setup.examples:
            split = setup.examples[name]
            scores[name] = _scores(model, ScoredExamples(untuned, split.features, split.judge))
            scores[name].pop(BY_UTTERANCE, None)
            log.info("Step 0, the untuned model on %s: %s", name, describe_scores(scores[name]))
    return scores


def _scores(model: Any, examples: ScoredExamples) -> dict[str, Any]:
    scores = evaluation.assess(model, examples)
    for part in (scores, *scores.get("sets", {}).values()):
        part.pop("errors", None)  # `evaluate` lists them.
        if part is not scores:
            part.pop(BY_UTTERANCE, None)  # `compare` needs those of the bundle's whole sets.
    return scores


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


def _choose(run: RunFolder, model: Any, dev: ScoredExamples, ranking: Retention) -> list[int]:
    """The steps of the best checkpoints if their mean beats the very best on dev, else that one."""
    metric = ranking.metric or ""

    def find_candidates() -> list[list[int]]:
        path, why = bundle.best_or_latest(run.store, ranking)
        log.info("%s is the %s.", path.name, why)
        best = ranking.best_of(trusted(run.store.records()))[:_MOST_AVERAGED]
        sound = [r.iteration for r in best if not examine(run.store.path / r.name).problem]
        candidates = [[step_of(path)]]
        if len(sound) > 1 and metric.startswith("dev/"):
            candidates.append(sorted(sound))
        return candidates

    def dev_badness(steps: list[int]) -> tuple[float, float]:
        _load(model, lambda: _weights_of(run, steps))
        scores = evaluation.validate(model, dev)
        value = scores[metric.removeprefix("dev/")]
        log.info("Steps %s give %s = %.4f.", steps, ranking.metric, value)
        return badness(value, ranking.mode), scores.get("loss", 0)

    candidates = ranks.from_rank_zero(find_candidates)
    return min(candidates, key=dev_badness) if len(candidates) > 1 else candidates[0]


def _weights_of(run: RunFolder, steps: list[int]) -> Checkpoint:
    """The model of one step, or the mean of several."""
    paths = [path for path in run.store.folders() if step_of(path) in steps]
    return bundle.main_weights(average(paths) if len(paths) > 1 else read_weights(paths[0]))


def _load(model: Any, read: Callable[[], Checkpoint]) -> None:
    """Rank zero reads the weights, and every rank gets them one tensor at a time."""
    weights = ranks.from_rank_zero(lambda: for_sharing(read()))
    assert weights
    bundle.load_into(model, weights)
