"""An extension as a Trainer holds it, and how ranks with different extensions stay in step."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ..devices import device
from ..devices.spans import span
from ..distributed import ranks
from ..fault_points import Point, reach
from .speed.stopwatch import EXTENSION
from .triggers import Trigger, follows_progress, never

if TYPE_CHECKING:
    from .trainer import Trainer


@dataclass
class Entry:
    name: str
    extension: Any
    trigger: Trigger
    priority: int
    decided_by_rank_zero: bool = False  # whether all ranks follow the trigger of rank zero
    is_on_all_ranks: bool = True
    needs_keep_alive: bool = False  # although it is on all ranks

    def run_if_due(self, trainer: "Trainer") -> None:
        """Call the extension if its trigger fires. Every rank has to call this."""
        is_due = bool(self.trigger(trainer))
        if self.decided_by_rank_zero:
            is_due = ranks.as_on_rank_zero(is_due)
        with self._waiting_for_other_ranks(is_due):
            if is_due:
                with span(EXTENSION + self.name, is_traced=False):
                    step = trainer.updater.state.iteration
                    reach(Point.RUN_EXTENSION, step=step, name=self.name)
                    self.extension(trainer)

    def _waiting_for_other_ranks(self, is_due: bool) -> AbstractContextManager[None]:
        if not self.is_on_all_ranks:  # A rank without the extension cannot know when it is due.
            return ranks.keep_alive()
        if is_due and self.needs_keep_alive:
            return ranks.keep_alive(until_first_collective=True)
        return nullcontext()


class _Summary(NamedTuple):
    """What a rank tells the others about one of its extensions."""

    priority: int
    follows_progress: bool
    may_be_slow: bool


def reconcile(own: dict[str, Entry]) -> dict[str, Entry]:
    """Make the ranks agree on their extensions.

    Args:
        own: this rank's entries by name.

    Returns:
        The entries of all ranks, in the same order on every rank. For an extension that this rank
        does not have, the entry does nothing.
    """
    by_rank = ranks.gather({name: _summarise(entry) for name, entry in own.items()})
    entries = {}
    for name in dict.fromkeys(name for listed in by_rank for name in listed):
        summaries = [listed[name] for listed in by_rank if name in listed]
        entry = own.get(name) or Entry(name, never, never, 0)
        entry.priority = summaries[0].priority
        entry.is_on_all_ranks = len(summaries) == len(by_rank)
        # A trigger that reads a clock or a metric may fire on one rank and not on another.
        triggers_agree = all(summary.follows_progress for summary in summaries)
        entry.decided_by_rank_zero = entry.is_on_all_ranks and not triggers_agree
        # On CPUs, an extension's own calls to paddle.distributed would use the same group as the
        # heartbeats, so there can be none.
        may_be_slow = any(summary.may_be_slow for summary in summaries)
        entry.needs_keep_alive = may_be_slow and device.current().is_accelerator
        entries[name] = entry
    return entries


def _summarise(entry: Entry) -> _Summary:
    may_be_slow = getattr(entry.extension, "may_be_slow", True)
    return _Summary(entry.priority, follows_progress(entry.trigger), may_be_slow)
