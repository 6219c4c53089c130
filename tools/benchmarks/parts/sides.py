"""One side of a comparison, in a process of its own, so that it has its own libraries and heap."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

_SPIN_SECONDS = 0.25  # OpenMP's threads stay busy for 0.2 s after their last work.

_object: Any = None  # in a side's process


class Timing(NamedTuple):
    wall: float
    cpu: float


class Side:
    """Calls the methods of an object that lives in another process."""

    def __init__(self, process: ProcessPoolExecutor) -> None:
        self._process = process

    def call(self, method: str, *arguments: Any) -> Any:
        return self._process.submit(_call, method, *arguments).result()[0]

    def time(self, method: str, *arguments: Any) -> Timing:
        """The seconds that a call takes, once the other sides have left the cores."""
        return self.timed(method, *arguments)[1]

    def timed(self, method: str, *arguments: Any) -> tuple[Any, Timing]:
        """A call's result, and its `time`."""
        time.sleep(_SPIN_SECONDS)
        return self._process.submit(_call, method, *arguments).result()


@contextmanager
def start(kind: type, *arguments: Any) -> Iterator[Side]:
    """The side whose object is `kind(*arguments)`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(_create, kind, *arguments).result()
        yield Side(process)


def _create(kind: type, *arguments: Any) -> None:
    global _object
    _object = kind(*arguments)


def _call(method: str, *arguments: Any) -> tuple[Any, Timing]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = getattr(_object, method)(*arguments)
    return result, Timing(time.perf_counter() - wall, time.process_time() - cpu)
