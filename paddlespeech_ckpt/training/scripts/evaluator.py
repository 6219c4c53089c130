"""Validation for a user's own script."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import paddle

from ..extension import PRIORITY_WRITER, Extension
from ..reporter import DictSummary, report, scope
from .updater import call_on

if TYPE_CHECKING:
    from ..trainer import Trainer


class StandardEvaluator(Extension):
    """Reports the mean, over a loader's batches, of whatever `evaluate_core` reports.

    It does not talk to other ranks, so a script may add it on rank zero alone.
    """

    trigger = (1, "epoch")
    priority = PRIORITY_WRITER
    default_name = "validation"

    def __init__(self, model: paddle.nn.Layer, dataloader: Iterable[Any]) -> None:
        self.model = model
        self.models = {"main": model}
        self.dataloader = dataloader

    def evaluate_core(self, batch: Any) -> None:
        """Report the model's loss as `eval/loss`, or each of a dict of losses as `eval/NAME`."""
        output = call_on(self.model, batch)
        losses = output if isinstance(output, Mapping) else {"main": output}
        for name, loss in losses.items():
            report("eval/loss" if name == "main" else f"eval/{name}", loss)

    def evaluate(self) -> dict[str, float]:
        training = [model for model in self.models.values() if model.training]
        summary = DictSummary()
        try:
            for model in training:
                model.eval()
            for batch in self.dataloader:
                observation: dict[str, Any] = {}
                with scope(observation), paddle.no_grad():
                    self.evaluate_core(batch)
                summary.add(observation)
        finally:
            for model in training:
                model.train()
        return summary.compute_mean()

    def __call__(self, trainer: "Trainer | None" = None) -> None:
        for name, value in self.evaluate().items():
            report(name, value)
