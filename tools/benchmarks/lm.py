"""Time and peak memory of a large language model, from the ARPA file to a decoded recording.

python -m tools.benchmarks lm 10000000 runs/mine audio/test_000.ogg

It writes a random trigram model of that many n-grams, and measures two processes: `transcribe`
with `decode.lm` set to the file, and `transcribe` with a bundle that carries the model.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from paddlespeech_ckpt.checkpoint import folder
from paddlespeech_ckpt.decoding.settings import DecodeSettings
from paddlespeech_ckpt.inference.bundle import read_bundle
from paddlespeech_ckpt.recipe.loading import CONFIG, stored_recipe

from .parts import command_line

WORDS = 200_000
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def write_arpa(path: Path, total: int) -> None:
    """Write `total` distinct n-grams: up to 200,000 words, and 2 bigrams for every 3 trigrams."""
    size = min(WORDS, total // 50)
    letters = str.maketrans("0123456789", "efinorstuv")
    words = ["<s>", "</s>", "<unk>", *DIGITS]
    words += [f"{n:07d}".translate(letters) for n in range(size - len(words))]
    bigrams = (total - size) * 2 // 5
    counts = {1: size, 2: bigrams, 3: total - size - bigrams}
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("\\data\\\n" + "".join(f"ngram {n}={count}\n" for n, count in counts.items()))
        for order, count in counts.items():
            file.write(f"\n\\{order}-grams:\n")
            numbers = [f"{value:.6f}" for value in rng.uniform(-6, -1, size)]
            for start in range(0, count, size):
                suffix = f" {words[start // size]}" * (order - 1)
                file.writelines(
                    f"{number}\t{word}{suffix}\t-0.301030\n"
                    for number, word in zip(numbers[: count - start], words, strict=False)
                )
        file.write("\n\\end\\\n")


def write_bundle(model: Path, arpa: Path, out: Path) -> None:
    """Store the model with the language model, as the end of a run does."""
    bundle = read_bundle(model)
    recipe = stored_recipe(bundle.files, model, [f"decode.lm={arpa}"])
    decode = recipe.section("decode", DecodeSettings)
    bundle.files |= decode.decoding_files([], recipe.data.unicode_form)
    bundle.files[CONFIG] = recipe.as_yaml().encode()
    folder.write(out, bundle)


def measure(name: str, *arguments: str) -> None:
    command = [sys.executable, "-m", "paddlespeech_ckpt", "transcribe", *arguments]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, command), 0)
    if status:
        sys.exit(f"{name}: transcribe has failed.")
    taken, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss * 1024 / 1e6
    print(f"{name}: {taken:.0f} s, {cpu:.0f} s of CPU, {peak:.0f} MB at most", flush=True)


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("ngrams", type=int)
    parser.add_argument("model", help="a CTC recogniser")
    parser.add_argument("audio", help="a recording to transcribe")
    arguments = parser.parse_args()
    total = arguments.ngrams
    model, audio = arguments.model, arguments.audio
    with tempfile.TemporaryDirectory() as scratch:
        arpa, bundle = Path(scratch, "lm.arpa"), Path(scratch, "bundle")
        write_arpa(arpa, total)
        print(f"{total:,} n-grams, {arpa.stat().st_size / 1e6:.0f} MB of text", flush=True)
        measure("no language model", model, audio)
        measure("from the ARPA file", model, audio, f"--set=decode.lm={arpa}")
        write_bundle(Path(model), arpa, bundle)
        arpa.unlink()
        measure("from a bundle", str(bundle), audio)
