"""A recipe's validation."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from ..distributed.ranks import rank_zero_only
from ..tasks import evaluation
from ..tasks.evaluation import ScoredExamples
from ..training.extension import PRIORITY_WRITER, Extension
from ..training.extensions.ema import EMA
from ..training.extensions.graceful_stop import GracefulStop
from ..training.extensions.watchdog import Watchdog
from ..training.reporter import report
from ..training.trainer import Trainer


def was_validated(trainer: Trainer) -> bool:
    return any(name.startswith("dev/") for name in trainer.observation)


@dataclass(eq=False)
class Validation(Extension):
    """Reports `dev/NAME`. A request to stop cuts it short, and the resumed run does it again."""

    priority = PRIORITY_WRITER
    name = "validation"

    model: Any
    dev: ScoredExamples
    stop: GracefulStop
    ema: EMA | None
    watchdog: Watchdog | None

    def __call__(self, trainer: Trainer) -> None:
        if trainer.updater.state.iteration <= self.dev.task.first_stage_steps:
            return  # Such a score is the untrained model's, and must not become the best.
        with self.ema.applied() if self.ema else nullcontext():
            scores = evaluation.validate(self.model, self.dev, self._between_batches)
            preview = rank_zero_only(lambda: evaluation.preview(self.model, self.dev))
            shown = evaluation.on_each_rank(preview) or {}
        reported = {f"dev/{name}": score for name, score in scores.items()}
        for name, value in (reported | shown).items():
            report(name, value)

    def _between_batches(self) -> None:
        if self.watchdog:
            self.watchdog.beat()
        if request := self.stop.agreed_request():
            raise request
