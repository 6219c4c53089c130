"""What is measured on whole commands."""

from collections.abc import Iterator
from functools import partial

from paddlespeech_ckpt.errors import RunError

from .bench import Bench, Run
from .figures import alternate, row
from .workloads import U2, Workloads

_FULLNESS = 0.88  # of batch_seconds, that is audio in an average batch of so small a set


def _speeds(runs: list[Run]) -> list[float]:
    return [run.speed for run in runs]


def u2(bench: Bench) -> Iterator[str]:
    loads = Workloads(bench.corpus, bench.folder, 192)
    recipe = loads.ours("asr", 16 * loads.mean_seconds / _FULLNESS, U2)
    batches = bench.run_ours(recipe).batches  # This run also fills the cache.
    peer = partial(bench.run_peer, loads.peers_u2(batches, bench.out))
    sides = partial(bench.run_ours, recipe), partial(peer, False), partial(peer, True)
    ours, shipped, tuned = alternate(bench.rounds, *sides)
    if any(run.batches != batches for run in (*ours, *shipped, *tuned)):
        raise RunError("the two sides did not train on the same batches.")
    measure = f"U2, audio seconds a second ({ours[0].shape})"
    yield row(measure, _speeds(ours), f"PaddleSpeech ({shipped[0].shape})", _speeds(shipped))
    yield row("The same", _speeds(ours), "PaddleSpeech with our settings", _speeds(tuned))
    starts = [[run.first_step for run in runs] for runs in (ours, shipped)]
    yield row("Command to the end of the first step, seconds", starts[0], "PaddleSpeech", starts[1])


def fastspeech2(bench: Bench) -> Iterator[str]:
    loads = Workloads(bench.corpus, bench.folder, 96)
    recipe = loads.ours("tts", 8 * loads.mean_seconds / _FULLNESS)
    peer = partial(bench.run_peer, loads.peers_fastspeech2(8, bench.out), True)
    ours, tuned = alternate(bench.rounds, partial(bench.run_ours, recipe), peer)
    measure = f"FastSpeech2, audio seconds a second ({ours[0].shape})"
    against = f"PaddleSpeech with our settings ({tuned[0].shape})"
    yield row(measure, _speeds(ours), against, _speeds(tuned))


def ranks(bench: Bench) -> Iterator[str]:
    loads = Workloads(bench.corpus, bench.folder, 850)
    run = partial(bench.run_ours, loads.ours("asr", 16 * loads.mean_seconds / _FULLNESS))
    two, one = alternate(bench.rounds, partial(run, ranks=2), partial(run, ranks=1))
    yield row("Conformer on two ranks, audio seconds a second", _speeds(two), "One", _speeds(one))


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
