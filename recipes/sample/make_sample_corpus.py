"""Synthesise the embedded corpus: digit strings read by three Piper voices.

    pip install piper-tts huggingface_hub soundfile soxr
    export ORT_DISABLE_TELEMETRY=1  # onnxruntime would report to its vendor
    python recipes/sample/make_sample_corpus.py recipes/sample/corpus

The texts and speaking rates are seeded. Piper's own noise is not, so the audio of two runs
differs slightly.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

SAMPLE_RATE = 16_000
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
UTTERANCES = {"train": 270, "dev": 30, "test": 45}
VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}


def load_voice(file: str) -> PiperVoice:
    model, config = (hf_hub_download("rhasspy/piper-voices", f) for f in (file, f"{file}.json"))
    return PiperVoice.load(model, config)


def distinct_texts(rng: random.Random) -> Iterator[str]:
    """Never the same string twice, so that no two splits share a text."""
    seen = set()
    while True:
        text = " ".join(rng.choices(DIGITS, k=rng.randint(3, 6)))
        if text not in seen:
            seen.add(text)
            yield text


def speak(voice: PiperVoice, text: str, length_scale: float) -> np.ndarray:
    settings = SynthesisConfig(length_scale=length_scale, volume=0.7)
    chunks = [chunk.audio_float_array for chunk in voice.synthesize(f"{text}.", settings)]
    return soxr.resample(np.concatenate(chunks), voice.config.sample_rate, SAMPLE_RATE)


def main() -> None:
    parser = argparse.ArgumentParser(description="Synthesise the embedded corpus.")
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    rng = random.Random(0)
    texts = distinct_texts(rng)
    voices = [(speaker, load_voice(file)) for speaker, file in VOICES.items()]
    (out / "audio").mkdir(parents=True, exist_ok=True)
    for split, count in UTTERANCES.items():
        lines = []
        for number in range(count):
            speaker, voice = voices[number % len(voices)]
            name, text = f"{split}_{number:03d}", next(texts)
            samples = speak(voice, text, length_scale=rng.uniform(0.9, 1.15))
            audio = f"audio/{name}.ogg"
            soundfile.write(
                out / audio, samples, SAMPLE_RATE, subtype="OPUS", compression_level=0.9
            )
            row = {"id": name, "audio": audio, "text": text, "speaker": speaker}
            lines.append(json.dumps(row) + "\n")
        (out / f"{split}.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
