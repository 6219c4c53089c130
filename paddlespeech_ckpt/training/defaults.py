"""The extensions that every Trainer gets by default."""

from typing import TYPE_CHECKING

from ..devices import randomness
from ..distributed import ranks
from ..errors import InputError
from .extension import PRIORITY_SNAPSHOT, Extension
from .extensions.divergence import DivergenceMonitor
from .extensions.graceful_stop import GracefulStop
from .extensions.log_line import LogLine
from .extensions.memory import MemoryReport
from .extensions.profiler import Profiler
from .extensions.snapshot import Snapshot

if TYPE_CHECKING:
    from .trainer import Trainer


class _Reseed(Extension):
    """Reseeds Paddle 2.6 before each snapshot, since it can save only its generator's seed."""

    name = "_reseed"  # Checkpoints store this name.
    priority = PRIORITY_SNAPSHOT + 1
    may_be_slow = False

    def __call__(self, trainer: "Trainer") -> None:
        randomness.advance_paddle_seed()


def add_default_extensions(trainer: "Trainer", profiler: Profiler | None) -> None:
    """Add the default extensions that `trainer` does not have yet. Every rank has to call this."""
    _add_missing(trainer, MemoryReport, LogLine)
    if profiler:
        trainer.extend(profiler)
    if _add_snapshot_of_other_ranks(trainer):
        _add_missing(trainer, GracefulStop, DivergenceMonitor)
        if not randomness.paddle_state_is_complete():
            trainer.extend(_Reseed())


def _add_missing(trainer: "Trainer", *classes: type[Extension]) -> None:
    for extension_class in classes:
        present = [entry.extension for entry in trainer.extensions.values()]
        if not any(isinstance(extension, extension_class) for extension in present):
            trainer.extend(extension_class())


def _add_snapshot_of_other_ranks(trainer: "Trainer") -> bool:
    """Scripts often add a Snapshot on rank zero alone, but every rank needs one to resume.

    Returns whether any rank has a Snapshot.
    """
    own = [entry for entry in trainer.extensions.values() if isinstance(entry.extension, Snapshot)]
    if len(own) > 1:
        raise InputError(
            "a Trainer takes one Snapshot. Give it keep_best, keep_every or a callable trigger."
        )
    by_rank = ranks.gather([(entry.name, entry.priority) for entry in own])
    found = [snapshot for snapshots in by_rank for snapshot in snapshots]
    if found and not own:
        name, priority = max(found)
        trainer.extend(Snapshot(), name, priority=priority)
    return bool(found)
