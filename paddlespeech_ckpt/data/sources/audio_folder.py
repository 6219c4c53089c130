"""A folder of audio files, each with its text in a `.txt` or `.lab` file beside it."""

from collections.abc import Iterator
from pathlib import Path

from ...audio.io import SUFFIXES
from ...errors import InputError
from ...files import path_as_text
from ..utterance import Utterance
from .rows import RowReader, listing_lines


def read_audio_folder(folder: Path, encoding: str | None) -> list[Utterance]:
    read, utterances = RowReader(folder, folder), []
    paths = list(_files(folder, set()))
    texts = {p.with_suffix(""): p for s in (".lab", ".txt") for p in paths if p.suffix.lower() == s}
    for path in paths:
        if path.suffix.lower() in SUFFIXES:
            beside = texts.get(path.with_suffix(""))
            text = " ".join(line for _, line in listing_lines(beside, encoding)) if beside else ""
            name = path_as_text(path.relative_to(folder))
            utterances.append(read({"audio": name, "text": text}, 0))
    if not utterances:
        raise InputError(
            f"{folder}: it holds no wav.scp, no metadata.csv and no audio. Name a manifest instead."
        )
    return utterances


def _files(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """All but hidden ones. Links are followed, and a folder is entered once."""
    if (real := folder.resolve()) not in visited:
        visited.add(real)
        for path in sorted(folder.glob("[!.]*")):
            yield from _files(path, visited) if path.is_dir() else [path]
