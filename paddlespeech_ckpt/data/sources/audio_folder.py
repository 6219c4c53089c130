"""A folder of audio files, each with its text in a `.txt` or `.lab` file beside it."""

import os
from pathlib import Path

from ...audio.io import SUFFIXES
from ...errors import InputError
from ..utterance import Utterance
from .rows import RowReader, listing_lines


def read_audio_folder(folder: Path, encoding: str | None) -> list[Utterance]:
    read, utterances = RowReader(folder, folder), []
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    texts = {p.with_suffix(""): p for s in (".lab", ".txt") for p in paths if p.suffix.lower() == s}
    for path in paths:
        if path.suffix.lower() in SUFFIXES:
            beside = texts.get(path.with_suffix(""))
            text = " ".join(line for _, line in listing_lines(beside, encoding)) if beside else ""
            name = os.fsencode(path.relative_to(folder)).decode(errors="surrogateescape")
            utterances.append(read({"audio": name, "text": text}, 0))
    if not utterances:
        raise InputError(
            f"{folder}: it holds no wav.scp, no metadata.csv and no audio. Name a manifest instead."
        )
    return utterances
