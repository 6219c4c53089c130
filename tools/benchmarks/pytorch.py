"""Training speed of the Conformer, beside the same network in PyTorch, eager and compiled.

    python -m tools.benchmarks pytorch --corpus AN4_DIR [--sizes small large]

It needs torch, and a C++ compiler for torch.compile. Each side has a process of its own, with the
same threads and the same settings of malloc. They start from the same weights, must agree in loss
and gradients, and then take turns on one batch of AN4. A step includes dropout, clipping and AdamW.
The first steps are not timed, so compilation is left out. TORCHINDUCTOR_CACHE_DIR keeps its result.
"""

import functools
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from paddlespeech_ckpt.process import environment

from .parts import command_line, sides
from .parts.figures import HEADER, alternate, row
from .parts.same_conformer import Ours, Theirs, largest_difference

SIZES = {
    "small": {"width": 144, "layers": 4, "feed_forward": 576},
    "large": {"width": 256, "layers": 12, "feed_forward": 2048},
}
_WARM_UP_STEPS = 3  # The heap grows during these.
_TURN_SECONDS = 1.0


def compare(size: str, corpus: Path, rounds: int) -> Iterator[str]:
    """The rows of the table for one size of the network."""
    settings = ["data.corpus=an4", f"data.corpus_dir={corpus}", "data.mel_bins=80"]
    settings += [f"model.{key}={value}" for key, value in SIZES[size].items()]
    settings += ["model.heads=4", "model.kernel=15", "model.intermediate_ctc=0"]
    settings += ["optimizer.name=adamw"]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours = stack.enter_context(sides.start(Ours, "asr/conformer_small", settings, scratch))
        work = ours.call("workload")
        eager, compiled = (stack.enter_context(sides.start(Theirs, work, c)) for c in (False, True))
        gradients = (side.call("gradients_without_dropout") for side in (ours, eager))
        print(f"{size}: the sides differ by {largest_difference(*gradients):.1g}", file=sys.stderr)
        operations = eager.call("count_operations")
        for side in (ours, eager, compiled):
            side.call("train", _WARM_UP_STEPS)
        steps = max(1, round(_TURN_SECONDS / ours.time("train", 1).wall))

        def speed(side: sides.Side) -> float:
            return steps * work.seconds / side.time("train", steps).wall

        def peak() -> float:
            return max(side.call("matrix_product_rate") for side in (ours, eager))

        turns = [functools.partial(speed, side) for side in (ours, eager, compiled)]
        *speeds, peaks = alternate(rounds, *turns, peak)
    parameters = sum(array.size for array in work.weights.values())
    shape = f"{parameters / 1e6:.1f}M parameters, {work.seconds:.0f} s a step"
    yield row(f"Conformer, audio seconds a second ({shape})", speeds[0], "PyTorch", speeds[1])
    yield row("The same", speeds[0], "PyTorch, compiled", speeds[2])
    rates = [speed * operations / work.seconds / 1e9 for speed in speeds[0]]
    yield row("Its GFLOP/s", rates, "A large matrix product", [peak / 1e9 for peak in peaks])


def main() -> None:
    parser = command_line.parser_of(__name__)
    command_line.add_corpus(parser)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--rounds", type=int, default=7, help="turns that each side takes")
    options = parser.parse_args()
    os.environ.setdefault("OMP_NUM_THREADS", str(environment.cores()))
    os.environ.update({name: str(value) for name, (_, value) in environment.MALLOC.items()})
    print(HEADER, flush=True)
    for size in options.sizes:
        for line in compare(size, options.corpus, options.rounds):
            print(line, flush=True)
