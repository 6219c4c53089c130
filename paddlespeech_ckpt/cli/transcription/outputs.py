"""Transcripts as lines of text, lines of JSON and subtitle files."""

import dataclasses
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError
from ...files import write_text
from ...terminal import printable, say
from ...text.subtitles import Subtitles
from ...text.transcript import Transcript, Word
from ..options import print_json_line
from .inputs import Item


def print_result(item: Item, heard: Transcript, as_json: bool) -> None:
    if as_json:
        names = {"path": item.path} | ({} if item.id is None else {"id": item.id})
        print_json_line(names | dataclasses.asdict(heard))
    else:
        say(item.id or item.path, heard.text)


class SubtitleFiles:
    """Writes the subtitles of each audio file once all of its `items` have been added.

    Args:
        items: all recordings. Several may be parts of one file.
        kind: "srt" or "vtt".
        folder: where to write. Without it, the subtitles of the only file are printed.
    """

    def __init__(self, items: Sequence[Item], kind: str, folder: Path | None) -> None:
        self._kind = kind
        self._missing = Counter(item.path for item in items)
        self._words: dict[str, list[Word]] = defaultdict(list)
        if not folder and len(self._missing) > 1:
            raise InputError(
                f"subtitles belong to one recording, and there are {len(self._missing)}. Add "
                "--out FOLDER to get a file for each."
            )
        self._files = _output_files(list(self._missing), kind, folder) if folder else {}

    def add(self, item: Item, heard: Transcript) -> None:
        self._words[item.path] += heard.words
        self._missing[item.path] -= 1
        if self._missing[item.path]:
            return
        subtitles = Subtitles(self._kind)
        words = sorted(self._words.pop(item.path), key=lambda word: word.start)
        text = subtitles.header + subtitles.cues(words)
        if file := self._files.get(item.path):
            write_text(file, text)
            say(file)
        else:
            print(printable(text), end="")


def _output_files(paths: Sequence[str], kind: str, folder: Path) -> dict[str, Path]:
    """Name each file after its recording, in the same subfolder."""
    audio = [Path(os.path.abspath(path)) for path in paths]
    root = os.path.commonpath([path.parent for path in audio])
    names = [path.relative_to(root) for path in audio]
    stems = Counter(name.with_suffix("") for name in names)
    # a.wav and a.mp3 keep their suffixes, so that neither overwrites the other's subtitles.
    unique = [name if stems[name.with_suffix("")] > 1 else name.with_suffix("") for name in names]
    return {path: folder / f"{name}.{kind}" for path, name in zip(paths, unique, strict=True)}
