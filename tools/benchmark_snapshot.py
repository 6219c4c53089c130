"""How long a save stalls the loop, beside `paddle.save`, and how much memory it takes.

    python tools/benchmark_snapshot.py [--megabytes 500] [--folder DIR]

The two alternate in one process, and the median and the range are printed.
Run it on an idle machine, with `--folder` on a real disk.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import paddle

from paddlespeech_ckpt import Snapshot, StandardUpdater, Trainer
from paddlespeech_ckpt.runtime.device import peak_memory

ROUNDS = 7
WIDTH = 1024


class Wide(paddle.nn.Sequential):
    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return super().forward(x).mean()


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the stall of a snapshot.")
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    layer_bytes = 3 * 4 * WIDTH * (WIDTH + 1)  # weights and Adam's two moments
    layers = round(arguments.megabytes * 1e6 / layer_bytes)
    model = Wide(*(paddle.nn.Linear(WIDTH, WIDTH) for _ in range(layers)))
    optimizer = paddle.optimizer.Adam(1e-6, parameters=model.parameters())
    updater = StandardUpdater(model, optimizer, [paddle.randn([1, WIDTH])])
    snapshot, stalls, plain, resident = Snapshot(max_size=1), [], [], []

    def measure(trainer: Trainer) -> None:
        resident.append(peak_memory().get("max_mem_resident", 0))
        stalls.append(seconds(lambda: snapshot(trainer)))
        snapshot.wait()
        if len(stalls) > 2:  # memory is read before paddle.save has added its own
            plain.append(seconds(lambda: paddle.save(updater.state_dict(), f"{trainer.out}/plain")))

    with tempfile.TemporaryDirectory(dir=arguments.folder) as out:
        trainer = Trainer(updater, (ROUNDS + 2, "iteration"), out, [measure])
        trainer.extend(snapshot, trigger=lambda trainer: False)
        trainer.run()
    size = layers * layer_bytes
    print(f"Paddle {paddle.__version__}, {size / 1e6:.0f} MB; first stall {stalls[0]:.3f} s")
    for name, times in (("stall", stalls[2:]), ("paddle.save", plain)):
        print(f"{name:12} {statistics.median(times):.3f} s, {min(times):.3f} to {max(times):.3f}")
    print(f"ratio        {statistics.median(stalls[2:]) / statistics.median(plain):.3f}")
    print(f"extra memory {(resident[2] - resident[0]) * 2**20 / size:.2f} times the state")


if __name__ == "__main__":
    main()
