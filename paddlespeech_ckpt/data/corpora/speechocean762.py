"""speechocean762: English read by children and adults whose first language is Mandarin."""

import dataclasses
from pathlib import Path

from ..sources import read_source
from ..sources.rules import Rules
from ..utterance import Utterance


def read_speechocean762(folder: Path, rules: Rules | None = None) -> dict[str, list[Utterance]]:
    """Return the official splits. The dev set is every twentieth training speaker."""
    rules = dataclasses.replace(rules or Rules(), audio_dir=folder)
    train = read_source(folder / "train", rules)
    held_out = sorted({utterance.speaker or "" for utterance in train})[9::20]
    return {
        "train": [utterance for utterance in train if utterance.speaker not in held_out],
        "dev": [utterance for utterance in train if utterance.speaker in held_out],
        "test": read_source(folder / "test", rules),
    }
