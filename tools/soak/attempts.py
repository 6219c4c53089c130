"""One attempt at a run: the `train` command, in a real process for each rank."""

import ctypes
import functools
import multiprocessing
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from paddlespeech_ckpt.fault_points import Point, listen

from .faults import Fault, Strike
from .ranks import rank_environments

_TIMEOUT_SECONDS = 120

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([f"{__package__}.preload"])


class Failure(Exception):
    """The product has broken a promise."""


@dataclass(frozen=True)
class Setup:
    """What decides a run's tensors."""

    recipe: Path
    ranks: int
    device: str  # its kind
    skipped_steps: range  # their loss is NaN in every attempt, as that of a bad batch would be

    @property
    def cache(self) -> Path:
        return self.recipe.with_name("cache")


@dataclass(frozen=True)
class Attempt:
    codes: list[int | None]  # each rank's exit code; None if it hung
    output: str
    first_step: int  # 0 if it took no step
    struck: list[Strike]


class _Observed(ctypes.Structure):
    """In shared memory, which outlasts both a kill and a full disk."""

    _fields_ = (("first_step", ctypes.c_int), ("struck", ctypes.c_bool * len(Fault)))


def attempt(setup: Setup, out: Path, strikes: Sequence[Strike] = ()) -> Attempt:
    """Train into `out` until the processes end, by themselves or through one of `strikes`."""
    observed = _context.RawValue(_Observed)
    # The output goes to a pipe, since the limit that fills the disk applies to every file.
    reader, writer = _context.Pipe(duplex=False)
    processes = [
        _context.Process(target=_train, args=(setup, out, strikes, rank, environ, observed, writer))
        for rank, environ in enumerate(rank_environments(setup.ranks, setup.device))
    ]
    with reader:
        with writer:
            for process in processes:
                process.start()
        output, deadline = b"", time.monotonic() + _TIMEOUT_SECONDS
        while reader.poll(max(0, deadline - time.monotonic())):
            if not (block := os.read(reader.fileno(), 1 << 16)):
                break
            output += block
    codes = []
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
        codes.append(process.exitcode)
        process.kill()
        process.join()
    struck = [strike for number, strike in enumerate(strikes) if observed.struck[number]]
    return Attempt(codes, output.decode(errors="replace"), observed.first_step, struck)


def _train(
    setup: Setup,
    out: Path,
    strikes: Sequence[Strike],
    rank: int,
    environ: dict[str, str],
    observed: _Observed,
    output: Connection,
) -> None:
    from paddlespeech_ckpt.cli import main
    from paddlespeech_ckpt.job.alerts.webhook import WEBHOOK_VARIABLE

    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    # The inherited streams may assume that they write to files.
    sys.stdout, sys.stderr = (os.fdopen(n, "w", buffering=1, closefd=False) for n in (1, 2))
    sys.dont_write_bytecode = True  # On a full disk, Python would leave half a .pyc file.
    os.environ.update(environ)
    os.environ.pop(WEBHOOK_VARIABLE, None)  # Nobody wants an alert for each of these faults.
    _Injector(setup, strikes, rank, observed).install()
    overrides = [f"--set=data.cache={setup.cache}", f"--set=train.device={setup.device}"]
    sys.exit(main(["train", str(setup.recipe), f"--out={out}", *overrides]))


class _Injector:
    """Carries out the strikes of one rank when their steps begin."""

    def __init__(
        self, setup: Setup, strikes: Sequence[Strike], rank: int, observed: _Observed
    ) -> None:
        self._setup = setup
        self._strikes = strikes
        self._rank = rank
        self._observed = observed
        self._last_step_began: float | None = None
        self._has_diverged = False

    def install(self) -> None:
        listen(Point.STEP, self._begin_step)
        listen(Point.BACKWARD, self._spoil_loss)

    def _begin_step(self, context: dict[str, Any]) -> None:
        step, now = context["step"], time.monotonic()
        self._observed.first_step = self._observed.first_step or step
        step_seconds = now - self._last_step_began if self._last_step_began else 0.02
        self._last_step_began = now
        for number, strike in enumerate(self._strikes):
            if (strike.step, strike.rank) == (step, self._rank):
                record = functools.partial(self._observed.struck.__setitem__, number, True)
                strike.carry_out(self._setup.cache, step_seconds, record)
                self._has_diverged |= strike.fault is Fault.FATAL_NAN_BURST

    def _spoil_loss(self, context: dict[str, Any]) -> None:
        if self._has_diverged or context["step"] in self._setup.skipped_steps:
            context["losses"]["loss"] = context["losses"]["loss"] * float("nan")
