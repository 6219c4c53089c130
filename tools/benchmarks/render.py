"""Write a voice's test sentences in several ways, for `judge`.

    python -m tools.benchmarks render RUN OUT [--split dev] [--vocoder MODEL] [--untuned MODEL]

`real` is the recording, `griffin_lim` its copy through the mel spectrogram, `synthesized` the
voice's reading of the text, and `untuned` a pretrained voice's. Of recordings with the same speaker
and text, the first is taken. `train.jsonl` lists copies of training recordings, for `--likeness`.

`--texts FILE` has the voices read its lines in place of the split. `sentences/` has English ones.
"""

import json
from collections import defaultdict
from pathlib import Path

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.audio.io import wav_bytes
from paddlespeech_ckpt.data.splits import open_splits
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.usable import for_inference

from .parts import command_line
from .parts.recordings import recording

MOST_OF_A_SPEAKER = 500  # training recordings that are copied


def copy_training_recordings(train: list[Utterance], rate: int, out: Path) -> None:
    """The judges read only WAV files."""
    lines: list[str] = []
    by_speaker = defaultdict(list)
    for utterance in train:
        by_speaker[utterance.speaker].append(utterance)
    (out / "train").mkdir(exist_ok=True)
    for speaker, own in by_speaker.items():
        for utterance in own[:: -(-len(own) // MOST_OF_A_SPEAKER)]:
            name = f"train/{len(lines)}.wav"
            (out / name).write_bytes(wav_bytes(recording(utterance, rate), rate))
            lines.append(json.dumps({"audio": name, "speaker": speaker}) + "\n")
    (out / "train.jsonl").write_text("".join(lines), encoding="utf-8")


def main() -> None:
    parser = command_line.parser_of(__name__)
    command_line.add_run(parser)
    parser.add_argument("out", type=Path)
    parser.add_argument("--vocoder", type=Path)
    parser.add_argument("--untuned", type=Path, help="a pretrained voice to compare with")
    parser.add_argument("--texts", type=Path, help="sentences that have no recording")
    arguments = parser.parse_args()
    task, model = open_model(arguments.run)
    voice = for_inference(task, model)
    vocoder = arguments.vocoder and load_model(arguments.vocoder)
    untuned = arguments.untuned and load_model(arguments.untuned)
    mel, rate, rows = task.data.mel(), voice.sample_rate, []
    splits = open_splits(task.data)
    if arguments.texts:
        speaker = splits["train"].utterances[0].speaker
        lines = arguments.texts.read_text(encoding="utf-8").splitlines()
        sentences: dict[tuple[str | None, str], Utterance | None]
        sentences = {(speaker, line): None for line in lines}
    else:
        sentences = {(u.speaker, u.text): u for u in reversed(splits[arguments.split].utterances)}
    arguments.out.mkdir(parents=True, exist_ok=True)
    for number, ((speaker, text), utterance) in enumerate(sentences.items()):
        ways = {}
        if utterance:
            real = recording(utterance, rate)
            ways["real"] = wav_bytes(real, rate)
            ways["griffin_lim"] = wav_bytes(mel.griffin_lim(mel(real)), rate)
        ways["synthesized"] = wav_bytes(voice.synthesize(text, speaker, vocoder=vocoder), rate)
        if untuned:
            ways["untuned"] = wav_bytes(untuned.synthesize(text), untuned.sample_rate)
        for way, content in ways.items():
            name = f"{way}_{number}.wav"
            (arguments.out / name).write_bytes(content)
            rows.append({"way": way, "audio": name, "text": text, "speaker": speaker})
    (arguments.out / "clips.json").write_text(json.dumps(rows), encoding="utf-8")
    copy_training_recordings(splits["train"].utterances, rate, arguments.out)
