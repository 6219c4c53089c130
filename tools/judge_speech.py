"""Score what `render_for_judge.py` wrote, with a recogniser that this project did not train.

It runs in an environment of its own:

    python -m venv .venv-judge
    .venv-judge/bin/pip install torch transformers soundfile soxr jiwer
    .venv-judge/bin/python tools/judge_speech.py OUT                      # English, wav2vec2
    .venv-judge/bin/python tools/judge_speech.py OUT --choose             # among the listed texts
    .venv-judge/bin/python tools/judge_speech.py OUT --model openai/whisper-base --language ru
"""

import argparse
import json
import re
from collections.abc import Callable
from pathlib import Path

import jiwer
import numpy as np
import soundfile
import soxr
import torch
import transformers

RATE = 16_000
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
Judge = Callable[[np.ndarray], str]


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


def main() -> None:
    parser = argparse.ArgumentParser(description="Score rendered speech with another recogniser.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--language", default="en", help="for Whisper")
    parser.add_argument("--choose", action="store_true", help="wav2vec2 picks one of the texts")
    arguments = parser.parse_args()
    clips = json.loads((arguments.folder / "clips.json").read_text(encoding="utf-8"))
    if "whisper" in arguments.model:
        hear = whisper(arguments.model, arguments.language)
    else:
        hear = wav2vec2(arguments.model, sorted({c["text"] for c in clips if arguments.choose}))
    for way in reversed(dict.fromkeys(clip["way"] for clip in clips)):
        said, heard = [], []
        for clip in (clip for clip in clips if clip["way"] == way):
            samples, rate = soundfile.read(arguments.folder / clip["audio"], dtype="float32")
            with torch.inference_mode():
                heard.append(plain(hear(soxr.resample(samples, rate, RATE))))
            said.append(plain(clip["text"]))
        (arguments.folder / f"{way}.txt").write_text("\n".join(heard), encoding="utf-8")
        right = sum(a == b for a, b in zip(said, heard, strict=True))
        rates = f"WER {jiwer.wer(said, heard):.1%}  CER {jiwer.cer(said, heard):.1%}"
        print(f"{way:12} {rates}  {right} of {len(said)} exactly right", flush=True)


if __name__ == "__main__":
    main()
