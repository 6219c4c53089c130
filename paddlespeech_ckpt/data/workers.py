"""Work in parallel, with results in order: on threads, or in processes that end with the run."""

import ctypes
import itertools
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from ..errors import RunError
from ..process.channel import Channel
from ..process.signals import STOP_SIGNALS
from ..terminal import log

Item = TypeVar("Item")
Result = TypeVar("Result")

_ATTEMPTS = 3  # of one item, each in a new process
_ITEMS_OF_A_WORKER = 2  # The second keeps it busy until the first's result is taken.
_SET_SIGNAL_AT_PARENTS_DEATH = 1  # PR_SET_PDEATHSIG
# A worker has this process's `sys.path`. It does not run the main script, as `multiprocessing`
# would, and inherits neither Paddle's threads nor the run's lock, as a fork would.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as w; w.serve(sys.argv[1])"
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
# If it imports Paddle, that finds no device but the CPU.
_NO_ACCELERATOR = dict.fromkeys(
    ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "XPU_VISIBLE_DEVICES", "CUSTOM_DEVICE_ROOT"), ""
)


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
    new one takes over its items. The workers end when the generator is closed, or when the thread
    that began it dies. They have no accelerator, and their warnings go into this process's log.
    """
    if not count:
        yield from map(function, items)
        return
    workers = [_Worker(function) for _ in range(count)]
    asked: deque[_Worker] = deque()
    try:
        for worker, item in zip(itertools.cycle(workers), items):
            worker.ask(item)
            asked.append(worker)
            if len(asked) == _ITEMS_OF_A_WORKER * count:
                yield asked.popleft().answer()
        while asked:
            yield asked.popleft().answer()
    finally:
        for worker in workers:
            worker.close()


class _Worker:
    """One process with a channel of its own, so that its death cannot block any other."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._process: subprocess.Popen[bytes] | None = None
        self._unanswered: deque[Any] = deque()

    def ask(self, item: Any) -> None:
        """Hand it an item, without waiting."""
        self._unanswered.append(item)
        if self._process:
            self._send(item)
        else:
            self._start()

    def answer(self) -> Any:
        """Wait for the result of the oldest item."""
        for _ in range(_ATTEMPTS):
            process = self._process or self._start()
            try:
                result, error = self._receive()
            except (EOFError, ConnectionError):
                code = process.wait()
                self.close()
                continue
            self._unanswered.popleft()
            if error:
                raise error
            return result
        raise RunError(
            f"a data worker has died {_ATTEMPTS} times in a row, last with exit code {code}. If "
            "memory is short, lower data.workers."
        )

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None
            self._channel.close()

    def _start(self) -> subprocess.Popen[bytes]:
        own_end, other_end = socket.socketpair()
        self._channel = Channel(own_end)
        # A scheduler signals the whole job, and only the parent decides what that does. A child
        # inherits this thread's blocked signals, so it is safe from its first moment.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, str(other_end.fileno()), *sys.path],
                stdin=subprocess.PIPE,
                pass_fds=[other_end.fileno()],
                env=os.environ | _ONE_THREAD | _NO_ACCELERATOR,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            other_end.close()
        for message in (self._function, *self._unanswered):
            self._send(message)
        return self._process

    def _send(self, message: Any) -> None:
        with suppress(ConnectionError):  # `answer` will find that it has died.
            self._channel.send(message)

    def _receive(self) -> tuple[Any, Exception | None]:
        while True:
            message = self._channel.receive()
            if not isinstance(message, logging.LogRecord):
                return message
            log.handle(message)


def serve(descriptor: str) -> None:
    """A worker's program. It receives a function, and answers each item with a result or error."""
    _end_with_parent()
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    channel = Channel(connection)
    log.addHandler(_ToParent(channel))
    log.propagate = False
    with suppress(EOFError, ConnectionError):  # The parent has gone.
        function = channel.receive()
        while True:
            channel.send(_result_or_error(function, channel.receive()))


def _result_or_error(function: Callable[[Any], Any], item: Any) -> tuple[Any, Exception | None]:
    try:
        return function(item), None
    except Exception as error:
        return None, error


def _end_with_parent() -> None:
    def wait() -> None:
        os.read(0, 1)  # The parent holds the other end of the standard input, and never writes.
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
    if sys.platform == "linux":  # This also ends a worker in which no Python can run any more.
        ctypes.CDLL(None).prctl(_SET_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)


class _ToParent(logging.Handler):
    """Passes warnings on, since the parent has the log file and knows the secrets."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        self._channel.send(record)
