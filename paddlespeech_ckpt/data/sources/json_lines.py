"""JSON Lines: this package's manifests, and those of PaddleSpeech, NeMo and WeNet."""

import json
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..utterance import Utterance
from .rows import Lines, RowReader

_DECODER = json.JSONDecoder(strict=False)  # a raw tab inside a text does no harm


def read_json_lines(path: Path, lines: Lines) -> list[Utterance]:
    read, utterances = RowReader(path), []
    for number, line in lines:
        try:
            row = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "nested too deeply")
            if "escape" in problem:
                problem += "; a backslash in a path has to be doubled"
            raise InputError(
                f"{path}:{number}: this is not JSON ({problem}). Write one whole object a line."
            ) from None
        if not isinstance(row, dict):
            raise InputError(
                f'{path}:{number}: write one object a line: {{"audio": ..., "text": ...}}'
            )
        utterances.append(read(_flatten(row), number))
    return utterances


def _flatten(row: dict[str, Any]) -> dict[str, Any]:
    """PaddleSpeech's formatted manifests nest the audio and the text."""
    match row if "input" in row else None:
        case {"input": [{"feat": audio} as source, *_], "output": [{"text": text}, *_]}:
            return row | {"audio": audio, "text": text, "duration": source.get("shape")}
    return row
