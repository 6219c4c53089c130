"""Writes utterances as a JSON Lines manifest."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..files import clear_leftovers, path_as_text, real_path, replacing
from .utterance import Utterance


def row_of(utterance: Utterance, manifest: Path) -> dict[str, Any]:
    """Return an utterance as a row. Audio below `manifest` stays relative, so both can move."""
    if utterance.packed:
        return utterance.to_json()
    inside = os.path.join(os.path.abspath(manifest.parent), "")
    audio = os.path.abspath(utterance.audio).removeprefix(inside)
    return utterance.to_json() | {"audio": path_as_text(audio)}


def write_rows(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    """The file appears only when it is whole. An earlier one that differs stays as `NAME.bak`."""
    clear_leftovers(real_path(path).parent)
    with replacing(path, keep_backup=True) as file:
        file.writelines(json_line(row) for row in rows)


def json_line(row: Any) -> bytes:
    try:
        return json.dumps(row, ensure_ascii=False).encode(errors="surrogateescape") + b"\n"
    except UnicodeEncodeError:  # Half of a surrogate pair can be written only as an escape.
        return json.dumps(row).encode() + b"\n"
