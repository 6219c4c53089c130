"""After the last step: choose the model, write its bundle, and score it."""

import math
from collections.abc import Mapping
from typing import Any

from ..checkpoint import folder
from ..checkpoint.average import average, read_weights
from ..checkpoint.folder import Checkpoint
from ..checkpoint.maintenance import examine
from ..checkpoint.retention import badness
from ..errors import DamageError
from ..runtime import ranks
from ..tasks import evaluation
from ..tasks.examples import Examples
from ..terminal import log
from . import bundle
from .loading import stored_task
from .run_folder import RunFolder
from .schema import Recipe, TrainSettings

_MOST_AVERAGED = 10


def ship(
    run: RunFolder, model: Any, examples: Mapping[str, Examples], files: Mapping[str, bytes]
) -> dict[str, Any]:
    """Write the bundle, and return which steps it is made of and its dev and test scores."""
    steps, product = _choose(run, model, examples["dev"])
    product.files = dict(files)
    ranks.from_rank_zero(lambda: folder.write(run.bundle, product))
    bundle.load_into(model, product)
    results: dict[str, Any] = {"model": {"steps": steps}}
    for name in ("dev", "test"):
        if name in examples:
            results[name] = evaluation.assess(model, examples[name])
            results[name].pop("errors", None)  # `evaluate` lists them
    return results


def standing_results(run: RunFolder, newest: Checkpoint, recipe: Recipe) -> dict[str, Any] | None:
    """The run's results, if `recipe` leaves nothing to do."""
    results = run.final_results()
    if not (results and _has_stopped(newest, recipe.train, results)):
        return None
    try:
        bundled = stored_task(folder.read(run.bundle).files, run.bundle).recipe
    except DamageError:  # it is then written again
        return None
    return results if bundled.as_dict().get("decode") == recipe.as_dict().get("decode") else None


def _has_stopped(newest: Checkpoint, train: TrainSettings, results: dict[str, Any]) -> bool:
    if results["step"] != newest.record.iteration:
        return False
    if "patience" in results:  # it stopped early, and would again unless given more
        return (train.patience or math.inf) <= results["patience"]
    if train.stop.unit == "second":
        return newest.skeleton[folder.TRAINER]["elapsed"][1] >= train.stop.seconds
    return getattr(newest.record, train.stop.unit) >= train.stop.count


def _choose(run: RunFolder, model: Any, dev: Examples) -> tuple[list[int], Checkpoint]:
    """The mean of the best checkpoints if it beats the very best on dev, and else that one."""
    ranking = dev.task.recipe.checkpoint.retention()

    def read_candidates() -> list[tuple[list[int], Checkpoint]]:
        path, why = bundle.best_or_latest(run.store, ranking)
        single = bundle.product_of(read_weights(path))
        log.info("%s is the %s.", path.name, why)
        best = ranking.best_of(run.store.records())[:_MOST_AVERAGED]
        sound = sorted(
            (r.iteration, p) for r in best if not examine(p := run.store.path / r.name).problem
        )
        candidates = [([single.record.iteration], single)]
        if len(sound) > 1 and ranking.metric.startswith("dev/"):
            mean = bundle.product_of(average([path for _, path in sound]))
            candidates.append(([step for step, _ in sound], mean))
        return candidates

    def dev_badness(candidate: tuple[list[int], Checkpoint]) -> tuple[float, float]:
        bundle.load_into(model, candidate[1])
        scores = evaluation.validate(model, dev)
        value = scores[ranking.metric.removeprefix("dev/")]
        log.info("Steps %s give %s = %.4f.", candidate[0], ranking.metric, value)
        return badness(value, ranking.mode), scores.get("loss", 0)

    candidates = ranks.from_rank_zero(read_candidates)
    return min(candidates, key=dev_badness) if len(candidates) > 1 else candidates[0]
