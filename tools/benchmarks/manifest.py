"""Time and memory to read a manifest and plan its batches. The audio need not exist.

python -m tools.benchmarks manifest 1000000
"""

import json
import random
import resource
import tempfile
import time
from pathlib import Path

from paddlespeech_ckpt.data.batching.plan import BatchPlan
from paddlespeech_ckpt.data.sources import read_source

from .parts import command_line

WORDS = ("speech", "of", "the", "recognition", "model", "and", "training", "is", "checkpoint", "a")


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("lines", type=int)
    lines = parser.parse_args().lines
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "manifest.jsonl")
        with manifest.open("w") as file:
            for n in range(lines):
                row = {"id": f"utt{n:07d}", "audio": f"audio/{n % 999}/utt{n:07d}.flac"}
                text, seconds = " ".join(rng.choices(WORDS, k=15)), round(rng.uniform(1, 20), 2)
                more = {"text": text, "speaker": f"s{n % 999}", "duration": seconds}
                print(json.dumps(row | more), file=file)
        start = time.perf_counter()
        utterances = read_source(manifest)
        batches = BatchPlan([u.seconds for u in utterances], 200, 0, (0.9, 1.0, 1.1)).epoch(0)
        taken = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{len(utterances):,} lines, {len(batches):,} batches: {taken:.1f} s, {peak:.0f} MB")
