"""Audio seconds a second of `transcribe` and of faster-whisper, on speechocean762's joined clips.

    python -m tools.benchmarks whisper_speed MODEL... --ct2 FOLDER --corpus DIR [--threads 2]

It needs faster-whisper. Each MODEL is a form of one Whisper, such as its run or an ONNX export.
`--ct2` is the same one after `ct2-transformers-converter`, and runs in int8: window by window as
by default, and in its batched pipeline. All are told the language, decode greedily, and time no
words. Each has its own process, and they take turns. Loading is not timed.
"""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from paddlespeech_ckpt.inference.loading import open_for_inference

from .parts import command_line, joined_clips, sides
from .parts.joined_clips import RATE, Clips

_WARM_UP_SECONDS = 5
_BATCH_SIZE = 16  # our default


class Ours:
    def __init__(self, model: Path, overrides: list[str]) -> None:
        overrides = ["decode.language=en", *overrides]
        _, self._recogniser = open_for_inference(model, "cpu", overrides=overrides)

    def transcribe(self, samples: np.ndarray) -> str:
        return self._recogniser.transcribe(samples)


class FasterWhisper:
    def __init__(self, options: argparse.Namespace, is_batched: bool) -> None:
        import faster_whisper

        model = faster_whisper.WhisperModel(
            str(options.ct2), "cpu", compute_type="int8", cpu_threads=options.threads
        )
        self._model = faster_whisper.BatchedInferencePipeline(model) if is_batched else model
        self._keys = {"batch_size": _BATCH_SIZE} if is_batched else {}

    def transcribe(self, samples: np.ndarray) -> str:
        segments, _ = self._model.transcribe(samples, language="en", beam_size=1, **self._keys)
        return " ".join(segment.text for segment in segments)


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    parser.add_argument("--ct2", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for ours")
    joined_clips.add_arguments(parser)
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS=str(options.threads), ORT_DISABLE_TELEMETRY="1")
    clips = Clips.read(options)
    seconds = len(clips.joined) / RATE
    kinds: dict[str, tuple[Any, ...]] = {
        "faster-whisper": (FasterWhisper, options, False),
        "faster-whisper, batched": (FasterWhisper, options, True),
        **{str(model): (Ours, model, options.set) for model in options.models},
    }
    timings: dict[str, list[sides.Timing]] = {name: [] for name in kinds}
    rates: dict[str, list[float]] = {name: [] for name in kinds}
    with ExitStack() as stack:
        started = {name: stack.enter_context(sides.start(*kind)) for name, kind in kinds.items()}
        for side in started.values():
            side.call("transcribe", clips.joined[: _WARM_UP_SECONDS * RATE])
        for _ in range(options.rounds):
            for name, side in started.items():
                text, timing = side.timed("transcribe", clips.joined)
                timings[name].append(timing)
                rates[name].append(clips.wer(text))  # faster-whisper samples without a seed.
    print(f"{seconds:.0f} s of audio, {options.threads} thread(s), medians of {options.rounds}\n")
    print("| | WER | Audio s/s | Per CPU second | Against faster-whisper | Against its batches |")
    print("|---|---|---|---|---|---|")
    medians = {name: np.median(timings[name], axis=0) for name in kinds}
    for name, (wall, cpu) in medians.items():
        speeds = f"{seconds / wall:.1f} | {seconds / cpu:.1f}"
        ratios = " | ".join(f"{theirs / wall:.2f}" for theirs, _ in list(medians.values())[:2])
        print(f"| {name} | {np.median(rates[name]):.1%} | {speeds} | {ratios} |")
