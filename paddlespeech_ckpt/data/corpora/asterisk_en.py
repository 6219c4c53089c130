"""Allison Smith's English prompts for Asterisk, as Debian has them.

The folder is `usr/share`, where `asterisk-core-sounds-en` puts the list of texts and
`asterisk-core-sounds-en-g722` the recordings at 16 kHz.
"""

import re
from pathlib import Path

from rapidfuzz import fuzz

from ...errors import InputError
from ...text.normaliser import normalise_text
from ..sources.rows import RowReader, listing_lines
from ..sources.rules import Rules
from ..utterance import Utterance

LISTING = "doc/asterisk-core-sounds-en/core-sounds-en.txt.gz"
_SOUNDS = "asterisk/sounds/en_US_f_Allison"
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_MISSPELT = {
    "exclaimation": "exclamation",
    "fourtieth": "fortieth",
    "represenatives": "representatives",
    "thru": "through",
    "umute": "unmute",
    "Un-indentified": "Unidentified",
    "witheld": "withheld",
}
# A remark in brackets, a symbol, a figure, an abbreviation or address, or a letter alone.
_UNSURE = re.compile(r"""[^A-Za-z .,;:!?'"-]|[A-Z]{2}|\w\.\w|^\w( \w)*$""")
_HELD_OUT = 27  # sentences in dev, and as many in test
_HELD_OUT_WORDS = range(5, 21)
_NEAR_COPY = 75  # percent of the letters


def read_asterisk_en(folder: Path, rules: Rules | None = None) -> dict[str, list[Utterance]]:
    """Return the splits. Dev and test are sentences of which no other prompt is a near copy."""
    listing = folder / LISTING
    sounds = folder / _SOUNDS
    if not any(sounds.glob("*.g722")):
        raise InputError(
            f"{sounds} has no .g722 files. Unpack asterisk-core-sounds-en-g722 into the same "
            "folder as asterisk-core-sounds-en."
        )
    read = RowReader(listing, sounds, rules)
    prompts = []
    for number, line in listing_lines(listing, None):
        name, _, written = line.partition(":")
        # The list also has comments, and names a few prompts that were never recorded.
        text = _as_spoken(written)
        if text and (sounds / f"{name}.g722").exists():
            prompts.append(read({"id": name, "audio": f"{name}.g722", "text": text}, number))
    unique = _unique_sentences(prompts)
    count = min(2 * _HELD_OUT, len(unique))
    held_out = [unique[n * len(unique) // count] for n in range(count)]
    return {
        "train": [prompt for prompt in prompts if prompt not in held_out],
        "dev": held_out[::2],
        "test": held_out[1::2],
    }


def _as_spoken(written: str) -> str | None:
    """Return a prompt's words, or None if the list does not say for sure what they are."""
    text = " ".join(written.replace("...", " ").split())  # dots mark where prompts are joined
    text = re.sub(r"(?<!\S)\d(?=[ ,]|$)", lambda digit: _DIGITS[int(digit[0])], text)
    for wrong, right in _MISSPELT.items():
        text = re.sub(rf"\b{wrong}\b", right, text)
    return None if _UNSURE.search(text) else text


def _unique_sentences(prompts: list[Utterance]) -> list[Utterance]:
    texts = [normalise_text(prompt.text, ("lower", "punctuation")) for prompt in prompts]
    return [
        prompt
        for prompt, text in zip(prompts, texts, strict=True)
        if len(text.split()) in _HELD_OUT_WORDS
        and sum(_holds(other, text) for other in texts) == 1  # only itself
    ]


def _holds(other: str, text: str) -> bool:
    """Whether `other`, or a part of it, is a near copy of `text`."""
    likeness = fuzz.partial_ratio if len(other) > len(text) else fuzz.ratio
    return likeness(text, other) >= _NEAR_COPY
