"""Whisper's marks of time in a transcript, as in `<|0.00|> Good morning.<|1.50|>`."""

import math
import re
from typing import NamedTuple

_MARK = re.compile(r"<\|(\d+(?:\.\d+)?)\|>")


class Phrase(NamedTuple):
    start: float  # in seconds
    end: float  # infinite if no mark follows it
    text: str


def marked_phrases(text: str) -> list[Phrase] | None:
    """The parts of `text` between its marks. None if it has no marks."""
    parts = _MARK.split(text)
    if len(parts) == 1:
        return None
    times = [0.0, *map(float, parts[1::2]), math.inf]
    phrases = map(Phrase, times, times[1:], map(str.strip, parts[::2]))
    return [phrase for phrase in phrases if phrase.text]
