"""Kill a training at random moments, and check that it ends exactly like an unbroken one.

    python tools/soak.py [--kills 200]

It saves after every step, so that many kills land inside a commit. Each life is a real process,
forked from a server that has imported Paddle, and is killed a random time after its first step.
"""

import argparse
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from paddlespeech_ckpt.checkpoint.store import Store, step_of
from paddlespeech_ckpt.cli import main as command

STEPS = 60
SETTINGS = (
    *("model.channels=16", "model.hidden=16", "model.layers=1", "data.batch_seconds=8"),
    *(f"train.stop={STEPS} steps", "train.log_every=1 step", "train.ema=0.9", "train.device=cpu"),
    "checkpoint.every=1 step",
)

context = multiprocessing.get_context("forkserver")


def train(out: Path) -> None:
    log = os.open(out.with_suffix(".out"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (1, 2):
        os.dup2(log, stream)
    sys.exit(command(["train", "sample/asr", f"--out={out}", *(f"--set={s}" for s in SETTINGS)]))


def live(out: Path, seconds: float | None) -> bool:
    """One life of a run. Returns whether it was killed."""
    log = out.with_suffix(".out")
    log.write_text("")
    process = context.Process(target=train, args=(out,))
    process.start()
    while process.is_alive() and "iter: " not in log.read_text():
        time.sleep(0.005)
    process.join(seconds)
    process.kill()
    process.join()
    if process.exitcode not in (0, -9) or "damaged" in log.read_text():
        raise SystemExit(f"a restart failed:\n{log.read_text()}")
    return process.exitcode == -9


def outcome(out: Path) -> object:
    last = Store(out).folders()[-1]
    rows = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    files = [*sorted(last.glob("*.safetensors")), out / "model/weights.safetensors"]
    return [path.read_bytes() for path in files], [(row["step"], row["train/loss"]) for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description="Kill a training at random moments.")
    parser.add_argument("--kills", type=int, default=200)
    wanted = parser.parse_args().kills
    os.environ["OMP_NUM_THREADS"] = "1"
    context.set_forkserver_preload(["paddlespeech_ckpt.recipe.job", "visualdl"])
    rng, kills, in_commit, runs = random.Random(0), 0, 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        live(Path(scratch, "unbroken"), None)
        while kills < wanted:
            out, reached = Path(scratch, f"run{runs}"), 0
            # Half of the delays are short, since the commit comes right after the step's log line.
            while live(out, rng.uniform(0, rng.choice([0.03, 0.3])) if kills < wanted else None):
                kills += 1
                in_commit += any(out.rglob(".partial-*"))
                if (newest := max(map(step_of, Store(out).folders()), default=0)) < reached:
                    raise SystemExit(f"kill {kills} lost step {reached}")
                reached = newest
            if outcome(out) != outcome(Path(scratch, "unbroken")):
                raise SystemExit(f"run {runs} differs from the unbroken one")
            runs += 1
    print(
        f"{kills} kills, {in_commit} inside a commit, over {runs} runs: all equal the unbroken run"
    )


if __name__ == "__main__":
    main()
