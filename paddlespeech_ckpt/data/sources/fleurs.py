"""FLEURS: `train.tsv`, `dev.tsv` and `test.tsv`, with the audio in `audio/train` and so on."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError
from ..utterance import Utterance
from .listing import read_rows
from .rows import Lines, Row
from .rules import Rules

# The first column numbers the sentence, which several people have read. It is no id.
_NAMES = (
    "sentence_number",
    "file_name",
    "raw_transcription",
    "transcription",
    "letters",
    "num_samples",
    "gender",
)
_ROW = re.compile(r"\d+(\t[^\t]*){4}\t\d+\t(MALE|FEMALE|OTHER)\s*")


def is_fleurs(first_line: str) -> bool:
    return bool(_ROW.fullmatch(first_line))


def read_fleurs(path: Path, lines: Lines, rules: Rules) -> list[Utterance]:
    """Return the utterances of one split, with the normalised transcription as their text."""
    split = path.name.partition(".")[0]
    folders = [path.parent / "audio" / split, path.parent / split]
    rules = dataclasses.replace(rules, columns={"text": "transcription", **rules.columns})
    return read_rows(path, _rows(path, lines), rules, next(filter(Path.is_dir, folders), None))


def _rows(path: Path, lines: Lines) -> Iterator[tuple[int, Row]]:
    for number, line in lines:
        cells = line.strip().split("\t")  # FLEURS's own reader knows no quoting.
        if len(cells) != len(_NAMES):
            raise InputError(
                f"{path}:{number}: {len(cells)} columns, but a row of FLEURS has {len(_NAMES)}. "
                "Download the file again."
            )
        yield number, dict(zip(_NAMES, cells, strict=True))
