"""Measure `data segment` on long recordings that are joined from the clips of a corpus.

    python -m tools.benchmarks segment festvox_ru MODEL --corpus DIR --work DIR
    python -m tools.benchmarks segment speechocean762 MODEL --corpus DIR --work DIR

festvox_ru: the text lacks a tenth of the spoken sentences, and has a twentieth more that are never
spoken. The segments are compared with the corpus's labels. `--cost` also compares the command's
CPU time with that of `transcribe`, and its memory with that for a tenth of the recording.

speechocean762: the training set is cut with its text, and without. whisper-tiny is tuned on each
manifest and on the original clips, and scored on every fifth test utterance.

What `--work` holds from an earlier call is used again.
"""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from paddlespeech_ckpt.data.corpora.festvox_ru import read_festvox_ru
from paddlespeech_ckpt.data.corpora.speechocean762 import read_speechocean762
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.text.transcript import Word

from .parts import command_line
from .parts.labelled_words import labelled_words, letters
from .parts.long_recordings import Placed, join

MISSING_SHARE = 0.1
UNSPOKEN_SHARE = 0.05
ALLOWED_SECONDS = 0.05
TUNING_SENTENCES = 200  # The rules of `data segment` were chosen on festvox_ru's first ones.
CLIPS_IN_A_RECORDING = 340


class Cost(NamedTuple):
    cpu_seconds: float
    megabytes: float


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("name", choices=("festvox_ru", "speechocean762"))
    parser.add_argument("model")
    command_line.add_corpus(parser, "that corpus")
    parser.add_argument("--work", type=command_line.absolute_path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--minutes", type=float, default=60, help="of festvox_ru")
    parser.add_argument(
        "--every", type=int, default=1, help="take every Nth clip of speechocean762"
    )
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--max-seconds", default="20")
    parser.add_argument("--bare", action="store_true", help="a text without any punctuation")
    parser.add_argument("--tight", action="store_true", help="0.15 to 0.3 s between sentences")
    parser.add_argument("--cost", action="store_true")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    if options.name == "festvox_ru":
        _festvox_ru(options)
    else:
        _speechocean762(options)


def _festvox_ru(options: argparse.Namespace) -> None:
    splits = read_festvox_ru(options.corpus).values()
    sentences = sorted((u for split in splits for u in split), key=lambda utterance: utterance.id)
    spare = sentences[:TUNING_SENTENCES]
    sentences = sentences[TUNING_SENTENCES:]
    ends = np.cumsum([soundfile.info(utterance.audio).duration for utterance in sentences])
    sentences = sentences[: np.searchsorted(ends, 60 * options.minutes)]
    audio = options.work / "whole.wav"
    if options.tight:
        placed = join([trimmed(options.corpus, u) for u in sentences], audio, options.seed, 0.15)
    else:
        placed = join(sentences, audio, options.seed)
    text, is_in_text = faulty_text(sentences, spare, options.seed)
    audio.with_suffix(".txt").write_text(bare(text) if options.bare else text, encoding="utf-8")
    out = audio.with_suffix(".jsonl")
    if options.cost:
        out.with_suffix(".heard").unlink(missing_ok=True)
    cost = _segment(options, audio, out)
    print(f"{len(placed)} sentences, {placed[-1].end / 60:.1f} minutes")
    print(judge(_rows(out), options.corpus, placed, is_in_text))
    if options.cost:
        _compare_costs(options, cost, sentences[: len(sentences) // 10], spare)


def trimmed(corpus: Path, sentence: Utterance) -> Utterance:
    words = labelled_words(corpus, sentence)
    start = max(0.0, words[0].start - 0.075)
    return dataclasses.replace(sentence, start=start, duration=words[-1].end + 0.075 - start)


def faulty_text(
    spoken: Sequence[Utterance], spare: Sequence[Utterance], seed: int
) -> tuple[str, list[bool]]:
    """Return the text as one paragraph, and whether each spoken sentence is in it."""
    rng = np.random.default_rng(seed)
    is_in_text = rng.permutation(len(spoken)) >= MISSING_SHARE * len(spoken)
    texts = [u.text for u, is_in in zip(spoken, is_in_text, strict=True) if is_in]
    for number in rng.choice(len(spare), round(UNSPOKEN_SHARE * len(spoken)), replace=False):
        texts.insert(rng.integers(len(texts) + 1), spare[number].text)
    return " ".join(texts), is_in_text.tolist()


def bare(text: str) -> str:
    return " ".join(filter(None, map(letters, text.split())))


def judge(
    rows: Sequence[dict[str, Any]], corpus: Path, placed: Sequence[Placed], is_in_text: list[bool]
) -> str:
    """A word belongs to the segment that holds its middle. A wrong segment recovers nothing."""
    words = []
    matching = 0.0
    for clip, is_in in zip(placed, is_in_text, strict=True):
        own = [word.shifted(clip.start) for word in labelled_words(corpus, clip.utterance)]
        words += own
        matching += _seconds(own) if is_in else 0
    middles = [(word.start + word.end) / 2 for word in words]
    recovered = 0.0
    wrong = clipped = 0
    for row in rows:
        start = row["start"]
        end = start + row["duration"]
        own = words[np.searchsorted(middles, start) : np.searchsorted(middles, end)]
        if letters(row["text"]) == "".join(word.word for word in own):
            recovered += _seconds(own)
        else:
            wrong += 1
        # A word of its neighbour that it cuts through counts too.
        clipped += any(
            word.start + ALLOWED_SECONDS < edge < word.end - ALLOWED_SECONDS
            for edge in (start, end)
            for word in words[max(0, np.searchsorted(middles, edge) - 1) :][:2]
        )
    return (
        f"{len(rows)} segments recover {recovered / matching:.1%} of the matching speech. "
        f"{wrong} ({wrong / len(rows):.1%}) have a wrong word. "
        f"{clipped} ({clipped / len(rows):.1%}) clip speech by over {ALLOWED_SECONDS} s."
    )


def _seconds(words: Iterable[Word]) -> float:
    return sum(word.end - word.start for word in words)


def _compare_costs(
    options: argparse.Namespace, whole: Cost, tenth: list[Utterance], spare: list[Utterance]
) -> None:
    audio = options.work / "whole.wav"
    again = _segment(options, audio, audio.with_suffix(".jsonl"))
    plain = _run("transcribe", options.model, audio, *_overrides(options), quiet=True)
    short = options.work / "tenth.wav"
    join(tenth, short, options.seed)
    text, _ = faulty_text(tenth, spare, options.seed)
    short.with_suffix(".txt").write_text(text, encoding="utf-8")
    short.with_suffix(".heard").unlink(missing_ok=True)
    costs = {
        "`transcribe`": plain,
        "`data segment`": whole,
        "The same again, which only starts, aligns and cuts": again,
        "`data segment` on a tenth": _segment(options, short, short.with_suffix(".jsonl")),
    }
    print("| Command | CPU seconds | Most memory, MB |\n|---|---|---|")
    for name, cost in costs.items():
        print(f"| {name} | {cost.cpu_seconds:.1f} | {cost.megabytes:.0f} |")


def _speechocean762(options: argparse.Namespace) -> None:
    work = options.work
    options.set.append("data.language=en")
    splits = read_speechocean762(options.corpus)
    splits["train"] = splits["train"][:: options.every]
    _write_rows(work / "dev.jsonl", splits["dev"])
    _write_rows(work / "test.jsonl", splits["test"][::5])
    _write_rows(work / "clips.jsonl", splits["train"])
    texts = {}
    for number, first in enumerate(range(0, len(splits["train"]), CLIPS_IN_A_RECORDING)):
        clips = splits["train"][first : first + CLIPS_IN_A_RECORDING]
        join(clips, work / f"audio/{number}.wav", number)
        texts[work / f"audio/{number}.txt"] = "".join(f"{clip.text}\n" for clip in clips)
    for path in texts:
        path.unlink(missing_ok=True)
    _segment(options, work / "audio", work / "without_text.jsonl")
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    (work / "with_text.heard").write_bytes((work / "without_text.heard").read_bytes())
    _segment(options, work / "audio", work / "with_text.jsonl")
    for name in ("with_text", "without_text", "clips"):
        keys = [f"data.{split}={work / split}.jsonl" for split in ("dev", "test")]
        keys += [f"data.train={work / name}.jsonl", "train.score_untuned=[]"]
        keys.append("data.normalise=[lower, punctuation, numbers]")
        flags = [f"--set={key}" for key in [*keys, "data.language=en"]]
        _run("train", "speechocean762/whisper", "--out", work / name, *flags)
        results = json.loads((work / name / "results.json").read_text())
        print(f"Tuned on {name}: test WER {results['test']['wer']:.1%}")


def _segment(options: argparse.Namespace, source: Path, out: Path) -> Cost:
    flags = [*_overrides(options), "--max-seconds", options.max_seconds]
    return _run("data", "segment", source, "--model", options.model, "--out", out, *flags)


def _overrides(options: argparse.Namespace) -> list[str]:
    return [f"--set={key}" for key in options.set]


def _run(*arguments: object, quiet: bool = False) -> Cost:
    command = [sys.executable, "-m", "paddlespeech_ckpt", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL if quiet else None)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"error: this failed: {' '.join(command)}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def _write_rows(path: Path, utterances: Iterable[Utterance]) -> None:
    path.write_text("".join(json.dumps(utterance.to_json()) + "\n" for utterance in utterances))
