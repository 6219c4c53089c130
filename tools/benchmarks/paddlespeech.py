"""Training speed of U2 and FastSpeech2, beside PaddleSpeech's own scripts.

    python -m tools.benchmarks paddlespeech --corpus AN4_DIR --peer PYTHON

PYTHON is the interpreter of an environment with PaddleSpeech, which is run without a network.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from paddlespeech_ckpt.errors import RunError

from .parts import command_line
from .parts.bench import Bench, print_measures, speeds
from .parts.figures import alternate, row
from .parts.workloads import U2, Workloads


def u2(bench: Bench) -> Iterator[str]:
    loads = Workloads(bench.corpus, bench.folder, 192)
    recipe = loads.ours("asr", loads.batch_seconds(16), U2)
    batches = bench.run_ours(recipe).batches  # This run also fills the cache.
    peer = partial(bench.run_peer, loads.peers_u2(batches, bench.out))
    sides = partial(bench.run_ours, recipe), partial(peer, False), partial(peer, True)
    ours, shipped, tuned = alternate(bench.rounds, *sides)
    if any(run.batches != batches for run in (*ours, *shipped, *tuned)):
        raise RunError("the two sides did not train on the same batches.")
    measure = f"U2, audio seconds a second ({ours[0].shape})"
    yield row(measure, speeds(ours), f"PaddleSpeech ({shipped[0].shape})", speeds(shipped))
    yield row("The same", speeds(ours), "PaddleSpeech with our settings", speeds(tuned))
    starts = [[run.first_step for run in runs] for runs in (ours, shipped)]
    yield row("Command to the end of the first step, seconds", starts[0], "PaddleSpeech", starts[1])


def fastspeech2(bench: Bench) -> Iterator[str]:
    loads = Workloads(bench.corpus, bench.folder, 96)
    recipe = loads.ours("tts", loads.batch_seconds(8))
    peer = partial(bench.run_peer, loads.peers_fastspeech2(8, bench.out), True)
    ours, tuned = alternate(bench.rounds, partial(bench.run_ours, recipe), peer)
    measure = f"FastSpeech2, audio seconds a second ({ours[0].shape})"
    against = f"PaddleSpeech with our settings ({tuned[0].shape})"
    yield row(measure, speeds(ours), against, speeds(tuned))


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("--peer", type=Path, required=True, help="a Python with PaddleSpeech")
    print_measures(parser, [u2, fastspeech2])
