"""Train speech models on PaddlePaddle, and never lose a run.

The public names load on first use, so that importing the package does not import Paddle.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_EXPORTS = {
    "checkpoint.keepers": ["KBest", "KLatest"],
    "config.rules": ["OnResume"],
    "config.section": ["Section"],
    "data.batching.batch": ["length_ratio"],
    "errors": ["InputError", "RunError", "Stopped"],
    "inference.loading": ["load_frontend", "load_model"],
    "distributed.ranks": ["rank_zero_only"],
    "tasks.asr": ["AsrTask"],
    "tasks.base": ["Task"],
    "training.extension": [
        "Extension",
        "make_extension",
        "PRIORITY_EDITOR",
        "PRIORITY_READER",
        "PRIORITY_WRITER",
    ],
    "training.extensions.ema": ["EMA"],
    "training.scripts.evaluator": ["StandardEvaluator"],
    "training.extensions.snapshot": ["Snapshot"],
    "training.extensions.tensorboard": ["TensorBoard"],
    "training.extensions.visualizer": ["VisualDL"],
    "training.scripts.platform": ["bind_platform"],
    "training.reporter": ["DictSummary", "Summary", "get_observations", "report", "scope"],
    "training.trainer": ["Trainer"],
    "training.triggers": [
        "BestValueTrigger",
        "EarlyStoppingTrigger",
        "IntervalTrigger",
        "LimitTrigger",
        "TimeTrigger",
        "get_trigger",
    ],
    "training.scripts.updater": ["StandardUpdater"],
    "training.updater": ["UpdaterBase", "UpdaterState"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    except ModuleNotFoundError as error:
        if error.name != "paddle":
            raise
        from .errors import INSTALL_PADDLE

        raise ModuleNotFoundError(INSTALL_PADDLE, name="paddle") from None


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
