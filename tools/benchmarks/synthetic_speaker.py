"""Have a voice read Asterisk's prompts, as the synthetic recordings of another speaker.

    python -m tools.benchmarks synthetic_speaker en_US-john-medium OUT --corpus DIR

`OUT` gets `train.jsonl` and `dev.jsonl`.
"""

import json
from pathlib import Path

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.audio.io import wav_bytes
from paddlespeech_ckpt.data.corpora.asterisk_en import read_asterisk_en

from .parts import command_line

MOST_WORDS = 30  # about the 10 s up to which asterisk_en/vits trains


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("voice")
    parser.add_argument("out", type=Path)
    command_line.add_corpus(parser, "Asterisk's unpacked packages")
    arguments = parser.parse_args()
    voice = load_model(arguments.voice)
    splits = read_asterisk_en(arguments.corpus / "usr/share")
    for split in ("train", "dev"):
        (arguments.out / split).mkdir(parents=True, exist_ok=True)
        texts = [u.text for u in splits[split] if len(u.text.split()) <= MOST_WORDS]
        lines = []
        for number, text in enumerate(texts):
            name = f"{split}/{number}.wav"
            (arguments.out / name).write_bytes(wav_bytes(voice.synthesize(text), voice.sample_rate))
            lines.append(json.dumps({"audio": name, "text": text}) + "\n")
        (arguments.out / f"{split}.jsonl").write_text("".join(lines), encoding="utf-8")
