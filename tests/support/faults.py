"""Faults for a test's process. Each is tied to a point of `paddlespeech_ckpt.fault_points`."""

import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Container
from dataclasses import dataclass
from types import SimpleNamespace

from paddlespeech_ckpt.fault_points import Point, listen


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


@dataclass
class StepsTake:
    """Makes the Trainer's clock advance by `seconds` with each step, and at no other time."""

    seconds: float
    now: float = 0

    def install(self):
        from paddlespeech_ckpt.training import trainer

        trainer.time = SimpleNamespace(monotonic=lambda: self.now)
        listen(Point.STEP, self._advance)

    def _advance(self, context):
        self.now += self.seconds


@dataclass
class Signal:
    number: int
    times: int = 1

    def __call__(self):
        for _ in range(self.times):
            os.kill(os.getpid(), self.number)
            time.sleep(0.01)


@dataclass
class Sleep:
    seconds: float

    def __call__(self):
        time.sleep(self.seconds)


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
        if thread.name == "checkpoint-writer":
            thread.join()


def kill_at_step(step):
    """SIGKILL as the run's step of that number begins, after the last save has finished."""
    return [at_step(step, finish_the_save), at_step(step, KILL)]
