"""What training costs beside its steps: the Trainer, waiting for data, a second rank, memory.

python -m tools.benchmarks overhead --corpus AN4_DIR [--only loop data ranks memory]
"""

from collections.abc import Iterator
from functools import partial

from paddlespeech_ckpt.process.environment import import_paddle

from .parts import command_line
from .parts.bench import Bench, Run, print_measures, speeds
from .parts.figures import alternate, row
from .parts.workloads import Workloads


def ranks(bench: Bench) -> Iterator[str]:
    loads = Workloads(bench.corpus, bench.folder, 850)
    run = partial(bench.run_ours, loads.ours("asr", loads.batch_seconds(16)))
    two, one = alternate(bench.rounds, partial(run, ranks=2), partial(run, ranks=1))
    yield row("Conformer on two ranks, audio seconds a second", speeds(two), "One", speeds(one))


def _an4(bench: Bench, *settings: str) -> Run:
    corpus = f"data.corpus_dir={bench.corpus.absolute()}"
    return bench.run_ours("an4/conformer", corpus, "decode.method=greedy", *settings)


def data(bench: Bench) -> Iterator[str]:
    runs = [_an4(bench, "train.stop=1 epoch") for _ in range(bench.rounds)]
    waits, times = [run.total("wait") for run in runs], [run.duration for run in runs]
    yield row("Waiting for data in an epoch of an4/conformer, seconds", waits, "The epoch", times)
    yield row("Padding, frames", [runs[0].total("padding")], "All", [runs[0].total("frames")])


def memory(bench: Bench) -> Iterator[str]:
    often = (f"{key}=100 steps" for key in ("train.validate_every", "checkpoint.every"))
    steps = _an4(bench, "train.stop=2000 steps", "data.batch_seconds=8", *often).steps
    early, late = ([steps[number - 1]["resident"] / 2**20] for number in (200, 2000))
    yield row("Resident memory after 2,000 steps, MB", late, "After 200", early)


def main() -> None:
    import_paddle()
    from .parts.in_process import loop

    print_measures(command_line.parser_of(__name__), [loop, data, ranks, memory])
