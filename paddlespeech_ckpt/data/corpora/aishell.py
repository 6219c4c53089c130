"""AISHELL-1, which is published with one archive for each speaker inside its own archive."""

import re
from pathlib import Path

from ...files import path_as_text
from ...terminal import progress
from ..sources.rows import RowReader, listing_lines
from ..sources.rules import Rules
from ..utterance import Utterance
from .archives import unpack_into_cache

_RECORDINGS = "*/*/*.wav"  # SPLIT/SPEAKER/ID.wav


def read_aishell(folder: Path, rules: Rules) -> dict[str, list[Utterance]]:
    """Read the official splits. The few recordings without a transcript are not part of them.

    Args:
        folder: `data_aishell`. It is only read.
        rules: `wav/SPEAKER.tar.gz` is unpacked into its cache if that speaker's files are missing.
    """
    listing = folder / "transcript/aishell_transcript_v0.8.txt"
    lines = [(number, line.split()) for number, line in listing_lines(listing, None)]
    paths = _find_recordings(folder / "wav", [fields[0] for _, fields in lines], rules.cache)
    read = RowReader(listing, rules=rules)
    splits: dict[str, list[Utterance]] = {"train": [], "dev": [], "test": []}
    for number, (key, *words) in lines:
        path = paths.get(key)
        split = path.parent.parent.name if path else ""
        if path and split in splits:
            row = {
                "id": key,
                "audio": path_as_text(path.absolute()),
                "text": "".join(words),
                "speaker": path.parent.name,
            }
            splits[split].append(read(row, number))
    return splits


def _find_recordings(wav: Path, keys: list[str], cache: Path) -> dict[str, Path]:
    paths = {path.stem: path for path in wav.glob(_RECORDINGS)}
    # An id names its speaker: BAC009S0002W0122 is by S0002.
    incomplete = set()
    for key in keys:
        if key not in paths and (match := re.search(r"S\d+", key)):
            incomplete.add(match[0])
    archives = [wav / f"{speaker}.tar.gz" for speaker in sorted(incomplete)]
    archives = [archive for archive in archives if archive.exists()]
    if archives:
        with progress(f"Reading {len(archives)} speakers' archives", len(archives)) as advance:
            for archive in archives:
                unpacked = unpack_into_cache(archive, cache)
                paths.update((path.stem, path) for path in unpacked.glob(_RECORDINGS))
                advance(1)
    return paths
