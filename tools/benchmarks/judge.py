"""Score what `render` wrote, with judges that this project did not train.

It runs in an environment of its own, which does not need this package's requirements:

    python -m venv .venv-judge
    .venv-judge/bin/pip install torch transformers soundfile soxr jiwer resemblyzer speechmos
    .venv-judge/bin/pip install onnxruntime librosa 'setuptools<81'       # which those two import
    .venv-judge/bin/python -m tools.benchmarks judge OUT             # English, wav2vec2
    .venv-judge/bin/python -m tools.benchmarks judge OUT --choose    # among the listed texts
    .venv-judge/bin/python -m tools.benchmarks judge OUT --model openai/whisper-base --language ru
    .venv-judge/bin/python -m tools.benchmarks judge OUT --likeness OUT/train.jsonl --dnsmos
"""

import functools
import json
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import soundfile
import soxr
import torch
import transformers

from .parts import command_line
from .parts.quality import RATE, dnsmos

LONG_SECONDS = 2
MOST_IN_CENTROID = 64
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
Judge = Callable[[np.ndarray], str]
Clip = dict[str, Any]  # a row of clips.json, with its "samples"
Measure = Callable[[list[Clip]], str]  # the clips of one way -> their result, to print


def plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower().replace("\u0451", "\u0435")))


def whisper(name: str, language: str) -> Judge:
    processor = transformers.AutoProcessor.from_pretrained(name)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)

    def hear(samples: np.ndarray) -> str:
        features = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features
        tokens = model.generate(features, language=language, task="transcribe", max_new_tokens=130)
        text = processor.batch_decode(tokens, skip_special_tokens=True)[0]
        # Whisper writes spoken digits as figures.
        return re.sub(r"\d", lambda d: f" {DIGITS[int(d[0])]} ", text) if language == "en" else text

    return hear


def wav2vec2(name: str, choices: list[str]) -> Judge:
    processor = transformers.AutoProcessor.from_pretrained(name)
    model = transformers.Wav2Vec2ForCTC.from_pretrained(name)

    def cost(logits: torch.Tensor, text: str) -> float:
        labels = torch.tensor([processor.tokenizer(f"{text.upper()}|").input_ids])
        lengths = [logits.shape[1]], [labels.shape[1]]
        by_time = logits.log_softmax(-1).transpose(0, 1)
        return float(torch.nn.functional.ctc_loss(by_time, labels, *lengths, reduction="sum"))

    def hear(samples: np.ndarray) -> str:
        padded = np.pad(samples, RATE // 10)  # it misses a word that begins on the first sample
        logits = model(**processor(padded, sampling_rate=RATE, return_tensors="pt")).logits
        if choices:
            return min(choices, key=lambda text: cost(logits, text))
        return processor.batch_decode(logits.argmax(-1))[0]

    return hear


def read(path: Path) -> np.ndarray:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(axis=1), rate, RATE)


def error_rates(hear: Judge, folder: Path) -> Measure:
    """What was heard is also written to `WAY.txt` in `folder`."""

    def measure(clips: list[Clip]) -> str:
        said = [plain(clip["text"]) for clip in clips]
        heard = [plain(hear(clip["samples"])) for clip in clips]
        (folder / f"{clips[0]['way']}.txt").write_text("\n".join(heard), encoding="utf-8")
        right = sum(a == b for a, b in zip(said, heard, strict=True))
        rates = f"WER {jiwer.wer(said, heard):.1%}  CER {jiwer.cer(said, heard):.1%}"
        return f"{rates}  {right} of {len(said)} exactly right"

    return measure


def likeness(manifest: Path) -> Measure:
    """The mean cosine of the clips to the centroids of their speakers' recordings in `manifest`."""
    import resemblyzer

    encoder = resemblyzer.VoiceEncoder("cpu", verbose=False)
    rows = [json.loads(line) for line in manifest.read_text(encoding="utf-8").splitlines()]

    def embed(samples: np.ndarray) -> np.ndarray:
        return encoder.embed_utterance(resemblyzer.preprocess_wav(samples))

    @functools.cache
    def centroid(speaker: str | None) -> np.ndarray:
        files = [manifest.parent / row["audio"] for row in rows if row.get("speaker") == speaker]
        if not files:
            raise SystemExit(f"{manifest} has no recording of the speaker {speaker}.")
        # Resemblyzer pads a short clip with silence, which pulls the centroid away from speech.
        files = [file for file in files if soundfile.info(file).duration >= LONG_SECONDS] or files
        spread = files[:: math.ceil(len(files) / MOST_IN_CENTROID)]
        total = sum(embed(read(file)) for file in spread)
        return total / np.linalg.norm(total)

    def measure(clips: list[Clip]) -> str:
        cosines = [embed(clip["samples"]) @ centroid(clip.get("speaker")) for clip in clips]
        return f"likeness {np.mean(cosines):.3f}"

    return measure


def quality(clips: list[Clip]) -> str:
    return f"DNSMOS {dnsmos(clip['samples'] for clip in clips):.2f}"


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h", help="or none")
    parser.add_argument("--language", default="en", help="for Whisper")
    parser.add_argument("--choose", action="store_true", help="wav2vec2 picks one of the texts")
    parser.add_argument("--likeness", type=Path, metavar="JSONL", help="the speakers' recordings")
    parser.add_argument("--dnsmos", action="store_true", help="also rate the quality of the sound")
    parser.add_argument("--ways", nargs="+", help="judge only these, such as synthesized")
    arguments = parser.parse_args()
    folder = arguments.folder
    clips = json.loads((folder / "clips.json").read_text(encoding="utf-8"))
    measures: list[Measure] = []
    if "whisper" in arguments.model:
        measures.append(error_rates(whisper(arguments.model, arguments.language), folder))
    elif arguments.model != "none":
        choices = sorted({clip["text"] for clip in clips if arguments.choose})
        measures.append(error_rates(wav2vec2(arguments.model, choices), folder))
    if arguments.likeness:
        measures.append(likeness(arguments.likeness))
    if arguments.dnsmos:
        measures.append(quality)
    ways = list(reversed(dict.fromkeys(clip["way"] for clip in clips)))
    if unknown := set(arguments.ways or ()) - set(ways):
        parser.error(f"no clip has the way {unknown.pop()}; there are {', '.join(ways)}")
    for way in arguments.ways or ways:
        own = [
            clip | {"samples": read(folder / clip["audio"])} for clip in clips if clip["way"] == way
        ]
        with torch.inference_mode():
            print(f"{way:12}", "  ".join(measure(own) for measure in measures), flush=True)
