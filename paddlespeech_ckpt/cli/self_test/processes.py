"""Starts the self-test's trainings in child processes, which may crash or be killed."""

import json
import os
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from ...distributed import ranks
from ...job.alerts.webhook import WEBHOOK_VARIABLE
from ...process.environment import rank, world_size
from .worker import Training

_TIME_LIMIT_SECONDS = 600
_LAUNCHER_PREFIXES = ("PADDLE_", "FLAGS_selected_")


def on_the_cpu(trainings: Sequence[Training]) -> str | None:
    """Train in one process on rank zero's node, without a GPU. Returns why it failed, or None."""
    environ = {k: v for k, v in os.environ.items() if not k.startswith(_LAUNCHER_PREFIXES)}
    return ranks.from_rank_zero(lambda: _run(trainings, environ | {"CUDA_VISIBLE_DEVICES": ""}))


def on_all_ranks(trainings: Sequence[Training], kill_at_step: int | None = None) -> str | None:
    """Train in one child of each rank. Returns why the first of them failed, or None."""
    environ = dict(os.environ) | _new_addresses()
    problems = ranks.gather(ranks.each(lambda: _run(trainings, environ, kill_at_step)))
    return next(filter(None, problems), None)


def _new_addresses() -> dict[str, str]:
    """The children form a group of their own, on other ports than their parents."""
    if world_size() == 1:
        return {}
    host = os.environ["PADDLE_CURRENT_ENDPOINT"].rpartition(":")[0]
    with socket.create_server(("", 0)) as first, socket.create_server(("", 0)) as second:
        pairs = ranks.gather([f"{host}:{server.getsockname()[1]}" for server in (first, second)])
    endpoints = [endpoint for endpoint, _ in pairs]
    return {
        "PADDLE_MASTER": pairs[0][1],
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_CURRENT_ENDPOINT": endpoints[rank()],
    }


def _run(
    trainings: Sequence[Training], environ: Mapping[str, str], kill_at_step: int | None = None
) -> str | None:
    arguments = [json.dumps(asdict(training)) for training in trainings]
    cache = Path(trainings[0].recipe).with_name("cache")
    environ = {**environ, WEBHOOK_VARIABLE: "", "PADDLESPEECH_CKPT_CACHE": str(cache)}
    last_lines: deque[str] = deque(maxlen=3)
    with subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.worker", *arguments],
        env=environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as child:
        timer = threading.Timer(_TIME_LIMIT_SECONDS, child.kill)
        timer.start()
        try:
            for line in filter(str.strip, child.stdout or ()):
                if line.startswith(f"iter: {kill_at_step}/"):
                    return None
                last_lines.append(line.strip())
            code = child.wait()
        finally:
            timer.cancel()
            child.kill()
    if code == 0 and kill_at_step is None:
        return None
    return f"rank {rank()} exited with {code}: {' '.join(last_lines)}"
