"""Named ranges of a step. They cost almost nothing, and wait for the device only in a profile."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from paddle.profiler import RecordEvent, TracerEventType

from . import device

_KINDS = {
    "read": TracerEventType.Dataloader,
    "forward": TracerEventType.Forward,
    "backward": TracerEventType.Backward,
    "optimizer": TracerEventType.Optimization,
}


class Listener:
    """Is told of the ranges of one thread. They may lie inside each other."""

    def begin(self, name: str) -> None:
        """A range begins."""

    def end(self, name: str) -> None:
        """The innermost range ends, maybe with an error."""

    def count(self, name: str, amount: int) -> None:
        """The step has so much more of something, such as frames."""


class _ThreadState(threading.local):
    listeners: tuple[Listener, ...] = ()
    is_profiled = False


_this_thread = _ThreadState()


@contextmanager
def span(name: str, is_traced: bool = True) -> Iterator[None]:
    """Time the block under `name`. With `is_traced`, it also appears in Paddle's trace."""
    listeners = _this_thread.listeners
    is_profiled = _this_thread.is_profiled
    if is_profiled:
        device.current().wait()
    for listener in listeners:
        listener.begin(name)
    try:
        kind = _KINDS.get(name, TracerEventType.PythonUserDefined)
        with RecordEvent(name, kind) if is_profiled and is_traced else nullcontext():
            yield
            if is_profiled:
                device.current().wait()
    finally:
        for listener in listeners:
            listener.end(name)


def count(**amounts: int) -> None:
    """Add to the step's counts of these names."""
    for listener in _this_thread.listeners:
        for name, amount in amounts.items():
            listener.count(name, amount)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Tell `listener` of the ranges that this thread begins within the block."""
    _this_thread.listeners += (listener,)
    try:
        yield
    finally:
        others = (other for other in _this_thread.listeners if other is not listener)
        _this_thread.listeners = tuple(others)


@contextmanager
def profiling() -> Iterator[None]:
    """Show the ranges to Paddle's profiler, and let each wait for the device at both ends.

    An accelerator runs behind the host. Without the waits, its time would go to whichever range
    next reads a result.
    """
    _this_thread.is_profiled = True
    try:
        yield
    finally:
        _this_thread.is_profiled = False
