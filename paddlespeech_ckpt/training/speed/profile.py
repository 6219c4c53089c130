"""All that is measured of the profiled steps, and its report."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from paddle import nn

from ...devices import spans
from ...process.environment import rank
from . import rules
from .advice import Cures, advise
from .flops import FlopCounter
from .layer_times import PASSES, LayerTimes
from .stopwatch import EXTENSION, StepTimes, Stopwatch, Timeline

_COLUMNS: dict[str, Callable[[list[float]], float]] = {
    "calls": len,
    "total": sum,
    "ave": statistics.fmean,
    "max": max,
    "min": min,
}
_LISTED_LAYERS = 12
_LEAST_LISTED_SHARE = 0.01  # of an extension


class _Durations(spans.Listener):
    """The seconds of each call of a range, with those of the ranges inside it."""

    def __init__(self) -> None:
        self.by_name: dict[str, list[float]] = defaultdict(list)
        self._starts: list[float] = []

    def begin(self, name: str) -> None:
        self._starts.append(time.perf_counter())

    def end(self, name: str) -> None:
        seconds = time.perf_counter() - self._starts.pop()
        if not name.startswith(EXTENSION):
            self.by_name[name].append(seconds)


class Profile:
    """The steps of this rank."""

    def __init__(self) -> None:
        self.steps: list[StepTimes] = []
        self._stopwatch = Stopwatch()
        self._durations = _Durations()
        self._layers = LayerTimes()
        self._counter = FlopCounter()

    @contextmanager
    def measuring(self, models: Mapping[str, nn.Layer]) -> Iterator[None]:
        with (
            spans.profiling(),
            spans.listening(self._stopwatch),
            spans.listening(self._durations),
            self._layers.watching(models),
            self._counter.counting(),
        ):
            self._stopwatch.lap()
            yield

    def end_step(self) -> None:
        step = self._stopwatch.lap()
        self.steps.append(step)
        self._durations.by_name["step"].append(sum(step.seconds.values()))

    def report(self, all_ranks: Timeline, sorted_key: str, cures: Cures) -> str:
        """The tables of this rank, and the advice for all."""
        own = Timeline.of([self.steps])
        sections = (
            self._ranges(sorted_key),
            _shares(own),
            self._by_layer(own),
            self._figures(own, all_ranks),
            _advice(all_ranks, cures),
        )
        texts = ("\n".join(lines) for lines in sections)
        return f"Profile of rank {rank()}, in ms:\n" + "\n\n".join(filter(None, texts))

    def _ranges(self, sorted_key: str) -> Iterator[str]:
        durations = self._durations.by_name
        yield "range".ljust(10) + "".join(column.rjust(11) for column in _COLUMNS)
        for name in sorted(durations, key=lambda name: -_COLUMNS[sorted_key](durations[name])):
            calls, *seconds = (measure(durations[name]) for measure in _COLUMNS.values())
            yield f"{name:<10}{calls:>11}" + "".join(f"{s * 1000:>11.2f}" for s in seconds)

    def _by_layer(self, own: Timeline) -> list[str]:
        seconds = self._layers.seconds
        passes = {layer: [seconds.get((layer, name), 0) for name in PASSES] for layer, _ in seconds}
        layers = sorted(passes, key=lambda layer: -sum(passes[layer]))
        rows = {layer: passes[layer] for layer in layers[:_LISTED_LAYERS]}
        if rest := [passes[layer] for layer in layers[_LISTED_LAYERS:]]:
            rows[f"({len(rest)} more)"] = [sum(column) for column in zip(*rest, strict=True)]
        return _table(("layer", *PASSES), rows, own) if rows else []

    def _figures(self, own: Timeline, all_ranks: Timeline) -> Iterator[str]:
        if frames := own["frames"].sum():
            yield f"Padding: {own['padding'].sum() / frames:.1%} of the frames."
        if flops := self._counter.flops:
            computing = sum(own[name].sum() for name in PASSES)
            yield (
                f"Achieved: {_flops_a_second(flops / own.total.sum())}, or "
                f"{_flops_a_second(flops / computing)} within forward and backward."
            )
        if all_ranks.total.shape[1] > 1:
            slowest, ratio = rules.slowest_rank(all_ranks)
            yield f"Slowest rank: {slowest}, at {ratio:.2f} times the others' time to compute."


def _shares(own: Timeline) -> list[str]:
    rows = {}
    minor = 0.0
    for part, seconds in sorted(own.parts.items(), key=lambda item: -item[1].sum()):
        if part.startswith(EXTENSION) and seconds.sum() < _LEAST_LISTED_SHARE * own.total.sum():
            minor += seconds.sum()
        else:
            rows[part] = [seconds.sum()]
    return _table(("part", "time"), rows | {"other extensions": [minor]}, own)


def _table(header: Sequence[str], rows: Mapping[str, Sequence[float]], own: Timeline) -> list[str]:
    """Each row's seconds as the ms in a mean step, and their sum as a share of that step."""
    title, *columns = header
    title += ", in a mean step"
    width = max(map(len, (title, *rows)))
    lines = [title.ljust(width) + "".join(column.rjust(11) for column in (*columns, "share"))]
    for name, seconds in rows.items():
        cells = "".join(f"{value / len(own.total) * 1000:>11.2f}" for value in seconds)
        lines.append(f"{name:<{width}}{cells}{sum(seconds) / own.total.sum():>11.1%}")
    return lines


def _flops_a_second(rate: float) -> str:
    return f"{rate / 1e12:.3g} TFLOP/s" if rate >= 1e12 else f"{rate / 1e9:.3g} GFLOP/s"


def _advice(all_ranks: Timeline, cures: Cures) -> list[str]:
    lines = [f"Advice: {advise(finding, cures)}" for finding in rules.findings(all_ranks)]
    return lines or ["No advice: nothing holds these steps up again and again."]
