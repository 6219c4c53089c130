"""Profiles a range of steps."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING

from paddle import profiler as tracing

from ...devices import device, spans
from ...errors import InputError, Stopped
from ...process.environment import rank
from ...terminal import log
from ..extension import PRIORITY_SNAPSHOT, Extension
from .profiler_options import ProfilerOptions

if TYPE_CHECKING:
    from ..trainer import Trainer

_COLUMNS: dict[str, Callable[[list[float]], float]] = {
    "calls": len,
    "total": sum,
    "ave": statistics.fmean,
    "max": max,
    "min": min,
}
# Paddle cannot sort its own tables by calls.
_PADDLE_ORDER = {"calls": "Total", "total": "Total", "ave": "Avg", "max": "Max", "min": "Min"}


class Profiler(Extension):
    """Times the steps in `batch_range`, counted from this process's first, and can trace them."""

    priority = PRIORITY_SNAPSHOT - 50  # a step's range includes its snapshot
    may_be_slow = False

    def __init__(self, options: str) -> None:
        self.options = ProfilerOptions.parse(options)
        self._steps = 0
        self._step_began = 0.0
        self._listening = ExitStack()
        self._timings: dict[str, list[float]] | None = None
        self._tracer: tracing.Profiler | None = None

    def initialize(self, trainer: "Trainer") -> None:
        if self.options.state == "GPU" and not device.current().is_accelerator:
            raise InputError("profiler options: state=GPU, but this run is on the CPU. Use All.")
        self._folder = self.options.profile_path or trainer.out / "profile"
        if self.options.batch_range[0] == 0:
            self._start()

    def __call__(self, trainer: "Trainer") -> None:
        self._steps += 1
        first, last = self.options.batch_range
        if self._steps == first:
            self._start()
        elif self._timings is not None:
            self._timings.setdefault("step", []).append(time.perf_counter() - self._step_began)
            if self._steps == last:
                self._stop()
                if self.options.exit_on_finished:
                    trainer.stop(Stopped("profiling is done", code=0))
            elif self._tracer:
                self._tracer.step()
        self._step_began = time.perf_counter()

    def finalize(self, trainer: "Trainer") -> None:
        if self._timings is not None:
            self._stop()
        elif self._steps < self.options.batch_range[0] and not trainer.error:
            log.warning("nothing was profiled: the run ended before batch_range began.")

    def _start(self) -> None:
        self._timings = self._listening.enter_context(spans.listening())
        if not self.options.timer_only:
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
        self._step_began = time.perf_counter()

    def _stop(self) -> None:
        timings = self._timings or {}
        self._timings = None
        self._listening.close()
        table = _table(timings, self.options.sorted_key)
        log.info("Profile of rank %d, in ms:\n%s", rank(), table)
        if self._tracer:
            self._tracer.stop()
            self._write_summary(self._tracer, table, self._folder / f"summary_rank{rank()}.txt")
            log.info("The trace and the operators' summary are in %s.", self._folder)
            self._tracer = None  # Paddle 2.6 cannot make another tracer while this one exists.

    def _write_trace(self, tracer: tracing.Profiler) -> None:
        timestamp = time.strftime("%Y_%m_%d_%H_%M_%S")
        path = self._folder / f"rank{rank()}_time_{timestamp}.paddle_trace.json"
        self._folder.mkdir(parents=True, exist_ok=True)
        tracer.export(str(path), "json")
        # Paddle 3 has corrected this key's spelling, but VisualDL still needs the old spelling.
        path.write_bytes(path.read_bytes().replace(b'"span_index"', b'"span_indx"', 1))

    def _write_summary(self, tracer: tracing.Profiler, table: str, path: Path) -> None:
        side = "CPU" if tracer.targets == {tracing.ProfilerTarget.CPU} else "GPU"
        order = getattr(tracing.SortedKeys, side + _PADDLE_ORDER[self.options.sorted_key])
        with redirect_stdout(StringIO()) as printed:
            tracer.summary(order, op_detail=self.options.tracer_option != "Default")
        path.write_text(f"{table}\n{printed.getvalue()}", encoding="utf-8")


def _table(timings: dict[str, list[float]], sorted_key: str) -> str:
    lines = ["range".ljust(10) + "".join(column.rjust(11) for column in _COLUMNS)]
    for name in sorted(timings, key=lambda name: -_COLUMNS[sorted_key](timings[name])):
        calls, *seconds = (measure(timings[name]) for measure in _COLUMNS.values())
        lines.append(f"{name:<10}{calls:>11}" + "".join(f"{s * 1000:>11.2f}" for s in seconds))
    return "\n".join(lines)
