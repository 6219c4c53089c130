"""Compares a streaming recogniser's streams with its own whole utterances, and times a chunk.

    python -m tools.benchmarks streaming RUN [--split dev] [--set KEY=VALUE ...]

Both sides decode greedily, unless `--set decode.method=beam` says otherwise.
"""

import time

import numpy as np

from paddlespeech_ckpt.cli.options import add_overrides
from paddlespeech_ckpt.data.splits import open_splits
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.usable import for_inference

from .parts import command_line
from .parts.recordings import Recordings


def main() -> None:
    parser = command_line.parser_of(__name__)
    command_line.add_run(parser)
    add_overrides(parser)
    arguments = parser.parse_args()
    overrides = ["decode.method=greedy", *arguments.overrides]
    task, network = open_model(arguments.run, "cpu", overrides=overrides)
    chunking = task.chunking()  # type: ignore[attr-defined]
    streaming = for_inference(task, network)
    whole_task, _ = open_model(arguments.run, "cpu", overrides=[*overrides, "decode.chunk_size="])
    whole = for_inference(whole_task, network)

    rate, hop = task.data.sample_rate, task.assets.frontend.frame_seconds
    chunk_seconds = chunking.chunk_size * chunking.subsampling * hop
    recordings = Recordings(open_splits(task.data)[arguments.split].utterances, rate)
    times = []

    def streamed(samples: np.ndarray) -> str:
        stream, size = streaming.stream(), round(chunk_seconds * rate)
        for start in range(0, len(samples), size):
            began = time.perf_counter()
            stream.feed(samples[start : start + size])
            if 0 < start <= len(samples) - size:  # The first piece is less than a whole window.
                times.append(time.perf_counter() - began)
        return stream.finish()

    for name, transcribe in (("Whole utterances", whole.transcribe), ("Streams", streamed)):
        print(f"{name}: WER {recordings.word_error_rate(transcribe):.2%}")
    median, slow = 1000 * np.percentile(times, [50, 95])
    print(f"A chunk of {chunk_seconds:.2f} s takes {median:.1f} ms; {slow:.1f} ms at 95%.")
