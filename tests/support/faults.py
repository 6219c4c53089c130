"""Faults for a test's process. Each is tied to a point of `paddlespeech_ckpt.fault_points`."""

import os
import resource
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass

from paddlespeech_ckpt.fault_points import Point, listen

from .processes import wait_until


class At:
    """Does `action` once, when the process first reaches `point` with the context `where`.

    `step` can be given for any point. Where a point has no step, it is the step that began last.
    The test fails if the process ends by itself and has never come to that place.
    """

    def __init__(self, point, action, **where):
        self.point, self.action, self.where = point, action, where
        self.is_pending = True
        self._latest_step = {"step": 0}

    def __repr__(self):
        return f"At({self.point}, {self.action}, {self.where})"

    def install(self):
        listen(Point.STEP, self._latest_step.update)
        listen(self.point, self._on_reaching)

    def _on_reaching(self, context):
        context = self._latest_step | context
        if self.is_pending and all(context[name] == value for name, value in self.where.items()):
            self.is_pending = False
            self.action()


@dataclass
class Every:
    """Does `action` whenever the process reaches `point`."""

    point: Point
    action: object

    def install(self):
        listen(self.point, lambda context: self.action())


@dataclass
class NanLoss:
    """Makes the loss NaN on the given steps."""

    steps: Container[int]

    def install(self):
        listen(Point.BACKWARD, self._spoil)

    def _spoil(self, context):
        if context["step"] in self.steps:
            context["losses"]["loss"] = context["losses"]["loss"] * float("nan")


class FakeClock:
    """Stands in for a module's `time`. It moves only when it is told to."""

    def __init__(self):
        self.now = int(time.monotonic())  # A deadline may have come from the real clock.
        self._readings = Counter()

    def monotonic(self):
        self._readings[threading.current_thread().name] += 1
        return self.now

    def advance(self, seconds, seen_by):
        """Return when the thread named `seen_by` has acted on the new time, or has ended."""
        self.now += seconds
        enough = self._readings[seen_by] + 2  # It has acted when it comes to read again.

        def is_running():
            return any(thread.name == seen_by for thread in threading.enumerate())

        wait_until(lambda: self._readings[seen_by] >= enough or not is_running())


@dataclass
class StepsTake:
    """Makes the run's clock advance by `seconds` with each step, and at no other time."""

    seconds: float

    def install(self):
        from paddlespeech_ckpt.training import trainer
        from paddlespeech_ckpt.training.extensions import graceful_stop

        self._clock = trainer.time = graceful_stop.time = FakeClock()
        listen(Point.STEP, self._advance)

    def _advance(self, context):
        self._clock.now += self.seconds


@dataclass
class WaitForHeartbeats:
    """An action that lasts until this rank has sent `count` more heartbeats. Install it first."""

    count: int
    _sent: int = 0

    def install(self):
        from paddlespeech_ckpt.distributed import ranks

        anywhere = ranks.anywhere

        def counted(flag):
            result = anywhere(flag)
            if threading.current_thread().name == "heartbeat":
                self._sent += 1
            return result

        ranks.anywhere = counted

    def __call__(self):
        enough = self._sent + self.count
        wait_until(lambda: self._sent >= enough)


@dataclass
class Signal:
    number: int
    times: int = 1

    def __call__(self):
        for _ in range(self.times):
            os.kill(os.getpid(), self.number)


@dataclass
class Sleep:
    seconds: float

    def __call__(self):
        time.sleep(self.seconds)


def hang():
    threading.Event().wait()


@dataclass
class Raise:
    error: BaseException

    def __call__(self):
        raise self.error


@dataclass
class LimitFileSize:
    """The kernel then refuses to let a file grow, as it does on a full disk."""

    size: int

    def __call__(self):
        sys.dont_write_bytecode = True  # Python would leave half a .pyc file for later tests.
        resource.setrlimit(resource.RLIMIT_FSIZE, (self.size, self.size))


KILL = Signal(signal.SIGKILL)


def at_step(step, action):
    """Do `action` as the run's step of that number begins."""
    return At(Point.STEP, action, step=step)


def finish_the_save():
    for thread in threading.enumerate():
        if thread.name.startswith("checkpoint-writer"):
            thread.join()


def kill_at_step(step):
    """SIGKILL as the run's step of that number begins, after the last save has finished."""
    return [at_step(step, finish_the_save), at_step(step, KILL)]
