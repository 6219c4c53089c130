"""What the profile and an ordinary run say of four slow runs and a healthy one.

python -m tools.benchmarks slow_runs [--seconds 180] [--only loader padding rank saves healthy]

Each trains sample/conformer on a CPU, profiles ten steps, and goes on as an ordinary run.
The exit code is 1 if a cause is missed, or another is named.
"""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from paddlespeech_ckpt.errors import RunError

from .parts import command_line

_ROOT = Path(__file__).parents[2]
_TASKS = "task=tools.benchmarks.parts.slowed_tasks"
_STOPPED = 75


@dataclass(frozen=True)
class Case:
    keys: tuple[str, ...]
    cause: str | None  # how the advice has to begin
    ranks: int = 1
    is_noticed: bool = True  # by an ordinary run too


CASES = {
    "loader": Case((f"{_TASKS}:SlowLoader", "data.workers=1"), "training waits for data"),
    "padding": Case((f"{_TASKS}:MuchPadding",), "padding takes", is_noticed=False),
    "rank": Case((f"{_TASKS}:SlowRank",), "training waits for rank 1", ranks=2),
    "saves": Case((f"{_TASKS}:SlowDisk", "checkpoint.every=3 steps"), "training waits for saves"),
    "healthy": Case((), None, ranks=2, is_noticed=False),
}


def train(case: Case, folder: Path, seconds: int) -> str:
    """Return rank zero's log."""
    line = [sys.executable]
    if case.ranks > 1:
        line += ["-m", "paddle.distributed.launch", "--host", "127.0.0.1"]
        line += ["--log_dir", str(folder / "log"), "--nproc_per_node", str(case.ranks)]
    line += [str(_ROOT / "recipes/train.py"), "sample/conformer", "--out", str(folder / "run")]
    line += ["--profiler-options", "batch_range=[4,14];exit_on_finished=false"]
    for key in (*case.keys, "train.device=cpu", f"train.time_limit={seconds} seconds"):
        line += ["--set", key]
    # `train` would record the tasks as trusted in the user's own folder.
    variables = os.environ | {"XDG_DATA_HOME": str(folder), "PYTHONPATH": str(_ROOT)}
    ended = subprocess.run(line, capture_output=True, text=True, env=variables)
    if ended.returncode not in (0, _STOPPED):
        raise RunError(f"the run has failed:\n{ended.stdout}{ended.stderr}")
    return (folder / "run/train.log").read_text()


def is_as_expected(said: list[str], cause: str | None) -> bool:
    return len(said) == 1 and said[0].startswith(cause) if cause else not said


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("--seconds", type=int, default=180, help="the longest that a run may take")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    print("| Run | Who | Says | As expected |\n|---|---|---|---|")
    verdicts = []
    for name in arguments.only:
        case = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            log = train(case, Path(folder), arguments.seconds)
        if "Profile of rank 0" not in log:
            raise RunError(f"the run '{name}' has ended before its profile. Raise --seconds.")
        advice = re.findall(r"(?m)^Advice: (.*)", log)
        notices = re.findall(r"\[WARNING\] (training waits .*)", log)
        for who, said, cause in (
            ("The profile", advice, case.cause),
            ("The run", notices, case.cause if case.is_noticed else None),
        ):
            verdicts.append(is_as_expected(said, cause))
            text = " ".join(said) or "nothing"
            print(f"| {name} | {who} | {text} | {'yes' if verdicts[-1] else 'NO'} |", flush=True)
    sys.exit(not all(verdicts))
