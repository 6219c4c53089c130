"""A Kaldi data folder: `wav.scp`, and optionally `text`, `segments`, `utt2spk` and `utt2lang`.

Any other `utt2NAME` is the column NAME of `utterance.extra`.
FunASR names the same files `wav.scp` and `text.txt`, or `train_wav.scp` and `train_text.txt`.
"""

import dataclasses
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...files import native_path, path_as_text
from ...text.normal_form import normalise
from ..column_names import EXTRA
from ..utterance import Utterance
from .clip import Clip
from .commands import decoded_file
from .embedded_audio import read_from_ark, unpack
from .listing import mark_textless
from .rows import RowReader, listing_lines
from .rules import Rules
from .values import as_channel, as_time

_IN_ARCHIVE = re.compile(r"(.+\.ark):(\d+)")
_WAV_SCP = re.compile(r"(?P<prefix>(.*[-_.])?)wav\.(scp|SCP)(\.gz)?")
_OTHER_TABLE = re.compile(r"utt2(?!(?:spk|lang|dur|num_frames|num_samples)\b)(\w+)(\.gz)?")


def is_wav_scp(path: Path) -> bool:
    return bool(_WAV_SCP.fullmatch(path.name))


def kaldi_file(folder: Path, name: str) -> Path:
    """Return the path of the file `name`, or of another form of it if only that exists."""
    forms = [name, f"{name}.gz", name.replace(".scp", ".SCP")]
    if name.endswith("text"):
        forms.append(f"{name}.txt")
    return next(filter(Path.exists, map(folder.joinpath, forms)), folder / name)


def read_kaldi(scp: Path, rules: Rules) -> list[Utterance]:
    """Return the utterances of a `wav.scp`. A text without a recording has missing audio."""
    prefix = _WAV_SCP.sub(r"\g<prefix>", scp.name)

    def beside(name: str) -> Path:
        return kaldi_file(scp.parent, prefix + name)

    rules = dataclasses.replace(rules, columns={}, time_unit=None)
    text = beside("text")
    segments = beside("segments")
    recordings = [(n, key, _audio(scp, n, value, rules)) for n, key, value in _entries(scp, rules)]
    texts = _table(text, rules)
    speakers = _table(beside("utt2spk"), rules)
    languages = _table(beside("utt2lang"), rules)
    others = _other_tables(scp.parent, prefix, rules)
    rows: list[tuple[int, dict[str, Any]]]
    if segments.exists():
        _table(scp, rules)  # a recording that is listed twice would be ambiguous
        listing = segments
        by_key = {key: clip for _, key, clip in recordings}
        rows = [
            (number, _segment(f"{segments}:{number}", key, value, by_key, rules))
            for number, key, value in _entries(segments, rules)
        ]
    else:
        listing = scp
        rows = [(number, _row(key, clip)) for number, key, clip in recordings]
    read = RowReader(listing, rules=rules)
    utterances = []
    for number, row in rows:
        key = row["id"]
        said = {"text": texts.get(key), "speaker": speakers.get(key), "lang": languages.get(key)}
        row[EXTRA] = {name: table[key] for name, table in others.items() if key in table}
        utterances.append(read(row | said, number))
    if not text.exists():
        mark_textless(utterances, f"{text}: there is no such file. Write the transcripts there.")
        return utterances
    if not any(utterance.text for utterance in utterances):
        mark_textless(
            utterances,
            f"{text}: it has no text for any id of {listing.name}. Write lines of an id, a space "
            "and the text, with the same ids in both files.",
        )
    read = RowReader(text, rules=rules)
    heard = {row["id"] for _, row in rows}
    for number, key, value in _entries(text, rules):
        if key not in heard:
            row = {"id": key, "audio": f"(not in {listing.name})", "text": value}
            utterances.append(read(row, number))
    return utterances


def _entries(path: Path, rules: Rules) -> Iterator[tuple[int, str, str]]:
    for number, line in listing_lines(path, rules.encoding):
        key, *rest = line.split(maxsplit=1)
        yield number, normalise(key), "".join(rest).strip()


def _table(path: Path, rules: Rules) -> dict[str, str]:
    values: dict[str, str] = {}
    for number, key, value in _entries(path, rules) if path.exists() else ():
        if values.setdefault(key, value) != value:
            raise InputError(f"{path}:{number}: '{key}' is listed twice. Keep one.")
    return values


def _other_tables(folder: Path, prefix: str, rules: Rules) -> dict[str, dict[str, str]]:
    """Return the table in each `utt2NAME` that has no role, by NAME."""
    tables = {}
    for path in sorted(folder.glob(f"{glob.escape(prefix)}utt2*")):
        match = _OTHER_TABLE.fullmatch(path.name.removeprefix(prefix))
        if match and path.is_file():
            tables[match[1]] = {key: value for _, key, value in _entries(path, rules)}
    return tables


def _row(key: str, clip: Clip) -> dict[str, Any]:
    times = {"start": clip.start, "end": clip.end}
    return {"id": key, "audio": clip.file, "channel": clip.channel} | times


def _audio(scp: Path, number: int, value: str, rules: Rules) -> Clip:
    try:
        if value.endswith("|") or value.startswith("|"):
            clip = decoded_file(value)
            return clip._replace(file=_find(scp, clip.file, rules))
        in_archive = _IN_ARCHIVE.fullmatch(value)
        ark = native_path(_find(scp, in_archive[1], rules)) if in_archive else ""
        if in_archive and os.path.isfile(ark):
            content = read_from_ark(ark, int(in_archive[2]))
            return Clip(unpack(content, "", rules.cache / "corpora" / "ark"))
    except ValueError as error:
        raise InputError(f"{scp}:{number}: {error}") from None
    return Clip(_find(scp, value, rules))


def _find(scp: Path, written: str, rules: Rules) -> str:
    path = written.strip('"').replace("\\", "/")
    # Kaldi's relative paths start where its scripts run, which is seldom the data folder.
    bases = [scp.parent, scp.parent.parent.parent, Path.cwd()]
    if rules.audio_dir:
        bases = [rules.audio_dir.absolute()]
    candidates = (os.path.join(base, native_path(path)) for base in bases)
    found = filter(os.path.exists, candidates)
    return next(map(path_as_text, found), path)


def _segment(
    place: str, key: str, value: str, recordings: dict[str, Clip], rules: Rules
) -> dict[str, Any]:
    fields = value.split()
    if len(fields) not in (3, 4):
        raise InputError(f"{place}: write four columns: utterance, recording, start, end.")
    recording = normalise(fields[0])
    start = fields[1]
    end = fields[2]
    if recording not in recordings:
        raise InputError(f"{place}: the recording '{recording}' is not in wav.scp. Add it there.")
    clip = recordings[recording]
    end = "" if re.fullmatch(r"-1(\.0*)?", end) else end
    try:
        if len(fields) == 4:
            clip = clip.pick(as_channel(fields[3]))
        return _row(key, clip.narrow(as_time(start, "start"), as_time(end, "end")))
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None
