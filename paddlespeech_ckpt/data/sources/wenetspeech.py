"""WenetSpeech.json: recordings under `audios`, each with its `segments`.

The file has many gigabytes, so only one recording is decoded at a time.
"""

import dataclasses
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...errors import InputError, abridge
from ..column_names import EXTRA
from ..utterance import Utterance
from .listing import read_rows
from .rows import Lines, Row
from .rules import Rules

MAX_RECORDING_CHARACTERS = 50_000_000
_BLOCK = 1_000_000  # characters
_OPENING = re.compile(r'"audios"\s*:\s*\[(?=\s*\{)')
_SEPARATOR = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)
_READ_KEYS = ("sid", "text", "begin_time", "end_time")
_SUBSETS = "L, M, S, W, DEV, TEST_NET and TEST_MEETING"


def is_wenetspeech(head: Sequence[str]) -> bool:
    """Whether `head`, the first lines of a file, begin such a document."""
    text = "\n".join(head)
    return bool(_OPENING.search(text)) and '"segments"' in text


def read_wenetspeech(path: Path, lines: Lines, subset: str, rules: Rules) -> list[Utterance]:
    """Return the segments of `subset`. It may be "" if all segments are in the same subsets."""
    rules = dataclasses.replace(rules, columns={"text": "text"}, time_unit="seconds")
    return read_rows(path, _rows_of_subset(path, lines, subset), rules, path.parent)


def _rows_of_subset(path: Path, lines: Lines, wanted: str) -> Iterator[tuple[int, Row]]:
    """Yield the rows. A segment's number in the file stands for its line."""
    seen: set[frozenset[str]] = set()
    for number, (subsets, row) in enumerate(_segments(path, lines), 1):
        seen.add(subsets)
        if not wanted and len(seen) > 1:
            raise InputError(
                f"{path}: it holds several subsets, and test data may be among them. Name one "
                f"after a '#', as in {path}#S. WenetSpeech has {_SUBSETS}."
            )
        if not wanted or wanted in subsets:
            yield number, row
    names = sorted(frozenset().union(*seen))
    if wanted and wanted not in names:
        raise InputError(f"{path}: it has no subset {wanted}. Name one of {abridge(names, 10)}.")


def _segments(path: Path, lines: Lines) -> Iterator[tuple[frozenset[str], Row]]:
    for number, recording in enumerate(_recordings(path, lines), 1):
        try:
            for segment in recording["segments"]:
                yield frozenset(map(str, segment.get("subsets", ()))), _row(recording, segment)
        except (KeyError, TypeError, AttributeError):
            raise InputError(
                f"{path}: recording {number} is not in WenetSpeech's form: a path, and segments "
                "with sid, begin_time, end_time and text. GigaSpeech's form is not read. Write a "
                "listing with the columns audio, start, end and text."
            ) from None


def _row(recording: dict[str, Any], segment: dict[str, Any]) -> Row:
    return {
        "id": segment["sid"],
        "audio": recording["path"],
        "text": segment["text"],
        "start": segment["begin_time"],
        "end": segment["end_time"],
        EXTRA: {key: value for key, value in segment.items() if key not in _READ_KEYS},
    }


def _recordings(path: Path, lines: Lines) -> Iterator[Any]:
    """Yield the items of `audios`. More text is read whenever an item is not yet whole."""
    text = _read_more(lines, _BLOCK)
    position = _end_of(_OPENING.search(text), text)
    number = 1
    while True:
        position = _end_of(_SEPARATOR.match(text, position), text)
        if text.startswith("]", position):
            return
        try:
            recording, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError):
            rest = text[position:]
            room = MAX_RECORDING_CHARACTERS - len(rest)
            more = _read_more(lines, min(room, len(rest) + _BLOCK))
            if not more:
                raise InputError(
                    f"{path}: recording {number} is not JSON, is cut short, or has more than "
                    f"{MAX_RECORDING_CHARACTERS:,} characters. Download the file again."
                ) from None
            text = rest + more
            position = 0
        else:
            yield recording
            number += 1


def _end_of(match: re.Match[str] | None, text: str) -> int:
    return match.end() if match else len(text)


def _read_more(lines: Lines, characters: int) -> str:
    """Return whole lines with at least that many characters, or all that are left."""
    block = io.StringIO()
    while block.tell() < characters and (numbered := next(lines, None)):
        block.write(numbered[1] + "\n")
    return block.getvalue()
