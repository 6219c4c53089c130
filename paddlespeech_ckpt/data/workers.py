"""Work in parallel, with results in order: on threads, or in processes that end with the run."""

import multiprocessing
import os
import queue
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from ..errors import RunError
from ..process.children import exit_with_parent

Item = TypeVar("Item")
Result = TypeVar("Result")

_ATTEMPTS = 3  # of one item, each in a new process
_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_start_lock = threading.Lock()


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], width: int
) -> Generator[Result, None, None]:
    """Like `map`, with up to `width` calls under way.

    The threads are daemons, so a store that never answers cannot keep the process from exiting.
    """

    def call(item: Item, future: Future[Result]) -> None:
        try:
            future.set_result(function(item))
        except BaseException as error:
            future.set_exception(error)

    running: deque[Future[Result]] = deque()
    for item in items:
        running.append(Future())
        threading.Thread(target=call, args=(item, running[-1]), daemon=True).start()
        if len(running) >= width:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def in_processes(
    function: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Generator[Result, None, None]:
    """Like `map`, in `count` worker processes. With a `count` of 0 it runs in this one.

    `function` is pickled once for each worker. A call may be repeated: if a worker is killed, a
    new one takes over its item. The workers end when the generator is closed or this process dies.
    """
    if not count:
        yield from map(function, items)
        return
    workers = [_Worker(function) for _ in range(count)]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def call(item: Item) -> Result:
        worker = idle.get()
        try:
            return worker.call(item)
        finally:
            idle.put(worker)

    try:
        yield from in_threads(call, items, 2 * count)
    finally:
        for worker in workers:
            worker.close()


class _Worker:
    """One process with a pipe of its own, so that its death cannot block any other."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._process: Any = None
        self._is_closed = False

    def call(self, item: Any) -> Any:
        for _ in range(_ATTEMPTS):
            try:
                if not self._process:
                    self._start()
                self._pipe.send(item)
                result, error = self._pipe.recv()
            except (EOFError, ConnectionError):
                self._process.join()
                code = self._process.exitcode
                self._process = None
                continue
            if error:
                raise error
            return result
        raise RunError(
            f"a data worker has died {_ATTEMPTS} times in a row, last with exit code {code}. If "
            "memory is short, lower data.workers."
        )

    def close(self) -> None:
        with _start_lock:
            self._is_closed = True
            if process := self._process:
                process.kill()
                process.join()

    def _start(self) -> None:
        # Spawned, since a fork would inherit Paddle's threads and the run's lock.
        context = multiprocessing.get_context("spawn")
        with _start_lock:
            if self._is_closed:
                raise RunError("the data workers have been closed.")
            self._pipe, other_end = context.Pipe()
            process = context.Process(target=_serve, args=(other_end,), daemon=True)
            # Each worker would otherwise start a thread for every core.
            is_set_by_user = _BLAS_THREADS in os.environ
            os.environ.setdefault(_BLAS_THREADS, "1")
            try:
                process.start()
            finally:
                other_end.close()
                if not is_set_by_user:
                    del os.environ[_BLAS_THREADS]
            self._process = process
        self._pipe.send(self._function)


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C does.
    exit_with_parent()
    try:
        function = pipe.recv()
        while True:
            item = pipe.recv()
            try:
                answer: tuple[Any, Exception | None] = function(item), None
            except Exception as error:
                answer = None, error
            pipe.send(answer)
    except (EOFError, ConnectionError):
        pass  # The parent has gone.
