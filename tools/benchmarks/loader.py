"""The CPU time that the training process spends on a batch, if workers make it and if they do not.

    python -m tools.benchmarks loader RECIPE [--set KEY=VALUE]... [--workers 2]

No network runs. The time is that of all the process's threads, in the kernel too. Features that
are not cached come from the workers on both sides. It also checks that the batches are the same.
"""

import itertools
import mmap
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import xxhash

from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.data.batching.examples import Examples
from paddlespeech_ckpt.data.batching.loader import Step, StepLoader
from paddlespeech_ckpt.errors import RunError
from paddlespeech_ckpt.process.environment import import_paddle
from paddlespeech_ckpt.recipe.loading import load_recipe

from .parts import command_line
from .parts.figures import HEADER, row

_UNTIMED = 12  # batches, during which the workers start and the buffers grow


def arrays_of(step: Step) -> list[np.ndarray]:
    (microbatch,) = step.microbatches
    return [values for values in microbatch.batch.values() if isinstance(values, np.ndarray)]


def milliseconds(steps: Iterator[Step], count: int) -> float:
    """The CPU time for each of `count` steps."""
    start = time.process_time()
    for step in itertools.islice(steps, count):
        for values in arrays_of(step):  # Shared memory costs at the first read of each page.
            values.reshape(-1)[:: mmap.PAGESIZE // values.itemsize].copy()
    return 1000 * (time.process_time() - start) / count


def measure(loader: StepLoader, batches: int, rounds: int) -> tuple[str, list[float]]:
    """A digest of the first batches, and the time for a later one in each round."""
    digest = xxhash.xxh3_64()
    with closing(loader.steps(0)) as steps:
        for step in itertools.islice(steps, _UNTIMED):
            for values in arrays_of(step):
                digest.update(values.data)
        return digest.hexdigest(), [milliseconds(steps, batches) for _ in range(rounds)]


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("recipe", help="a recipe or a base config")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--batches", type=int, default=20, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    import_paddle()
    from paddlespeech_ckpt.job.resume.plan import ResumePlan
    from paddlespeech_ckpt.job.setup import set_up

    overrides = [*options.set, f"data.workers={options.workers}", "train.microbatches=1"]
    recipe = load_recipe(options.recipe, overrides, kinds=("recipes", "configs"))
    with tempfile.TemporaryDirectory() as scratch:
        setup = set_up(ResumePlan(recipe, RunFolder(Path(scratch))))
    train = setup.examples["train"]
    # The sides take no turns, since each one's thread would read ahead during the other's.
    (digest, by_workers), (expected, here) = (
        measure(StepLoader(setup.epochs, examples, 0, 1), options.batches, options.rounds)
        for examples in (train, Examples(train.task, train.features))
    )
    if digest != expected:
        raise RunError("the workers make other batches than the training process.")
    print(HEADER)
    print(row(f"A batch of {options.recipe} from workers, CPU ms", by_workers, "Made here", here))
