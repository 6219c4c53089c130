"""A folder of audio files, each with its text in a `.txt` or `.lab` file beside it."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from ...audio.io import SUFFIXES
from ...errors import InputError, abridge
from ...files import path_as_text
from ...terminal import log
from ..utterance import Utterance
from .listing import mark_textless
from .rows import RowReader, text_of_file
from .rules import Rules
from .unread import where_texts_may_be

_TEXT_SUFFIXES = (".lab", ".txt")  # the later one wins
_DOCUMENTS = ("readme", "license", "licence", "copying")


def read_audio_folder(folder: Path, rules: Rules) -> list[Utterance]:
    """Return an utterance for each recording, and for each text whose recording is missing."""
    rules = dataclasses.replace(rules, columns={}, time_unit=None)
    paths = list(_files(folder, set()))
    texts = {p.with_suffix(""): p for s in _TEXT_SUFFIXES for p in paths if p.suffix.lower() == s}
    recordings = [path for path in paths if path.suffix.lower() in SUFFIXES]
    for stem, text in list(texts.items()):  # LibriTTS has NAME.normalized.txt
        if stem.suffix == ".normalized":
            texts.setdefault(stem.with_suffix(""), text)
    recordings += _unmatched(folder, paths, recordings, texts)
    read = RowReader(folder, folder, rules)
    utterances = []
    for path in recordings:
        beside = texts.get(path.with_suffix(""))
        name = path_as_text(path.relative_to(folder))
        row = {"audio": name, "text": text_of_file(beside, rules.encoding) if beside else ""}
        if path == beside:
            row |= {"id": name, "audio": f"(the audio of {name})"}
        utterances.append(read(row, 0))
    if not utterances:
        raise InputError(
            f"{folder}: it holds no wav.scp, no metadata.csv and no audio. "
            + where_texts_may_be(folder, paths)
        )
    if not any(path.with_suffix("") in texts for path in recordings):
        mark_textless(
            utterances,
            f"{folder}: no recording has a .txt or .lab file beside it. "
            + where_texts_may_be(folder, paths),
        )
    return utterances


def warn_of_unlisted(folder: Path, utterances: list[Utterance]) -> None:
    """Warn about the recordings in `folder` that its listing leaves out."""
    listed = {os.path.normpath(utterance.audio) for utterance in utterances}
    unlisted = [
        path.relative_to(folder)
        for path in _files(folder, set())
        if path.suffix.lower() in SUFFIXES and os.path.normpath(path) not in listed
    ]
    if unlisted:
        log.warning(
            "%s: %d recordings are not in its listing, and are not used: %s",
            folder,
            len(unlisted),
            abridge(unlisted),
        )


def _unmatched(
    folder: Path, paths: list[Path], recordings: list[Path], texts: dict[Path, Path]
) -> list[Path]:
    """Return the files that screening has to judge besides `recordings`, and name the rest.

    A text without a known recording stands for the file beside it, or else for a missing one.
    """
    stems = {path.with_suffix("") for path in recordings}
    others = [
        path
        for path in paths
        if path.with_suffix("") not in stems and path.with_suffix("").with_suffix("") not in stems
    ]
    candidates = [
        path
        for path in others
        if path.with_suffix("") in texts and path.stem.lower() not in _DOCUMENTS
    ]
    unknown = [path for path in candidates if path.suffix.lower() not in _TEXT_SUFFIXES]
    paired = {path.with_suffix("") for path in unknown}
    # Only in a folder that has transcripts is a text file taken for one.
    transcribed = {stem.parent for stem in (stems | paired) & texts.keys()}
    alone = [
        path
        for path in candidates
        if path.parent in transcribed
        and path.with_suffix("") not in paired
        and texts[path.with_suffix("")] == path
    ]
    judged = paired | {path.with_suffix("") for path in alone}
    rest = [path.relative_to(folder) for path in others if path.with_suffix("") not in judged]
    if rest:
        log.warning(
            "%s: %d files are neither audio nor its text, and are not used: %s",
            folder,
            len(rest),
            abridge(rest),
        )
    return unknown + alone


def _files(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """All but hidden ones. Links are followed, and a folder is entered once."""
    real = folder.resolve()
    if real not in visited:
        visited.add(real)
        for path in sorted(folder.glob("[!.]*")):
            yield from _files(path, visited) if path.is_dir() else [path]
