"""Profiles a range of steps."""

import time
from contextlib import ExitStack, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING

from paddle import profiler as tracing

from ...devices import device
from ...distributed import ranks
from ...errors import InputError, Stopped
from ...process.environment import rank
from ...terminal import log
from ..extension import PRIORITY_SNAPSHOT, Extension
from ..speed.advice import Cures
from ..speed.profile import Profile
from ..speed.stopwatch import Timeline
from .profiler_options import ProfilerOptions

if TYPE_CHECKING:
    from ..trainer import Trainer

# Paddle cannot sort its own tables by calls.
_PADDLE_ORDER = {"calls": "Total", "total": "Total", "ave": "Avg", "max": "Max", "min": "Min"}


class Profiler(Extension):
    """Times the steps in `batch_range`, counted from this process's first, and can trace them.

    Args:
        options: as `key=value;key=value`.
        cures: what the advice recommends. By default, changes to a script.
    """

    priority = PRIORITY_SNAPSHOT - 50  # a step's range includes its snapshot
    may_be_slow = False

    def __init__(self, options: str, cures: Cures | None = None) -> None:
        self.options = ProfilerOptions.parse(options)
        self._cures = cures or Cures()
        self._steps = 0
        self._measuring = ExitStack()
        self._profile: Profile | None = None
        self._tracer: tracing.Profiler | None = None

    def initialize(self, trainer: "Trainer") -> None:
        if self.options.state == "GPU" and not device.current().is_accelerator:
            raise InputError("profiler options: state=GPU, but this run is on the CPU. Use All.")
        self._folder = self.options.profile_path or trainer.out / "profile"
        # A script may profile only some ranks, or each over other steps.
        entry = next(entry for entry in trainer.extensions.values() if entry.extension is self)
        ranges = ranks.gather(self.options.batch_range) if entry.is_on_all_ranks else []
        self._is_same_on_all_ranks = len(set(ranges)) == 1
        if self.options.batch_range[0] == 0:
            self._start(trainer)

    def __call__(self, trainer: "Trainer") -> None:
        self._steps += 1
        first, last = self.options.batch_range
        if self._steps == first:
            self._start(trainer)
        elif self._profile:
            self._profile.end_step()
            if self._steps == last:
                self._stop(self._profile, trainer)
                if self.options.exit_on_finished:
                    trainer.stop(Stopped("profiling is done", code=0))
            elif self._tracer:
                self._tracer.step()

    def finalize(self, trainer: "Trainer") -> None:
        if self._profile:
            self._stop(self._profile, trainer)
        if self._steps <= self.options.batch_range[0] and not trainer.error:
            log.warning("nothing was profiled: the run ended before batch_range began.")

    def _start(self, trainer: "Trainer") -> None:
        if not self.options.timer_only:
            self._start_tracer()
        self._profile = Profile()
        models = getattr(trainer.updater, "models", {})
        self._measuring.enter_context(self._profile.measuring(models))

    def _start_tracer(self) -> None:
        targets = set() if self.options.state == "GPU" else {tracing.ProfilerTarget.CPU}
        if self.options.state != "CPU":
            targets.add(device.current().profiler_target())
        self._tracer = tracing.Profiler(
            targets=targets,
            on_trace_ready=self._write_trace,
            record_shapes=self.options.tracer_option != "Default",
            profile_memory=self.options.tracer_option == "AllOpDetail",
        )
        try:
            self._tracer.start()
        except OSError as error:  # A GPU build needs the driver, even to trace the CPU.
            cause = str(error).splitlines()[0].strip()
            log.warning("there will be timings but no trace. Paddle's profiler said: %s", cause)
            self._tracer = None

    def _stop(self, profile: Profile, trainer: "Trainer") -> None:
        self._profile = None
        self._measuring.close()
        report = ""
        if profile.steps:
            can_gather = self._is_same_on_all_ranks and not trainer.error
            by_rank = ranks.gather(profile.steps) if can_gather else [profile.steps]
            report = profile.report(Timeline.of(by_rank), self.options.sorted_key, self._cures)
        if self._tracer:
            self._tracer.stop()
            self._write_summary(self._tracer, report, self._folder / f"summary_rank{rank()}.txt")
            log.info("The trace and the operators' summary are in %s.", self._folder)
            self._tracer = None  # Paddle 2.6 cannot make another tracer while this one exists.
        if report:
            log.info("%s", report)

    def _write_trace(self, tracer: tracing.Profiler) -> None:
        timestamp = time.strftime("%Y_%m_%d_%H_%M_%S")
        path = self._folder / f"rank{rank()}_time_{timestamp}.paddle_trace.json"
        self._folder.mkdir(parents=True, exist_ok=True)
        tracer.export(str(path), "json")
        # Paddle 3 has corrected this key's spelling, but VisualDL still needs the old spelling.
        path.write_bytes(path.read_bytes().replace(b'"span_index"', b'"span_indx"', 1))

    def _write_summary(self, tracer: tracing.Profiler, report: str, path: Path) -> None:
        side = "CPU" if tracer.targets == {tracing.ProfilerTarget.CPU} else "GPU"
        order = getattr(tracing.SortedKeys, side + _PADDLE_ORDER[self.options.sorted_key])
        with redirect_stdout(StringIO()) as printed:
            tracer.summary(order, op_detail=self.options.tracer_option != "Default")
        path.write_text(f"{report}\n\n{printed.getvalue()}", encoding="utf-8")
