"""Words as plain letters, in which a text and a recogniser's output can be compared."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..text.casing import lower
from ..text.scoring import stands_alone
from ..text.spoken_forms import spoken_form

WILDCARD = "*"  # matches any letter, or none
UNKNOWN = "?"  # matches no letter

_WILDCARDS_FOR_A_SIGN = 8  # Enough for the word for a digit, or for a sign such as %.
_SPOKEN_SIGNS = "%&+=@\u00a7\u00b0"
_HIRAGANA = {code: code - 0x60 for code in range(0x30A1, 0x30F7)}  # for each katakana


@dataclass(frozen=True)
class Letters:
    """The letters of some words, without spaces."""

    codes: np.ndarray
    starts: np.ndarray  # the index of each word's first letter, and then the number of letters

    @classmethod
    def of(cls, spellings: Sequence[str]) -> "Letters":
        codes = np.frombuffer("".join(spellings).encode("utf-32-le"), np.uint32)
        return cls(codes, np.cumsum([0, *map(len, spellings)]))

    def spread(self, values: Sequence[object] | np.ndarray) -> np.ndarray:
        """Given a value for each word, return one for each letter."""
        return np.repeat(np.asarray(values), np.diff(self.starts))

    def count(self, mask: np.ndarray) -> np.ndarray:
        """Given a truth value for each letter, return how many of each word's are true."""
        return np.diff(np.concatenate([[0], mask.cumsum()])[self.starts])


def has_number(word: str) -> bool:
    return any(map(str.isdigit, word))


@functools.lru_cache(maxsize=4096)
def spelling(word: str, language: str | None) -> str:
    """Return the letters of `word` as it is spoken, without case, accents and punctuation.

    A number that cannot be spelled in `language` gets wildcards, and so does a sign.
    A Chinese character is written three times and a kana twice, so that a letter lasts about as
    long in every script.
    """
    with suppress(InputError):  # The language is unknown, or its rules are not installed.
        word = spoken_form(word, language)
    plain = unicodedata.normalize("NFKD", lower(word, language).casefold()).translate(_HIRAGANA)
    return "".join(map(_spelled, plain))


def spelling_like(word: str, language: str | None, other: str) -> str:
    """Return `spelling`, or a number digit by digit if the letters `other` have it only so."""
    usual = spelling(word, language)
    if not has_number(word) or usual in other:
        return usual
    by_digit = spelling(re.sub(r"\W*(\d)\W*", r" \1, ", word), language)
    return by_digit if by_digit in other else usual


def _spelled(letter: str) -> str:
    category = unicodedata.category(letter)
    if category in ("Nd", "Sc") or letter in _SPOKEN_SIGNS:
        return WILDCARD * _WILDCARDS_FOR_A_SIGN + str(unicodedata.digit(letter, ""))
    if category[0] not in "LM" or unicodedata.combining(letter):
        return ""
    if stands_alone(letter):
        return 3 * letter
    return 2 * letter if "\u3041" <= letter <= "\u3096" else letter
