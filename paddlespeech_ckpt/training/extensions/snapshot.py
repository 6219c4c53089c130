"""Saves the run from rank zero, and resumes it on every rank."""

import dataclasses
import math
from collections.abc import Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any

import numpy as np
import paddle
from paddle.base.framework import EagerParamBase

from ... import __version__
from ...checkpoint import folder, tree
from ...checkpoint.direction import Mode, direction_of
from ...checkpoint.folder import TRAINER, Checkpoint, Record
from ...checkpoint.frozen import FrozenWeights
from ...checkpoint.retention import Retention
from ...checkpoint.store import Store
from ...checkpoint.writer import Writer
from ...devices import device
from ...devices.spans import span
from ...devices.staging import Staging
from ...distributed import ranks
from ...errors import Diverged, DoesNotFit
from ...process.environment import rank, threads, world_size
from ...terminal import log
from .. import stateful
from ..extension import PRIORITY_SNAPSHOT, Extension
from ..reporter import numbers_in
from ..state import updater_state
from ..state.attachments import Attachments
from ..state.frozen_weights import frozen_weights
from ..state.open_run import OpenRun
from ..triggers import IntervalTrigger, TimeTrigger, Trigger
from .divergence import DivergenceMonitor

if TYPE_CHECKING:
    from ..trainer import Trainer


class Snapshot(Extension):
    """Keeps the latest `max_size` checkpoints, the `keep_best` by `metric`, and the milestones.

    The last step is always saved, and so is a step after which an extension fails. Unless the
    trigger is a time, a save also comes after `max_unsaved` seconds without one.
    `snapshot_on_error` also saves when a step fails; `pdz` adds a file for PaddleSpeech's scripts.
    """

    trigger = (1, "epoch")
    priority = PRIORITY_SNAPSHOT
    name = "snapshot"

    def __init__(
        self,
        max_size: int = 5,
        snapshot_on_error: bool = False,
        *,
        keep_best: int = 0,
        metric: str | None = None,
        mode: Mode | None = None,
        keep_every: tuple[int, str] | None = None,
        pdz: bool = False,
        max_unsaved: float | None = 15 * 60,
    ) -> None:
        mode = mode or direction_of(metric or "") or "min"
        self.retention = Retention(max_size, keep_best, metric, mode, keep_every)
        self._milestone = IntervalTrigger(*keep_every) if keep_every else None
        self._snapshot_on_error = snapshot_on_error
        self._pdz = pdz
        self._max_unsaved = max_unsaved or math.inf
        self._saved_at = 0.0  # on the trainer's clock
        self._staging = Staging()
        self._frozen: FrozenWeights | None = None
        self.run: OpenRun | None = None  # from `restore` on
        self._writer: Writer | None = None  # on rank zero
        self._place: dict[str, Any] | None = None
        self._saved_step: int | None = None  # None until the run has started
        self._best: list[Record] = []  # counting a save that is in flight
        self._healthy = 0  # the newest saved step whose weights went on to give a normal loss
        self._unconfirmed = 0  # the newest saved step that was not suspect
        self._is_incomplete = False  # whether extensions still have to see the saved step

    def restore(self, trainer: "Trainer") -> None:
        """The Trainer calls this before any extension is initialised."""
        self._open(trainer)
        assert self.run
        extensions = (entry.extension for entry in trainer.extensions.values())
        self._monitor = next(e for e in extensions if isinstance(e, DivergenceMonitor))
        self._attachments = Attachments(trainer.updater)
        checkpoint = self.run.take_checkpoint()
        if checkpoint:
            self._load(trainer, checkpoint)
        ranks.from_rank_zero(lambda: self._begin_writing(checkpoint.record if checkpoint else None))

    def _open(self, trainer: "Trainer") -> None:
        self.run = OpenRun(trainer.out)
        self.run.find_healthy()

    def _close(self) -> None:
        if self.run:
            self.run.close()

    def _files(self) -> dict[str, bytes]:
        """What a checkpoint holds beside the state."""
        return {}

    def _is_copied_later(self, path: str, tensor: Any) -> bool:
        """Whether a tensor stays unchanged until somebody calls `wait_for_copy`."""
        return False

    def _copy(self, live: dict[str, Any]) -> dict[str, np.ndarray]:
        later = {path for path, value in live.items() if self._is_copied_later(path, value)}
        return self._staging.copy(live, later)

    def _is_state_at_hand(self, error: BaseException) -> bool:
        """Whether rank zero has all that a save needs after `error`."""
        return True

    def _split(self, updater: Any, rest: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return tree.split(updater_state.export(updater) | rest)

    def _trainer_state(self, stored: Any) -> Any:
        """The stored state of the trainer and its extensions, in the form that they take."""
        return updater_state.as_tensors(stored)

    def _begin_writing(self, resumed: Record | None) -> None:
        assert self.run
        self.run.abandon_after(resumed.iteration if resumed else 0)
        self._writer = Writer(self.run.store, self.retention, self._pdz, self.run.note_save)
        records = self.run.store.records()
        self._best = self.retention.best_of(records)
        if resumed:
            self._unconfirmed = resumed.iteration
            # A finished run may have pruned it, and then has only the resume point to go back to.
            is_there = any(record.iteration == resumed.last_healthy for record in records)
            self._healthy = resumed.last_healthy if is_there else resumed.iteration

    def _load(self, trainer: "Trainer", checkpoint: Checkpoint) -> None:
        updater = trainer.updater
        state = checkpoint.state()
        record = checkpoint.record
        updater_state.restore(updater, state)
        updater_state.load_own_files(updater, checkpoint.files)
        updater.state.iteration = record.iteration
        updater.state.epoch = record.epoch
        log.info("Resuming from step %d (epoch %d).", record.iteration, record.epoch)
        self._place = {}
        if rest := self._trainer_state(state.get(TRAINER)):
            self._attachments.set_state_dict(rest["attachments"])
            trainer.set_state_dict(rest)
            self._place = _own_place(rest["places"])
            self._is_incomplete = bool(rest["waiting"])
            _note_other_setup(rest["setup"])

    def initialize(self, trainer: "Trainer") -> None:
        # After the other extensions' initialisers, which may draw random numbers.
        if self._place is not None:
            trainer.updater.seek(self._place)
        else:  # state that cannot be stored is better found now than at the first save
            self._split_state(trainer, [trainer.updater.tell()], False)
        self._saved_step = trainer.updater.state.iteration
        self._saved_at = trainer.elapsed

    def adapt_trigger(self, trigger: Trigger) -> Trigger:
        return _AsAskedOrNeeded(trigger, self)

    def is_needed(self, trainer: "Trainer") -> bool:
        """Whether this step has to be saved whatever the trigger says. Raises a writer's error."""
        if not self._writer:
            return False
        self._writer.check()
        if self._milestone and self._milestone(trainer):
            return True
        is_scored = self.retention.best and self.retention.metric in trainer.observation
        return self._is_incomplete or bool(
            is_scored and self.retention.is_best(_record(trainer), self._best)
        )

    def is_overdue(self, trainer: "Trainer") -> bool:
        return trainer.elapsed - self._saved_at >= self._max_unsaved

    def __call__(self, trainer: "Trainer") -> None:
        self._save_together(trainer, with_waiting=False)

    def on_error(self, trainer: "Trainer", exc: BaseException, tb: TracebackType | None) -> None:
        if self._saved_step is None:
            return
        try:
            self._save_after(exc, trainer)
        finally:
            if ranks.is_on_all_ranks(exc):  # The launcher kills the rest soon after one rank exits.
                ranks.each(lambda: self._settle(is_finished=False))

    def _save_after(self, error: BaseException, trainer: "Trainer") -> None:
        """The other ranks may be gone, so nothing here waits for them."""
        if not (self.run and self._writer):
            return
        if isinstance(error, Diverged) or self._monitor.is_suspect:
            self._writer.wait()
            self.run.abandon_after(self._last_healthy())
            return
        if not self._is_state_at_hand(error):
            return
        is_refused = isinstance(error, DoesNotFit)
        is_step_whole = not trainer.is_updating or trainer.updater.is_reading or is_refused
        is_unsaved = trainer.updater.state.iteration != self._saved_step
        # A second Ctrl-C leaves at once, and a save that has just failed would fail again.
        is_in_other_extension = isinstance(error, Exception) and (
            trainer.current_extension not in (None, self)
        )
        places = [trainer.updater.tell()]
        is_wanted = self._snapshot_on_error or is_in_other_extension or is_refused
        if is_step_whole and is_unsaved and is_wanted:
            self._save(trainer, places, with_waiting=True)
            self.wait()
            log.info("Step %d is saved. The same command goes on from there.", self._saved_step)
        elif self._snapshot_on_error and not is_step_whole:
            self._writer.wait()
            path = Store(trainer.out).path / f"error_{_record(trainer).name}"
            checkpoint, _ = self._capture(trainer, places, with_waiting=False)
            self.wait_for_copy()
            folder.write(path, checkpoint)
            log.warning("kept the half-applied step in %s; a rerun will not resume from it.", path)

    def finalize(self, trainer: "Trainer") -> None:
        try:
            if not trainer.has_failed and self._saved_step is not None:
                if trainer.updater.state.iteration != self._saved_step:
                    self._save_together(trainer, with_waiting=True)
                # The launcher kills the rest soon after one rank exits, so all wait for the disk.
                ranks.each(lambda: self._settle(is_finished=not trainer.is_stopping))
            self.wait()
        finally:
            self._close()
            self.run = self._writer = None

    def wait(self) -> None:
        """Return once the latest save is on the disk."""
        if self._writer:
            self._writer.wait()

    def wait_for_copy(self) -> None:
        """Return once the latest save no longer reads the live tensors."""
        self._staging.wait()

    def _settle(self, is_finished: bool) -> None:
        self.wait()
        if self._writer and self.run:  # A kill may have come between a save and its pruning.
            self.run.store.prune(self.retention, None if is_finished else self._last_healthy())
            if not is_finished:
                self.run.wait_for_mirror()

    def _save_together(self, trainer: "Trainer", with_waiting: bool) -> None:
        places = ranks.gather(trainer.updater.tell())
        with ranks.keep_alive():
            self._save(trainer, places, with_waiting)

    def _save(self, trainer: "Trainer", places: list[Any], with_waiting: bool) -> None:
        if self._writer:
            with span("snapshot"):
                self._writer.wait()  # The previous save is still reading the staging buffers.
                checkpoint, parameters = self._capture(trainer, places, with_waiting)
                self._writer.submit(checkpoint, parameters, self.wait_for_copy)
            self._best = self.retention.best_of([*self._best, checkpoint.record])
            if not checkpoint.record.is_suspect:
                self._unconfirmed = checkpoint.record.iteration
        self._saved_step = trainer.updater.state.iteration
        self._saved_at = trainer.elapsed
        self._is_incomplete = False

    def _capture(
        self, trainer: "Trainer", places: list[Any], with_waiting: bool
    ) -> tuple[Checkpoint, list[str]]:
        """A copy of the whole state, and the names of the arrays that have to be finite."""
        skeleton, live = self._split_state(trainer, places, with_waiting)
        self._frozen = self._frozen or frozen_weights(trainer.updater, live)
        if self._frozen:
            live = {path: value for path, value in live.items() if path not in self._frozen.arrays}
        files = self._files() | updater_state.save_own_files(trainer.updater)
        # A buffer may hold -inf on purpose, as an attention mask does; a parameter may not.
        parameters = [name for name, value in live.items() if isinstance(value, EagerParamBase)]
        record = dataclasses.replace(
            _record(trainer), last_healthy=self._last_healthy(), is_suspect=self._monitor.is_suspect
        )
        return Checkpoint(record, skeleton, self._copy(live), files, self._frozen), parameters

    def _last_healthy(self) -> int:
        """The step to go back to if training diverges now."""
        is_confirmed = self._unconfirmed <= self._monitor.healthy_until
        # A run's only checkpoint gets the benefit of the doubt, if earlier weights were healthy.
        if is_confirmed or (not self._healthy and self._monitor.healthy_until):
            self._healthy = self._unconfirmed
        return self._healthy

    def _split_state(
        self, trainer: "Trainer", places: list[Any], with_waiting: bool
    ) -> tuple[Any, dict[str, Any]]:
        """The skeleton of the whole state, and its live tensors and arrays by path."""
        rest = trainer.state_dict(with_waiting) | {
            "attachments": self._attachments.state_dict(),
            "places": places,
            "retention": dataclasses.asdict(self.retention),
            "setup": _setup(),
        }
        return self._split(trainer.updater, {TRAINER: updater_state.mark_tensors(rest)})


class _AsAskedOrNeeded:
    def __init__(self, asked: Trigger, snapshot: Snapshot) -> None:
        self._asked = asked
        self._snapshot = snapshot

    def __call__(self, trainer: "Trainer") -> bool:
        is_asked = bool(self._asked(trainer))
        is_overdue = not isinstance(self._asked, TimeTrigger) and self._snapshot.is_overdue(trainer)
        return self._snapshot.is_needed(trainer) or is_asked or is_overdue

    def state_dict(self) -> Any:
        return stateful.state_of(self._asked)

    def set_state_dict(self, state: Any) -> None:
        stateful.restore(self._asked, state)


def _record(trainer: "Trainer") -> Record:
    # A step that failed while reading has replaced the observation of the one that is saved.
    metrics = {} if trainer.is_updating else numbers_in(trainer.observation)
    return Record(trainer.updater.state.iteration, trainer.updater.state.epoch, metrics)


def _setup() -> dict[str, Any]:
    return {
        "ranks": world_size(),
        "threads": threads(),
        "device": device.current().kind,
        "Paddle": paddle.__version__,
        "NumPy": np.__version__,
        "paddlespeech_ckpt": __version__,
    }


def _note_other_setup(then: Mapping[str, Any]) -> None:
    now = _setup()
    if changes := [f"{k} {was} -> {now[k]}" for k, was in then.items() if was != now.get(k, was)]:
        log.warning(
            "the setup has changed (%s), so this run will not match an unbroken one bit for bit.",
            ", ".join(changes),
        )


def _own_place(places: list[dict[str, Any]]) -> dict[str, Any]:
    """With another number of ranks, a loader's shards differ and only the step can guide it."""
    return places[rank()] if len(places) == world_size() else {}
