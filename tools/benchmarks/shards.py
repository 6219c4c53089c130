"""Training from shards: the start, the loader's speed, and waiting for a store.

python -m tools.benchmarks shards start AN4 WORK [UTTERANCES]   a huge index: time and memory
python -m tools.benchmarks shards loader AN4 WORK [PYTHON]      FLAC to batches, on one core
python -m tools.benchmarks shards store AN4 WORK                waiting for a slow loopback S3

AN4 is the corpus's folder, and WORK a scratch folder. PYTHON is an interpreter with Lhotse.
"""

import dataclasses
import io
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil
import soundfile

from paddlespeech_ckpt.audio.fbank import Fbank
from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.data.batching.epochs import Epochs
from paddlespeech_ckpt.data.batching.loader import StepLoader
from paddlespeech_ckpt.data.corpora import read_corpus
from paddlespeech_ckpt.data.shards.index import INDEX, ShardIndex, join_parts, write_part
from paddlespeech_ckpt.data.shards.reading import fetch
from paddlespeech_ckpt.job.preparation import batching_of, extract_features, read_splits
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.storage import Location
from paddlespeech_ckpt.tasks.evaluation import ScoredExamples

from .parts import command_line

COMMAND = [sys.executable, "-m", "paddlespeech_ckpt"]
BATCH_SECONDS = 200
JOINED = 4  # AN4's utterances last 2.7 s, and those of large corpora about four times as long.
STORE_DELAY_SECONDS = 0.05
PASSES = 3  # over the data, for each rate


def packed(an4: Path, work: Path, joined: int) -> Path:
    """Return FLAC shards of AN4's training set, in which `joined` utterances make one."""
    out, audio = work / f"shards{joined}", work / f"audio{joined}"
    if not (out / INDEX).exists():
        audio.mkdir(parents=True, exist_ok=True)
        train = read_corpus("an4", an4, None, work)["train"]
        for first in range(len(train) - joined + 1):
            group = train[first : first + joined]
            samples = np.concatenate([read_audio(utterance.audio, 16000) for utterance in group])
            soundfile.write(audio / f"{first}.wav", samples, 16000)
            (audio / f"{first}.txt").write_text(" ".join(utterance.text for utterance in group))
        pack = ["data", "pack", str(audio), "--out", str(out), "--shard-size=250"]
        subprocess.run([*COMMAND, *pack], check=True)
    return out


def open_index(shards: Path) -> ShardIndex:
    return ShardIndex(shards / INDEX, Location(str(shards)))


def measure_start(an4: Path, work: Path, utterances: str = "10000000") -> None:
    """Made-up entries point at the real shards again and again."""
    huge, run = work / f"huge{utterances}", work / "run"
    real, parts = open_index(packed(an4, work, JOINED)), []
    for shard, members in itertools.groupby(real, lambda utterance: utterance.audio):
        entries = [dataclasses.replace(u, id=f"made-up-{u.id}") for u in members]
        write_part(part := io.BytesIO(), shard, entries, {})
        parts.append(part.getvalue())
    if not (huge / INDEX).exists():
        huge.mkdir()
        with (huge / INDEX).open("wb") as file:
            join_parts(file, parts * -(-int(utterances) // len(real)), {})
    index = open_index(huge)
    hours, size = index.seconds.sum(dtype=float) / 3600, (huge / INDEX).stat().st_size
    print(f"{len(index):,} utterances, {hours:,.0f} hours, an index of {size / 1e6:.0f} MB")
    shutil.rmtree(run, ignore_errors=True)
    (work / "huge.yaml").write_text(
        f"extends: asr/deepspeech2_small\ndata: {{train: {huge}}}\n"
        "train: {log_every: 1 step, stop: 1 epoch}\n"
    )
    for name in ("start", "resume"):
        began = time.monotonic()
        line = [*COMMAND, "train", str(work / "huge.yaml"), "--out", str(run)]
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr
            next(line for line in process.stderr if line.startswith("iter:"))
            seconds, rank = time.monotonic() - began, psutil.Process(process.pid)
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024
            workers = sum(child.memory_info().rss for child in rank.children())
            process.terminate()
            process.communicate()
        assert process.returncode == 75
        print(
            f"{name}: first step after {seconds:.1f} s; the rank's peak memory is "
            f"{peak / 1e6:.0f} MB, and its child processes hold {workers / 1e6:.0f} MB"
        )


def rate_of(work: Callable[[], Iterator[float]]) -> float:
    """The median of audio seconds a second. `work` yields the seconds that it has made."""
    rates = []
    for _ in range(PASSES):
        began = time.perf_counter()
        rates.append(sum(work()) / (time.perf_counter() - began))
    return statistics.median(rates)


def measure_loader(an4: Path, work: Path, lhotse_python: str = "") -> None:
    shards = packed(an4, work, JOINED)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    utterances = list(open_index(shards))
    contents, fbank = fetch(utterances, timeout=0), Fbank(16000, 80)
    total = sum(utterance.seconds for utterance in utterances)
    size = sum(path.stat().st_size for path in shards.glob("*.tar"))
    print(f"{total / 3600:.1f} hours in shards, {size / total / 1e3:.1f} kB for each second")

    def decode_and_extract() -> Iterator[float]:
        for content in contents:
            samples, rate = soundfile.read(io.BytesIO(content or b""), dtype="float32")
            fbank(samples)
            yield len(samples) / rate

    overrides = [f"data.train={shards}", f"data.batch_seconds={BATCH_SECONDS}", "data.speeds=[1]"]
    recipe = load_recipe("asr/conformer", [*overrides, "data.workers=1"], kinds=("configs",))
    run = RunFolder(work)
    splits = read_splits(recipe, run, None)
    train = ScoredExamples(splits.task, extract_features(splits, run)["train"])
    mixture = splits.mixture
    assert mixture
    epochs = Epochs(mixture.seconds, 0, batching_of(recipe), sources=mixture.sources)
    loader = StepLoader(epochs, train, rank=0, world_size=1)
    steps = loader.steps(0)
    ours = rate_of(lambda: (step.seconds for step in itertools.islice(steps, len(loader))))
    steps.close()
    alone = rate_of(decode_and_extract)
    print(f"decoding and filterbanks alone: {alone:.0f} audio seconds a second")
    print(
        f"the loader, with normalisation, SpecAugment and tokens: {ours:.0f} ({ours / alone:.0%})"
    )
    if lhotse_python:
        peer = Path(__file__).parent / "parts/lhotse_loader.py"
        subprocess.run([lhotse_python, peer, shards, str(BATCH_SECONDS), str(PASSES)], check=True)


def measure_store(an4: Path, work: Path) -> None:
    from tests.support.s3 import serve_s3

    shards, run = packed(an4, work, 1), work / "run"
    shutil.rmtree(run, ignore_errors=True)
    with serve_s3() as s3:
        url = s3.new_bucket()
        for path in shards.iterdir():
            (Location(url) / path.name).upload(path)
        s3.before_request = lambda method, path: time.sleep(STORE_DELAY_SECONDS)
        s3.requests.clear()
        keys = [f"data.train={url}", f"data.cache={work / 'cache'}", "train.stop=2 epochs"]
        keys += ["train.log_every=1 step", "decode.method=greedy"]
        line = ["train", "an4/conformer", "--out", str(run), *(f"--set={key}" for key in keys)]
        subprocess.run([*COMMAND, *line], check=True, capture_output=True)
        requests = len(s3.requests)
    rows = [json.loads(row) for row in (run / "metrics.jsonl").read_text().splitlines()]
    waits, costs = (np.array([r[f"speed/{n}_cost"] for r in rows]) for n in ("reader", "batch"))
    print(
        f"{len(rows)} steps of {costs[1:].mean() * 1e3:.0f} ms, {requests} requests. Waiting for "
        f"data: {waits[0]:.2f} s in the first, {waits[1:].sum() / costs[1:].sum():.2%} of the "
        f"others, {waits.sum() / costs.sum():.2%} of all"
    )


def main() -> None:
    measures: dict[str, Callable[..., None]] = {
        "start": measure_start,
        "loader": measure_loader,
        "store": measure_store,
    }
    parser = command_line.parser_of(__name__)
    parser.add_argument("part", choices=measures)
    parser.add_argument("an4", type=command_line.absolute_path)
    parser.add_argument("work", type=command_line.absolute_path)
    parser.add_argument("more", nargs="*", metavar="UTTERANCES|PYTHON")
    arguments = parser.parse_args()
    measures[arguments.part](arguments.an4, arguments.work, *arguments.more)
