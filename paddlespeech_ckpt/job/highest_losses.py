"""After the last step: lists the training utterances with the highest loss for their length."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checkpoint.run_folder import RunFolder
from ..data.batching.batch import Batch
from ..data.screening import Dropped
from ..data.utterance import Utterance
from ..devices import randomness
from ..distributed import ranks
from ..errors import ReadError, RunError
from ..files import write_text
from ..process.environment import rank, world_size
from ..redaction import without_secrets
from ..tasks import evaluation
from ..tasks.base import named_losses
from ..tasks.evaluation import ScoredExamples
from ..terminal import log
from ..training.extensions.culprits import Culprits, times_usual
from ..training.reporter import to_float

_SCORED_SHARE = 0.1  # of the audio that the run has trained on
_FEWEST_SCORED = 10  # Fewer do not show what a usual loss is.
_LISTED = 100
_NAMED_IN_LOG = 5


def list_highest_losses(
    run: RunFolder, model: Any, train: ScoredExamples, culprits: Culprits, step: int
) -> None:
    """Compute the loss of each suspect by itself, without augmentation, and write the highest."""
    numbers = _affordable(culprits, train.utterances)
    losses: dict[int, float] = {}
    if len(numbers) >= _FEWEST_SCORED:
        own = ranks.each(lambda: _losses(model, train, numbers[rank() :: world_size()], step))
        losses = {number: loss for part in ranks.gather(own) for number, loss in part.items()}
    scored = [(train.utterances[number], losses[number]) for number in sorted(losses)]
    ranks.from_rank_zero(lambda: _write(run, scored))


def _affordable(culprits: Culprits, utterances: Sequence[Utterance]) -> list[int]:
    numbers = culprits.suspects()
    seconds = np.cumsum([utterances[number].seconds for number in numbers])
    return numbers[: np.searchsorted(seconds, _SCORED_SHARE * culprits.seconds)]


def _losses(model: Any, train: ScoredExamples, numbers: list[int], step: int) -> dict[int, float]:
    """The model is trained by now, so no failure here may end the run."""
    task = train.task
    # A user's loss may need the step. A built-in GAN would take it for a call to its discriminator.
    extra = {"step": step} if task.recipe.has_own_task else {}

    def loss_of(batch: Batch) -> float:
        return to_float(named_losses(task.loss(model, batch | extra))["loss"])

    losses = {}
    for number in numbers:
        if task.reject(train.utterances[number], 1.0):  # Those in shards were never screened.
            continue
        randomness.reseed("evaluation", number)
        try:
            losses[number] = evaluation.on_batch(model, task, train.batch([number]), loss_of)
        except Exception as error:
            is_damaged = isinstance(error, RunError) and not isinstance(error, ReadError)
            if not (is_damaged and train.utterances[number].packed):
                log.warning("the list of the highest losses is incomplete: %s", error)
                break
    return losses


def _write(run: RunFolder, scored: Sequence[tuple[Utterance, float]]) -> None:
    if not scored:
        run.highest_losses.unlink(missing_ok=True)
        return
    finite = np.array([(u.seconds, loss) for u, loss in scored if math.isfinite(loss)])
    ranked = [(u, loss, times_usual(loss, u.seconds, finite)) for u, loss in scored]
    ranked.sort(key=lambda entry: -entry[2])
    rows = [_row(*entry) for entry in ranked[:_LISTED]]
    write_text(run.highest_losses, "".join(f"{json.dumps(row)}\n" for row in rows))
    log.info("The highest losses for their length follow. %s has more.", run.highest_losses)
    for utterance, loss, ratio in ranked[:_NAMED_IN_LOG]:
        comparison = f", {ratio:.1f} times the usual" if math.isfinite(ratio) else ""
        log.info("  %s", Dropped(utterance, f"{loss:.4g}{comparison}"))


def _row(utterance: Utterance, loss: float, ratio: float) -> dict[str, Any]:
    """JSON has no NaN, so a loss that is not finite is null."""
    is_finite = math.isfinite(loss)
    return {
        "id": without_secrets(utterance.id),
        "loss": round(loss, 4) if is_finite else None,
        "times_usual": round(ratio, 2) if is_finite else None,
        "text": utterance.text,
        "file": without_secrets(utterance.source),
        "line": utterance.line,
    }
