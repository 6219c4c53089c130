"""Tune whisper-tiny on Russian with and without replayed English, and score both languages.

    python -m tools.benchmarks replay WORK --russian DIR --accented DIR --native DIR

The folders are those of festvox_ru, speechocean762 and asterisk_en. A twelfth of speechocean762's
training audio is replayed, without its texts. Started again, it goes on with what WORK holds.
"""

import contextlib
import io
import json
import os
from argparse import Namespace
from pathlib import Path

import numpy as np
import soundfile

from paddlespeech_ckpt import cli
from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.corpora.asterisk_en import read_asterisk_en
from paddlespeech_ckpt.data.corpora.festvox_ru import read_festvox_ru
from paddlespeech_ckpt.data.corpora.speechocean762 import read_speechocean762
from paddlespeech_ckpt.data.manifest_writing import write_rows

from .parts import command_line

UNTUNED = "openai/whisper-tiny"
RATE = 16000
SCORED = {"russian-scored": "ru", "accented": "en", "native": "en"}
RECIPE = """\
extends: asr/whisper
data:
  train:
    - {source: russian.jsonl, language: ru}
    - {source: replay.jsonl, language: en}
  dev:
    russian: {source: russian-dev.jsonl, language: ru}
    english: {source: english-dev.jsonl, language: en}
  normalise: [lower, punctuation]
  speeds: [1.0]
optimizer: {lr: 5e-5}
train: {stop: 1 epoch}
"""
WITHOUT_REPLAY = (
    "--set=data.train=[{source: russian.jsonl, language: ru}]",
    "--set=data.dev.english=null",
)


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("work", type=Path)
    for corpus in ("russian", "accented", "native"):
        parser.add_argument(f"--{corpus}", type=command_line.absolute_path, required=True)
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    os.chdir(options.work)
    if not Path("replay.jsonl").exists():
        write_data(options)
        label = ("--model", UNTUNED, "--set=decode.language=en")
        run("data", "segment", "english.flac", *label, "--out", "replay.jsonl")
    Path("replay.yaml").write_text(RECIPE)
    run("train", "replay.yaml", "--out", "with")
    run("train", "replay.yaml", "--out", "without", *WITHOUT_REPLAY)
    models = {"untuned": UNTUNED, "without": "without", "with": "with"}
    for is_told in (True, False):
        print("WER, with the language", "given" if is_told else "detected", flush=True)
        for listing, language in SCORED.items():
            heard_as = language if is_told else "detect"
            rates = [f"{n} {wer(n, model, listing, heard_as):.1%}" for n, model in models.items()]
            print(f"  {listing:15}", ", ".join(rates), flush=True)


def write_data(options: Namespace) -> None:
    russian = read_festvox_ru(options.russian)
    accented = read_speechocean762(options.accented)
    native = read_asterisk_en(options.native)
    listings = {
        "russian": russian["train"],
        "russian-dev": russian["dev"],
        "russian-scored": russian["dev"] + russian["test"],  # One epoch chooses nothing by dev.
        "english-dev": accented["dev"][::6],
        "accented": accented["test"][::25],
        "native": native["dev"] + native["test"],
    }
    for name, utterances in listings.items():
        rows = ({"id": u.id, "audio": u.audio, "text": u.text} for u in utterances)
        write_rows(Path(f"{name}.jsonl"), rows)
    clips = [read_audio(utterance.audio, RATE) for utterance in accented["train"][::12]]
    soundfile.write("english.flac", np.concatenate(clips).clip(-1, 1), RATE)


def run(*arguments: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if code := cli.main(arguments):
            raise SystemExit(code)
    return output.getvalue()


def wer(name: str, model: str, listing: str, language: str) -> float:
    stored = Path(f"{name}.{listing}.{language}.json")
    if not stored.exists():
        keys = (f"--set=decode.language={language}", "--set=data.normalise=[lower, punctuation]")
        stored.write_text(run("evaluate", model, f"{listing}.jsonl", "--json", *keys))
    return json.loads(stored.read_text())["wer"]
