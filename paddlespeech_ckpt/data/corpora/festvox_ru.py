"""Nickolay Shmyrev's Russian voice for Festival, as Debian's `festvox-ru` has it."""

import re
from pathlib import Path

from ...errors import InputError
from ..sources.rows import RowReader, listing_lines
from ..sources.rules import Rules
from ..utterance import Utterance


def read_festvox_ru(folder: Path, rules: Rules | None = None) -> dict[str, list[Utterance]]:
    """Return the splits with their labelled phones. Dev and test each get 1 sentence in 40."""
    listing = folder / "etc/txt.done.data"
    read = RowReader(listing, folder / "wav", rules)
    utterances = []
    for number, line in listing_lines(listing, None):
        match = re.fullmatch(r'\s*\(\s*(\S+)\s+"(.*)"\s*\)\s*', line)
        if not match:
            raise InputError(f'{listing}:{number}: expected ( id "text" ).')
        name = match[1]
        # "+" marks stress. It is removed, because too few words have it for a model to learn it.
        text = match[2].replace("+", "")
        row = {"id": name, "audio": f"{name}.wav", "text": text}
        utterances.append(read(row | {"phones": labels(folder, name)[0]}, number))
    return {
        "train": [utterance for n, utterance in enumerate(utterances, 1) if n % 20],
        "dev": utterances[19::40],
        "test": utterances[39::40],
    }


def labels(folder: Path, name: str) -> tuple[list[str], list[float]]:
    """An utterance's phones, and the time at which each ends."""
    path = folder / "lab" / f"{name}.lab"
    rows = [line.split() for _, line in listing_lines(path, None)] if path.exists() else []
    rows = [row for row in rows if len(row) == 3]
    return [phone for _, _, phone in rows], [float(end) for end, _, _ in rows]
