"""What a save costs with 1,000 checkpoints kept, against one with 10.

python -m tools.benchmarks saves [--megabytes 1] [--saves 200] [--folder DIR]

A save is all that the background writer does: check, write, sync, index and prune. The two stores
take turns, so that the machine's other load falls on both alike.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from paddlespeech_ckpt.checkpoint import folder
from paddlespeech_ckpt.checkpoint.folder import Checkpoint, Record
from paddlespeech_ckpt.checkpoint.retention import ALL, Retention
from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.checkpoint.writer import Writer

from .parts import command_line

FEW, MANY = 10, 1000
RETENTIONS = {
    "all": lambda kept: Retention(ALL, 3, "dev/loss"),
    "the latest N and the best 3": lambda kept: Retention(kept, 3, "dev/loss"),
}


def checkpoint(step: int, megabytes: float) -> Checkpoint:
    """Eighty tensors, a third of whose bytes are weights, as under Adam."""
    size = int(megabytes * 1e6 / 4 / 3 / 40)
    state = {
        "main_params": {f"layer{n}": np.ones(size, "float32") for n in range(40)},
        "main_optimizer": {f"layer{n}": np.ones(2 * size, "float32") for n in range(40)},
    }
    metrics = {"train/loss": 1 / step, "dev/loss": 2 / step, "dev/wer": 3 / step}
    return Checkpoint.of(Record(step, step // 100, metrics), state)


def measure(scratch: Path, keep: str, megabytes: float, saves: int) -> dict[int, list[float]]:
    """For each number of checkpoints, a save's median wall time and CPU time, in ms."""
    stores = {kept: Store(scratch / str(kept)) for kept in (FEW, MANY)}
    for kept, store in stores.items():
        for step in range(1, kept + 1):
            # Those that the timed saves will remove have the full size in both stores.
            earlier = checkpoint(step, megabytes if step <= saves else 0.01)
            with mock.patch("os.fsync"):  # only to set up faster
                folder.write(store.path / earlier.record.name, earlier)
        store.resume_point()
    os.sync()
    samples: dict[int, list[tuple[float, float]]] = {kept: [] for kept in stores}
    for step in range(MANY + 1, MANY + 1 + saves):
        new = checkpoint(step, megabytes)
        for kept in sorted(stores, reverse=step % 2 == 0):
            store, writer = stores[kept], Writer(stores[kept], RETENTIONS[keep](kept))
            wall, cpu = time.perf_counter(), time.process_time()
            writer.submit(new, list(new.arrays))
            writer.wait()
            samples[kept].append((time.perf_counter() - wall, time.process_time() - cpu))
            if keep == "all":  # untimed, so that the number of checkpoints stays as it is
                store.remove(store.records()[:1])
    return {
        kept: [1000 * statistics.median(column) for column in zip(*pairs, strict=True)]
        for kept, pairs in samples.items()
    }


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("--megabytes", type=float, default=1, help="the size of a checkpoint")
    parser.add_argument("--saves", type=int, default=200, help="how many saves to time")
    parser.add_argument("--folder", help="a folder on the disk to measure")
    arguments = parser.parse_args()
    for keep in RETENTIONS:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            times = measure(Path(scratch), keep, arguments.megabytes, arguments.saves)
        for clock, few, many in zip(("wall", "CPU"), times[FEW], times[MANY], strict=True):
            print(
                f"keeping {keep}, {clock} time: {few:.2f} ms with {FEW}, {many:.2f} ms with "
                f"{MANY:,}, ratio {many / few:.2f}"
            )
