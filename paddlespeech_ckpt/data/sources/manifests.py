"""JSON manifests: ours, and those of PaddleSpeech, NeMo, WeNet, SpeechBrain and Hugging Face."""

import itertools
from pathlib import Path
from typing import Any

from ..utterance import Utterance
from .json_rows import json_rows
from .lhotse import is_lhotse, read_lhotse
from .listing import read_rows
from .rows import Lines
from .rules import Rules


def read_manifest(path: Path, lines: Lines, rules: Rules) -> list[Utterance]:
    """Return the utterances of a JSON or JSON Lines file."""
    rows = json_rows(path, lines)
    head = list(itertools.islice(rows, 1))
    rows = itertools.chain(head, rows)
    if head and is_lhotse(head[0][1], rules):
        return read_lhotse(path, rows, rules)
    return read_rows(path, ((number, _flatten(row)) for number, row in rows), rules)


def _flatten(row: dict[str, Any]) -> dict[str, Any]:
    """Lift the audio and the text out of the objects in which some tools nest them."""
    if "input" in row:  # PaddleSpeech's formatted manifests
        match row:
            case {"input": [{"feat": audio} as source, *_], "output": [{"text": text}, *_]}:
                rest = {key: value for key, value in row.items() if key not in ("input", "output")}
                return rest | {"audio": audio, "text": text, "duration": source.get("shape")}
    audio = row.get("audio")
    if isinstance(audio, dict) and "path" in audio:  # Hugging Face
        return row | {"audio": audio["path"]}
    wav = row.get("wav")
    if "audio" not in row and isinstance(wav, dict) and "file" in wav:
        start = wav.get("start", 0)  # SpeechBrain
        return row | {
            "wav": wav["file"],
            "start_sample": start,
            "stop_sample": wav.get("stop", start),
        }
    return row
