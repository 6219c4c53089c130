"""The manifest, the list of what is left out, and their totals."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ..data.manifest_writing import json_line
from ..errors import InputError
from ..files import clear_leftovers, path_as_text, real_path, replacing
from ..text import scoring
from .matching import Reason
from .recording import LongRecording
from .segments import Passage


@dataclass(frozen=True)
class OutputFiles:
    manifest: Path

    @property
    def left_out(self) -> Path:
        return self.manifest.with_suffix(".left_out.jsonl")

    @property
    def progress(self) -> Path:
        return self.manifest.with_suffix(".heard")

    def refuse_replacing(self, inputs: Iterable[Path]) -> None:
        """Raise an InputError if one of the files is a folder, or is among the `inputs`."""
        taken = set(map(real_path, inputs))
        for path in (self.manifest, self.left_out, self.progress):
            if path.is_dir() or real_path(path) in taken:
                raise InputError(
                    f"--out would replace {path}, which is an input or a folder. Name a new file."
                )


@dataclass
class Total:
    passages: int = 0
    seconds: float = 0.0
    speech_seconds: float = 0.0
    words: int = 0


Totals = dict[Reason | None, Total]  # The segments are under None.


class Writer:
    def __init__(self, folder: Path, manifest: BinaryIO, left_out: BinaryIO) -> None:
        self._inside = os.path.join(folder, "")
        self._manifest = manifest
        self._left_out = left_out
        self.totals: Totals = defaultdict(Total)

    def add(self, recording: LongRecording, passage: Passage) -> None:
        # Audio below the manifest stays relative, so that both can move.
        audio = os.path.abspath(recording.path).removeprefix(self._inside)
        start = round(passage.start, 3)
        row: dict[str, Any] = {
            "audio": path_as_text(audio),
            "start": start,
            "duration": max(0.0, round(passage.end - start, 3)),
            "text": passage.text,
        }
        if passage.reason:
            row |= {"heard": passage.heard, "reason": passage.reason.value}
        else:
            row["score"] = round(float(passage.score), 3)
        if recording.channel is not None:
            row["channel"] = recording.channel
        row |= {name: value for name, value in recording.columns.items() if name not in row}
        file = self._left_out if passage.reason else self._manifest
        file.write(json_line(row))
        total = self.totals[passage.reason]
        total.passages += 1
        total.seconds += row["duration"]
        total.speech_seconds += passage.speech_seconds
        total.words += len(scoring.words(passage.text))


class _NoSegmentsError(Exception):
    """Keeps an empty manifest from taking the place of an earlier one."""


@contextmanager
def writing(files: OutputFiles) -> Iterator[Writer]:
    """Both files appear only when they are whole. A manifest without segments is not written."""
    folder = Path(os.path.abspath(files.manifest.parent))
    clear_leftovers(real_path(files.manifest).parent)
    with replacing(files.left_out) as left_out:
        try:
            with replacing(files.manifest, keep_backup=True) as manifest:
                writer = Writer(folder, manifest, left_out)
                yield writer
                if None not in writer.totals:
                    raise _NoSegmentsError
        except _NoSegmentsError:
            pass
