"""Real processes: forked from a warm server for speed, or started by Paddle's launcher."""

import faulthandler
import functools
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

import psutil

from tools.soak.ranks import free_ports as free_ports
from tools.soak.ranks import rank_environments

ROOT = Path(__file__).parents[2]
PATIENCE = 100

_context = multiprocessing.get_context("forkserver")
_PRELOADED = ["pytest", "tools.soak.preload"]
_context.set_forkserver_preload(_PRELOADED)
_READ_AT_IMPORT = ("CUSTOM_DEVICE_ROOT", "SIMULATED_DEVICE_NAME", "SIMULATED_DEVICE_LACKS")


@functools.cache
def _server_with(variables):
    """Paddle loads a plug-in when it is imported, so each simulated device needs its own server."""
    server = forkserver.ForkServer()
    server.set_forkserver_preload(_PRELOADED)
    with mock.patch.dict(os.environ, variables):
        server.ensure_running()
    return server


def _forking_for(environ):
    variables = tuple((name, environ[name]) for name in _READ_AT_IMPORT if name in environ)
    if not variables:
        return nullcontext()
    connect = _server_with(variables).connect_to_new_process
    return mock.patch.object(forkserver, "connect_to_new_process", connect)


@dataclass
class Ended:
    code: int
    stdout: str
    stderr: str

    def expect(self, code=0):
        assert self.code == code, f"exit {self.code}\n{self.stdout}\n{self.stderr}"
        return self

    def refusal(self):
        """The one message of a process that turned its input down."""
        self.expect(2)
        assert "Traceback" not in self.stderr
        assert self.stderr.count("error: ") == 1, self.stderr
        return self.stderr.partition("error: ")[2]


def _enter(function, arguments, faults, environ, folder):
    os.environ.clear()
    os.environ.update(environ)
    for number, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(Path(folder, name), os.O_WRONLY), number)
    faulthandler.enable()
    for fault in faults:
        fault.install()
    try:
        sys.exit(function(*arguments))
    finally:
        if pending := [fault for fault in faults if getattr(fault, "is_pending", False)]:
            Path(folder, "pending").write_text(repr(pending))


class Process:
    def __init__(self, function, *arguments, faults=(), env=None):
        self._folder = tempfile.TemporaryDirectory()
        for name in ("stdout", "stderr", "pending"):
            Path(self._folder.name, name).touch()
        environ = dict(os.environ) | (env or {})
        self._process = _context.Process(
            target=_enter, args=(function, arguments, faults, environ, self._folder.name)
        )
        with _forking_for(environ):
            self._process.start()
        self.pid = self._process.pid

    def read(self, name):
        return Path(self._folder.name, name).read_text(errors="replace")

    def kill(self):
        self._process.kill()
        return self.wait()

    def wait(self):
        self._process.join(PATIENCE)
        hung = self._process.is_alive()
        if hung:  # faulthandler then writes where.
            os.kill(self.pid, signal.SIGABRT)
            self._process.join(5)
        self._process.kill()
        ended = Ended(self._process.exitcode, self.read("stdout"), self.read("stderr"))
        pending = self.read("pending")
        self._folder.cleanup()
        assert not hung, f"the process hangs\n{ended.stderr}"
        assert not pending, f"these faults were never injected: {pending}\n{ended.stderr}"
        return ended


def command(*arguments):
    from paddlespeech_ckpt.cli import main

    return main([str(argument) for argument in arguments])


def cli(*arguments, **options):
    return Process(command, *arguments, **options).wait()


def fresh_cli(*arguments, env=None, cwd=None):
    """The command in an interpreter of its own, which has imported nothing yet."""
    line = [sys.executable, "-m", "paddlespeech_ckpt", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, env=os.environ | (env or {}), cwd=cwd)
    return Ended(done.returncode, done.stdout.decode(), done.stderr.decode(errors="replace"))


def on_ranks(count, function, *arguments, faults=None, env=None):
    """Run a function on `count` ranks. `faults` maps a rank to its faults.

    With the variables of a simulated device in `env`, each rank gets one of those.
    """
    env = env or {}
    kind = env.get("SIMULATED_DEVICE_NAME", "cpu")
    processes = [
        Process(function, *arguments, env=env | own, faults=(faults or {}).get(rank, ()))
        for rank, own in enumerate(rank_environments(count, kind))
    ]
    try:
        return [process.wait() for process in processes]
    except AssertionError:  # One rank usually hangs because another has failed.
        for process in processes:
            with suppress(FileNotFoundError):
                print(process.read("stderr"))
                process.kill()
        raise


def _port_ranges():
    """Ports for each launcher alone, below those that the system gives to connections."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    first = 10000 + worker % 10 * 1000
    return itertools.cycle(f"{port}:{port + 49}" for port in range(first, first + 1000, 50))


_PORT_RANGES = _port_ranges()


class Launcher:
    """`python -m paddle.distributed.launch`, on loopback."""

    def __init__(self, logs, options, *arguments, env=None):
        self.logs = logs
        line = [sys.executable, "-m", "paddle.distributed.launch", "--host", "127.0.0.1"]
        self.process = subprocess.Popen(
            [*line, "--log_dir", *map(str, (logs, *options, *arguments))],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={**(env or os.environ), "PORT_RANGE": next(_PORT_RANGES)},
        )

    def output(self):
        return "".join(path.read_text() for path in sorted(self.logs.glob("workerlog.*")))

    def wait(self, patience=PATIENCE):
        try:
            return Ended(self.process.wait(patience), "", self.output())
        finally:
            self.process.terminate()


def is_running(process):
    """Whether a `psutil.Process` has not ended yet."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
