"""The line that PaddleSpeech's benchmark scripts parse."""

from typing import TYPE_CHECKING

from ...process.environment import rank
from ...terminal import log
from ..extension import Extension
from ..reporter import numbers_in
from ..triggers import last_iteration
from .averages import Averages

if TYPE_CHECKING:
    from ..trainer import Trainer

STEP_LINE = {"is_step_line": True}  # marks the log records that a progress bar replaces


class LogLine(Extension):
    """Logs each step, or each row of `averages`."""

    may_be_slow = False

    def __init__(self, averages: Averages | None = None) -> None:
        self._averages = averages

    def __call__(self, trainer: "Trainer") -> None:
        row = self._averages.row if self._averages else trainer.observation
        if row is None:
            return
        numbers = numbers_in(row)
        updater = trainer.updater
        last = last_iteration(trainer.stop_trigger, updater)
        step = f"iter: {updater.state.iteration}/{last or '?'}"
        scores = _pop_prefixed(numbers, "dev/", "eval/", keep_prefix=True)
        memory = _pop_prefixed(numbers, "memory/")
        speed = _pop_prefixed(numbers, "speed/")
        reader_cost = speed.get("reader_cost", getattr(updater, "reader_cost", 0.0))
        batch_cost = speed.get("batch_cost", getattr(updater, "batch_cost", 0.0))
        samples = speed.get("samples", getattr(updater, "batch_size", 0))
        losses = ", ".join(_describe(name, value) for name, value in numbers.items())
        message = getattr(updater, "msg", "").strip(", ")
        parts = [
            step,
            "" if message.startswith("Rank:") else f"Rank: {rank()}",
            message or losses,
            f"avg_reader_cost: {reader_cost:.5f} sec",
            f"avg_batch_cost: {batch_cost:.5f} sec",
            f"avg_samples: {round(samples, 2):g}",
            f"avg_ips: {samples / batch_cost if batch_cost else 0:.5f} sequences/sec",
            *(f"{name}: {value:.0f} MB" for name, value in memory.items()),
        ]
        log.info("%s", ", ".join(filter(None, parts)), extra=STEP_LINE)
        if scores:
            # "=" keeps a script that looks for "loss:" from reading a dev loss as a step's.
            listed = ", ".join(f"{name} = {value:.4f}" for name, value in scores.items())
            log.info("Step %d, epoch %d: %s", updater.state.iteration, updater.state.epoch, listed)


def _pop_prefixed(
    numbers: dict[str, float], *prefixes: str, keep_prefix: bool = False
) -> dict[str, float]:
    """Remove from `numbers` those whose names have one of the prefixes, and return them."""
    names = [name for name in numbers if name.startswith(prefixes)]
    return {name if keep_prefix else name.partition("/")[2]: numbers.pop(name) for name in names}


def _describe(name: str, value: float) -> str:
    name = "loss" if name == "main" else name.removeprefix("train/")
    return f"{name}: {value:.6f}" if "loss" in name else f"{name}: {value:.4g}"
