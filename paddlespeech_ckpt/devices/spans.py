"""Named ranges of a step, which cost almost nothing unless a profiler is active."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from paddle.profiler import RecordEvent, TracerEventType

_KINDS = {
    "read": TracerEventType.Dataloader,
    "forward": TracerEventType.Forward,
    "backward": TracerEventType.Backward,
    "optimizer": TracerEventType.Optimization,
}

_timings: list[dict[str, list[float]]] = []


@contextmanager
def span(name: str, is_traced: bool = True) -> Iterator[None]:
    """Time the block under `name`. With `is_traced`, it also appears in Paddle's trace."""
    if not _timings:
        yield
        return
    timings = _timings[-1]
    start = time.perf_counter()
    kind = _KINDS.get(name, TracerEventType.PythonUserDefined)
    with RecordEvent(name, kind) if is_traced else nullcontext():
        yield
    timings.setdefault(name, []).append(time.perf_counter() - start)


@contextmanager
def listening() -> Iterator[dict[str, list[float]]]:
    """Collect the seconds that each span takes, and show the spans to Paddle's profiler."""
    _timings.append({})
    try:
        yield _timings[-1]
    finally:
        _timings.pop()
