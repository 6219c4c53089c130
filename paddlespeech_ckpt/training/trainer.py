"""The training loop. Everything except the step itself is an extension."""

import dataclasses
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..distributed import ranks
from ..errors import InputError, Stopped, suggest
from ..fault_points import Point, reach
from ..process import launcher_logs
from ..terminal import log, show_log
from . import stateful
from .defaults import add_default_extensions
from .entries import Entry, reconcile
from .extension import EVERY_STEP, PRIORITY_READER
from .extensions.profiler import Profiler
from .reporter import numbers_in, scope
from .scripts.paddlespeech import adopt, logging_to_worker_file
from .triggers import TriggerLike, follows_progress, get_stop_trigger, get_trigger
from .updater import UpdaterBase, UpdaterState


class Trainer:
    """Calls `updater.update()` until `stop_trigger` fires, and after each step the extensions.

    Args:
        updater: does one training step. It may derive from PaddleSpeech's classes.
        stop_trigger: a callable, `(count, "iteration")` or `(count, "epoch")`. None never stops.
        out: the run's folder.
        extensions: added with their own names, triggers and priorities; see `extend`.
        profiler_options: which steps to profile, and how, as `key=value;key=value`.
    """

    def __init__(
        self,
        updater: UpdaterBase,
        stop_trigger: TriggerLike = None,
        out: str | os.PathLike[str] = "result",
        extensions: Iterable[Any] | None = None,
        profiler_options: str | None = None,
    ) -> None:
        adopt(updater)
        self.updater = updater
        self.stop_trigger = get_stop_trigger(stop_trigger)
        self.out = Path(out)
        self.extensions: dict[str, Entry] = {}
        self.observation: dict[str, Any] = {}
        self.previous = UpdaterState()  # where the updater stood before the latest step
        self.elapsed = self.previous_elapsed = 0.0  # seconds of training, over all restarts
        self.is_updating = False
        # The first error raised, including one from a finalizer.
        self.error: BaseException | None = None
        self.has_failed = False  # whether an error was raised before the finalizers ran
        self._stop: Stopped | None = None
        self._waiting: list[Entry] = []  # extensions that have not yet run for the latest step
        self._saved: dict[str, Any] = {}
        self._has_run = False
        for extension in extensions or ():
            self.extend(extension)
        # It is made now, so that wrong options are refused before the run starts.
        self._profiler = Profiler(profiler_options) if profiler_options else None

    @property
    def is_before_training(self) -> bool:
        return self.updater.state.iteration == 0

    def first_step_for(self, extension: Any) -> int:
        """The first step that an extension is going to see. Ask in its `initialize`.

        A checkpoint that was saved after an error lists extensions that have yet to see its step.
        """
        if self.is_before_training:
            return 0
        waiting = self._saved.get("waiting", ())
        entries = (entry for name, entry in self.extensions.items() if name in waiting)
        is_waiting = any(entry.extension is extension for entry in entries)
        return self.updater.state.iteration + (0 if is_waiting else 1)

    @property
    def is_stopping(self) -> bool:
        """Whether the run ends early on a request, and so is expected to be resumed."""
        return self._stop is not None

    @property
    def current_extension(self) -> Any:
        """The extension that is running or has just failed. None during a step."""
        return self._waiting[0].extension if self._waiting else None

    def extend(
        self,
        extension: Callable[["Trainer"], Any],
        name: str | None = None,
        trigger: TriggerLike = None,
        priority: int | None = None,
    ) -> None:
        """Add an extension. What is not given here is taken from its attributes."""
        stem = name or _name_of(extension)
        if not stem:
            raise InputError(f"{extension!r} has no name. Pass one: extend(extension, name=...).")
        if stem == "training":
            raise InputError("the name 'training' is reserved. Choose another for the extension.")
        name = stem
        clashes = 0
        while name in self.extensions:
            clashes += 1
            name = f"{stem}_{clashes}"
        if trigger is None:
            trigger = getattr(extension, "trigger", EVERY_STEP)
        if priority is None:
            priority = getattr(extension, "priority", PRIORITY_READER)
        adapt = getattr(extension, "adapt_trigger", lambda trigger: trigger)
        self.extensions[name] = Entry(name, extension, adapt(get_trigger(trigger)), priority)

    def get_extension(self, name: str) -> Any:
        if name not in self.extensions:
            raise InputError(f"no extension is named '{name}'. {suggest(name, self.extensions)}")
        return self.extensions[name].extension

    def stop(self, request: Stopped) -> None:
        """End `run` with `request` once this step's extensions are done. Call it on every rank."""
        self._stop = self._stop or request

    def run(self) -> None:
        if self._has_run:
            raise RuntimeError("a Trainer runs once. Make a new one to train further.")
        self._has_run = True
        show_log()
        launcher_logs.close_to_others()
        with logging_to_worker_file(self.updater):
            self._run_and_finalize()

    def _run_and_finalize(self) -> None:
        try:
            with ranks.naming_lost_peers():  # The updater may call Paddle's collectives itself.
                self._start()
                self._loop()
        except Stopped as request:
            self.stop(request)
        except BaseException as error:
            self.error = error
            self.has_failed = True
            self._call_all("on_error", error, sys.exc_info()[2])
        self._call_all("finalize")
        if ending := self.error or self._stop:
            raise ending

    def _start(self) -> None:
        add_default_extensions(self, self._profiler)
        self.extensions = reconcile(self.extensions)
        for entry in self._ordered():
            _call(entry, "restore", self)
        with ranks.keep_alive(until_first_collective=True):
            for entry in self._ordered():
                _call(entry, "initialize", self)
                stateful.restore(entry.extension, self._saved.get("extensions", {}).get(entry.name))
                stateful.restore(entry.trigger, self._saved.get("triggers", {}).get(entry.name))
        stateful.restore(self.stop_trigger, self._saved.get("stop_trigger"))
        waiting = self._saved.get("waiting", ())
        self._waiting = [entry for entry in self._ordered() if entry.name in waiting]
        self._saved = {}

    def _loop(self) -> None:
        entries = self._ordered()
        start_time = time.monotonic() - self.elapsed
        self._run_waiting_extensions()
        while not self._is_finished():
            if self._stop:
                return
            self.previous = UpdaterState(self.updater.state.iteration, self.updater.state.epoch)
            self.observation = {}
            self.is_updating = True
            with scope(self.observation):
                reach(Point.STEP, step=self.updater.state.iteration + 1)
                self.updater.update()
            self.is_updating = False
            self.previous_elapsed = self.elapsed
            self.elapsed = time.monotonic() - start_time
            self._waiting = list(entries)
            self._run_waiting_extensions()
        self._stop = None  # The run is complete, so a request during its last step is ignored.

    def _run_waiting_extensions(self) -> None:
        with scope(self.observation):
            while self._waiting:
                self._waiting[0].run_if_due(self)
                del self._waiting[0]

    def _is_finished(self) -> bool:
        finished = bool(self.stop_trigger(self))
        return finished if follows_progress(self.stop_trigger) else ranks.as_on_rank_zero(finished)

    def _ordered(self) -> list[Entry]:
        return sorted(self.extensions.values(), key=lambda entry: -entry.priority)

    def _call_all(self, hook: str, *arguments: Any) -> None:
        """Call a hook of every extension, even if some raise. The first error is kept."""
        for entry in self._ordered():
            try:
                _call(entry, hook, self, *arguments)
            except BaseException as error:
                if self.error and error is not self.error:
                    log.error("%s.%s failed as well: %s", entry.name, hook, error)
                self.error = self.error or error

    def state_dict(self, with_waiting: bool = False) -> dict[str, Any]:
        """Return all state except the updater's.

        Args:
            with_waiting: also list the extensions that have not yet run for the latest step, so
                that a resumed run calls them first.
        """
        entries = self._ordered()
        return {
            "extensions": _states({entry.name: entry.extension for entry in entries}, self.updater),
            "triggers": _states({entry.name: entry.trigger for entry in entries}, self.updater),
            "stop_trigger": stateful.state_of(self.stop_trigger),
            "waiting": [entry.name for entry in self._waiting] if with_waiting else [],
            "observation": numbers_in(self.observation),
            "previous": dataclasses.asdict(self.previous),
            "elapsed": [self.previous_elapsed, self.elapsed],
        }

    def set_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state`. Each extension gets its part later, right after its `initialize`."""
        self._saved = state
        self.observation = state["observation"]
        self.previous = UpdaterState(**state["previous"])
        self.previous_elapsed, self.elapsed = state["elapsed"]


def _name_of(extension: Any) -> str | None:
    for attribute in ("name", "default_name", "__name__"):
        if name := getattr(extension, attribute, None):
            return name
    return None


def _call(entry: Entry, hook: str, *arguments: Any) -> None:
    if method := getattr(entry.extension, hook, None):
        method(*arguments)


def _states(parts: dict[str, Any], updater: UpdaterBase) -> dict[str, Any]:
    """The states of the parts that have one. A method of the updater is saved with the updater."""
    states = {}
    for name, part in parts.items():
        is_updater_method = getattr(part, "__self__", None) is updater
        if not is_updater_method and stateful.has_state(part):
            states[name] = stateful.state_of(part)
    return states
