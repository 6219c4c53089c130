"""Measures the table of docs/benchmarks.md. Run it on an idle machine.

    python tools/benchmark.py --corpus AN4_DIR --peer PYTHON [--device gpu] [--only NAME ...]

PYTHON is the interpreter of an environment with PaddleSpeech, which is run without a network.
Without it, the rows that compare with PaddleSpeech are left out.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from paddlespeech_ckpt.errors import InputError, RunError
from paddlespeech_ckpt.process.environment import import_paddle

NAMES = ("u2", "fastspeech2", "loop", "data", "snapshots", "overlap", "ranks", "memory")
_NEED_THE_PEER = NAMES[:2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Measure speed and memory.")
    parser.add_argument("--corpus", type=Path, required=True, help="the folder of CMU AN4")
    parser.add_argument("--peer", type=Path, help="the Python of an environment with PaddleSpeech")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--only", nargs="+", choices=NAMES, help="measure only these")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    parser.add_argument("--folder", type=Path, help="where to write; choose a real disk")
    arguments = parser.parse_args()
    if not arguments.peer and set(arguments.only or ()) & set(_NEED_THE_PEER):
        parser.error(f"{' and '.join(_NEED_THE_PEER)} compare with PaddleSpeech. Give --peer.")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    from benchmarks.bench import Bench  # notes the environment before Paddle changes it

    import_paddle()
    from benchmarks import in_process, overlap, whole_runs
    from benchmarks.figures import HEADER

    measures = vars(in_process) | vars(overlap) | vars(whole_runs)
    names = arguments.only or [n for n in NAMES if arguments.peer or n not in _NEED_THE_PEER]
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(
            Path(folder), arguments.corpus, arguments.peer, arguments.device, arguments.rounds
        )
        print(HEADER, flush=True)
        for name in names:
            for row in measures[name](bench):
                print(row, flush=True)


if __name__ == "__main__":
    try:
        main()
    except (InputError, RunError) as error:
        sys.exit(f"error: {error}")
