"""Whisper's marks of time in a transcript, as in `<|0.00|> Good morning.<|1.50|>`."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

_MARK = re.compile(r"<\|(\d+(?:\.\d+)?)\|>")
_UNSPACED = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")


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


def joined_text(phrases: Iterable[Phrase]) -> str:
    """Their texts, with a space between them, but none beside Chinese or Japanese."""
    text = ""
    for phrase in phrases:
        is_spaced = text and not _UNSPACED.search(text[-1] + phrase.text[0])
        text += f" {phrase.text}" if is_spaced else phrase.text
    return text
