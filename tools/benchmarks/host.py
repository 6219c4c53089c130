"""The host's work in a step of the Conformer, beside PyTorch's: its operators and its CPU time.

    python -m tools.benchmarks host --corpus AN4_DIR

The network has the layers of the `pytorch` benchmark's, but it is so narrow and its batch so short
that the arithmetic takes next to no time. Our side calls the operators that it would call on an
accelerator. What is left bounds the steps a second on any device. It needs torch.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from .parts import command_line, sides
from .parts.figures import HEADER, alternate, row
from .parts.same_conformer import Ours, Theirs

LAYERS = {"small": 4, "large": 12}
_STEPS = 5  # of a turn


class WithStandardOperators(Ours):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        from paddlespeech_ckpt.modules import kernels

        kernels.on_cpu = lambda x: False


def compare(layers: int, corpus: Path, rounds: int) -> Iterator[str]:
    settings = ["data.corpus=an4", f"data.corpus_dir={corpus}", "data.batch_seconds=1"]
    settings += [
        "data.mel_bins=8",
        "data.spec_augment=null",
        "data.speeds=[1]",
        "model.intermediate_ctc=0",
        "optimizer.name=adamw",
    ]
    settings += [f"model={{layers: {layers}, width: 4, heads: 2, feed_forward: 4, kernel: 3}}"]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        start = sides.start(WithStandardOperators, "asr/conformer_small", settings, scratch)
        ours = stack.enter_context(start)
        theirs = stack.enter_context(sides.start(Theirs, ours.call("workload"), False))
        for side in (ours, theirs):
            side.call("train", _STEPS)

        def milliseconds(side: sides.Side) -> float:
            return 1000 * side.time("train", _STEPS).cpu / _STEPS

        times = alternate(rounds, partial(milliseconds, ours), partial(milliseconds, theirs))
        counts = [[side.call("count_operators")] for side in (ours, theirs)]
    yield row(f"Operators in a step, {layers} blocks", counts[0], "PyTorch", counts[1])
    yield row("The step's CPU time, ms", times[0], "PyTorch", times[1])


def main() -> None:
    parser = command_line.parser_of(__name__)
    command_line.add_corpus(parser)
    parser.add_argument("--sizes", nargs="+", choices=LAYERS, default=list(LAYERS))
    parser.add_argument("--rounds", type=int, default=15, help="turns that each side takes")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    print(HEADER, flush=True)
    for size in options.sizes:
        for line in compare(LAYERS[size], options.corpus, options.rounds):
            print(line, flush=True)
