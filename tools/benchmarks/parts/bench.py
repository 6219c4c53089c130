"""Starts either side's training as a process of its own, and reads the stopwatch's notes."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paddlespeech_ckpt.errors import RunError
from paddlespeech_ckpt.process import environment

from . import command_line
from .figures import HEADER

_STOPWATCH = Path(__file__).with_name("stopwatch.py")
_USERS_ENVIRONMENT = dict(os.environ)  # before Paddle's import changes it
_WARM_UP_STEPS = 2


@dataclass
class Run:
    started: float
    steps: list[dict[str, Any]]

    @property
    def first_step(self) -> float:
        """Seconds from the command to the end of its first step."""
        return self.steps[0]["time"] - self.started

    @property
    def duration(self) -> float:
        """Wall time of the steps after the warm-up, with all that happens between them."""
        return self.steps[-1]["time"] - self.steps[_WARM_UP_STEPS - 1]["time"]

    def total(self, name: str) -> float:
        return sum(step[name] for step in self.steps[_WARM_UP_STEPS:])

    @property
    def speed(self) -> float:
        return self.total("seconds") / self.duration

    @property
    def batches(self) -> list[list[str]]:
        """The ids of each step's utterances."""
        return [sorted(step["utterances"]) for step in self.steps]

    @property
    def shape(self) -> str:
        seconds = sum(step["seconds"] for step in self.steps) / len(self.steps)
        return f"{self.steps[0]['parameters'] / 1e6:.2f}M parameters, {seconds:.0f} s a step"


def speeds(runs: Sequence[Run]) -> list[float]:
    return [run.speed for run in runs]


@dataclass
class Bench:
    folder: Path
    corpus: Path
    peer: Path | None
    device: str
    rounds: int

    @property
    def out(self) -> Path:
        return self.folder / "run"

    def run_ours(self, recipe: str | Path, *settings: str, ranks: int = 0) -> Run:
        """With `ranks`, under the launcher, and each with one core or one GPU."""
        python, variables = [sys.executable], {}
        if ranks and self.device == "cpu":
            cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:ranks]))
            python = ["taskset", "-c", cores, *python, "-m", "paddle.distributed.launch"]
            python += ["--nproc_per_node", str(ranks)]
            variables = {"OMP_NUM_THREADS": "1"}
        elif ranks:
            devices = ",".join(map(str, range(ranks)))
            python += ["-m", "paddle.distributed.launch", "--devices", devices]
        settings += (f"train.device={self.device}", f"data.cache={self.folder / 'cache'}")
        overrides = [word for setting in settings for word in ("--set", setting)]
        return self._run(python, ["ours", recipe, "--out", self.out, *overrides], variables)

    def run_peer(self, arguments: Sequence[str | Path], is_tuned: bool) -> Run:
        """Tuned, it gets every setting that `train` makes for itself."""
        assert self.peer
        offline = ["unshare", "-n", *(["--map-root-user"] if os.geteuid() else [])]
        variables = {}
        if is_tuned and self.device == "cpu":
            cpuinfo = Path("/proc/cpuinfo").read_text()
            variables = environment.cpu_settings(_USERS_ENVIRONMENT, cpuinfo, environment.cores())
            variables |= {name: str(size) for name, (_, size) in environment.MALLOC.items()}
            variables |= {"FLAGS_use_stride_kernel": "0"}
        arguments = [*arguments, "--ngpu", str(int(self.device == "gpu"))]
        return self._run([*offline, self.peer.absolute()], arguments, variables)

    def _run(
        self,
        python: Sequence[str | Path],
        arguments: Sequence[str | Path],
        variables: Mapping[str, str],
    ) -> Run:
        notes, log = self.folder / "notes.jsonl", self.folder / "output.txt"
        notes.unlink(missing_ok=True)
        shutil.rmtree(self.out, ignore_errors=True)
        command, started = [*python, _STOPWATCH.absolute(), notes, *arguments], time.time()
        with log.open("w") as output:
            ended = subprocess.run(
                command,
                cwd=self.folder,
                env=_USERS_ENVIRONMENT | dict(variables),
                stdout=output,
                stderr=output,
                check=False,
            )
        if ended.returncode:
            raise RunError(f"{' '.join(map(str, command))} failed:\n{log.read_text()[-3000:]}")
        return Run(started, [json.loads(line) for line in notes.read_text().splitlines()])


def print_measures(
    parser: argparse.ArgumentParser, measures: Sequence[Callable[[Bench], Iterator[str]]]
) -> None:
    """Add a `Bench`'s arguments to `parser`, and print the rows of the `measures` they choose."""
    by_name = {measure.__name__: measure for measure in measures}
    command_line.add_corpus(parser)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--only", nargs="+", choices=by_name, help="measure only these")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    parser.add_argument("--folder", type=Path, help="where to write; choose a real disk")
    arguments = parser.parse_args()
    peer = getattr(arguments, "peer", None)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        folder = Path(scratch).absolute()
        bench = Bench(folder, arguments.corpus, peer, arguments.device, arguments.rounds)
        print(HEADER, flush=True)
        for name in arguments.only or by_name:
            for row in by_name[name](bench):
                print(row, flush=True)
