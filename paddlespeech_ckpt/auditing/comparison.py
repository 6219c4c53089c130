"""Compares a text with what a recogniser has heard, letter by letter.

A strong accent makes most words wrong, but leaves most letters right.
"""

import functools
import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

from rapidfuzz.distance import Indel

from ..errors import InputError
from ..segmenting.letters import WILDCARD, spelling
from ..terminal import log
from ..text.spoken_forms import spoken_form
from ..text.tags import without_tags
from ..text.time_marks import joined_text, marked_phrases

_DIGIT = re.compile(r"\d")
_LEAST_ERRORS = 4  # Even a text that is otherwise perfect may differ by so many letters.
_JAPANESE_AND_CHINESE = {"CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC"}


@dataclass(frozen=True)
class Comparison:
    """Both sides are plain letters, without spaces."""

    written: str
    heard: str

    @classmethod
    def of(cls, text: str, heard: str, language: str | None) -> "Comparison":
        """Numbers are read in the way that brings the two sides closest."""
        readings = [
            cls(written, spoken)
            for written in _readings(text, language)
            for spoken in _readings(heard, language)
        ]
        return max(readings, key=lambda reading: reading.agreement)

    @functools.cached_property
    def agreement(self) -> float:
        """The share of the letters that both have, in order. Two unrelated texts reach 0.4."""
        return Indel.normalized_similarity(self.written, self.heard)

    @property
    def extra_speech(self) -> float:
        """How clearly a stretch of the speech is missing from the text."""
        return _surplus(self.written, self.heard)

    @property
    def extra_text(self) -> float:
        """How clearly a stretch of the text is never spoken."""
        return _surplus(self.heard, self.written)

    @property
    def has_two_scripts(self) -> bool:
        return _script_of(self.written) != _script_of(self.heard)


def letters_of(text: str) -> str:
    """Return the letters and digits of a text, without case and accents."""
    return spelling(text, None).replace(WILDCARD, "")


def _spoken_part(text: str) -> str:
    """Return `text` without its marks of time and its tags."""
    phrases = marked_phrases(text)
    return without_tags(text if phrases is None else joined_text(phrases))


def _readings(text: str, language: str | None) -> list[str]:
    """As it is written; with its numbers as words; and with each digit as a word."""
    text = _spoken_part(text)
    forms = [text]
    if _DIGIT.search(text):
        try:
            forms.append(spoken_form(text, language))
            forms.append(spoken_form(_DIGIT.sub(r" \g<0>, ", text), language))
        except InputError as error:
            _warn_of_digits(str(error) if language else "Set data.language, such as en.")
    return [letters_of(form) for form in forms]


@functools.cache
def _warn_of_digits(cure: str) -> None:
    log.warning("a number in digits will not match the same one in words. %s", cure)


def _surplus(shorter: str, longer: str) -> float:
    """The most letters that one stretch of `longer` has to spare, against the noise elsewhere.

    A recogniser's own errors are spread over an utterance, and the two sides lose about as many
    letters to them. So this is low for an accent, and high for a text that was cut short.
    """
    best = best_errors = 0
    stretch = stretch_errors = 0
    all_errors = 0
    for block in Indel.opcodes(shorter, longer):
        in_shorter = block.src_end - block.src_start
        in_longer = block.dest_end - block.dest_start
        if block.tag == "equal":
            stretch -= in_shorter
        else:
            stretch += in_longer - in_shorter
            stretch_errors += in_longer + in_shorter
            all_errors += in_longer + in_shorter
        if stretch <= 0:
            stretch = stretch_errors = 0
        elif stretch > best:
            best = stretch
            best_errors = stretch_errors
    return best / math.sqrt(all_errors - best_errors + _LEAST_ERRORS)


def _script_of(letters: str) -> str:
    """The script of most of the letters, by the first word of their names in Unicode."""
    names = [unicodedata.name(letter, "?").split()[0] for letter in letters if letter.isalpha()]
    scripts = Counter("CJK" if name in _JAPANESE_AND_CHINESE else name for name in names)
    return max(scripts, key=lambda script: scripts[script], default="")
