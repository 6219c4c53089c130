"""CMU's AN4: spelled names, numbers and commands."""

import re
from pathlib import Path

from ...errors import InputError
from ..sources.rows import RowReader, listing_lines
from ..sources.rules import Rules
from ..utterance import Utterance


def read_an4(folder: Path, rules: Rules | None = None) -> dict[str, list[Utterance]]:
    """Return AN4's splits. The dev set is every tenth training speaker, so it is unseen too."""
    train = _read(folder, "train", rules)
    held_out = sorted({utterance.speaker or "" for utterance in train})[4::10]
    return {
        "train": [utterance for utterance in train if utterance.speaker not in held_out],
        "dev": [utterance for utterance in train if utterance.speaker in held_out],
        "test": _read(folder, "test", rules),
    }


def _read(folder: Path, split: str, rules: Rules | None) -> list[Utterance]:
    files = [
        Path(line.strip()) for _, line in listing_lines(folder / f"etc/an4_{split}.fileids", None)
    ]
    paths = {file.name: file for file in files}
    listing = folder / f"etc/an4_{split}.transcription"
    read = RowReader(listing, folder / "wav", rules)
    utterances = []
    for number, line in listing_lines(listing, None):
        match = re.fullmatch(r"(.*)\((\S+)\)\s*", re.sub("</?s>", "", line))
        if not match or match[2] not in paths:
            raise InputError(
                f"{listing}:{number}: expected 'WORDS (id)' with an id in the fileids."
            )
        file = paths[match[2]]
        row = {
            "id": file.name,
            "audio": _audio_name(folder / "wav", file),
            "speaker": file.parent.name,
        }
        utterances.append(read(row | {"text": match[1].lower()}, number))
    return utterances


def _audio_name(folder: Path, file: Path) -> str:
    """The repository has WAV files. CMU's `an4_sphere.tar.gz` has NIST SPHERE files."""
    if not (folder / f"{file}.wav").exists() and (folder / f"{file}.sph").exists():
        return f"{file}.sph"
    return f"{file}.wav"
