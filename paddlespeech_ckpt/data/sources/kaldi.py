"""A Kaldi data folder: `wav.scp`, and optionally `text`, `segments` and `utt2spk`."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError
from ...files import native_path, path_as_text
from ...text.normal_form import normalise
from ..utterance import Utterance
from .rows import RowReader, listing_lines


def read_kaldi(folder: Path, encoding: str | None) -> list[Utterance]:
    def entries(name: str) -> Iterator[tuple[int, str, str]]:
        if (folder / name).exists() or name == "wav.scp":
            for number, line in listing_lines(folder / name, encoding):
                key, value, *_ = (*line.split(maxsplit=1), "", "")
                yield number, normalise(key), value.strip()

    def table(name: str) -> dict[str, str]:
        values: dict[str, str] = {}
        for number, key, value in entries(name):
            if values.setdefault(key, value) != value:
                raise InputError(f"{folder / name}:{number}: '{key}' is listed twice. Keep one.")
        return values

    recordings = [(n, key, _audio(folder, n, value)) for n, key, value in entries("wav.scp")]
    texts, speakers = table("text"), table("utt2spk")
    rows = [(number, {"id": key, "audio": audio}) for number, key, audio in recordings]
    listing = folder / "wav.scp"
    if (folder / "segments").exists():
        table("wav.scp")  # a recording that is listed twice would be ambiguous
        listing, paths = folder / "segments", {key: audio for _, key, audio in recordings}
        rows = [(n, _segment(f"{listing}:{n}", key, v, paths)) for n, key, v in entries("segments")]
    read, read_text, heard = (
        RowReader(listing),
        RowReader(folder / "text"),
        {r["id"] for _, r in rows},
    )
    return [
        read(row | {"text": texts.get(row["id"]), "speaker": speakers.get(row["id"])}, number)
        for number, row in rows
    ] + [  # a text without a recording is reported as missing audio
        read_text({"id": key, "audio": f"(not in {listing.name})", "text": text}, number)
        for number, key, text in entries("text")
        if key not in heard
    ]


def _audio(folder: Path, number: int, value: str) -> str:
    if value.endswith("|") or value.startswith("|"):
        raise InputError(
            f"{folder / 'wav.scp'}:{number}: this entry is a command, and commands are never run. "
            "Convert the audio yourself and list the file."
        )
    value = value.strip('"').replace("\\", "/")
    # Kaldi's relative paths start where its scripts run, which is seldom the data folder.
    bases = (folder, folder.parent.parent, Path.cwd())
    found = (p for base in bases if os.path.exists(p := os.path.join(base, native_path(value))))
    return next(map(path_as_text, found), value)


def _segment(place: str, key: str, value: str, paths: dict[str, str]) -> dict[str, str]:
    if len(fields := value.split()) not in (3, 4):
        raise InputError(f"{place}: write four columns: utterance, recording, start, end.")
    recording, start, end = normalise(fields[0]), fields[1], fields[2]
    if recording not in paths:
        raise InputError(f"{place}: the recording '{recording}' is not in wav.scp. Add it there.")
    return {"id": key, "audio": paths[recording], "start": start, "end": "" if end == "-1" else end}
