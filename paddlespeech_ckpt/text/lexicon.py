"""Reads pronunciation lexicons in the formats of Kaldi, the Montreal Forced Aligner and CMUdict."""

import itertools
import re
from collections.abc import Iterable, MutableMapping

from .casing import lower
from .normal_form import UnicodeForm, as_written, normalise

Lexicon = MutableMapping[str, list[str]]

_COMMENT = re.compile(r"^(?:;;;|##|#\s).*|\s#\s+\S.*")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")  # as in CMUdict's "read(2)"
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e-?\d+)?")
_MFA_NUMBERS = 4  # the pronunciation's probability, and three numbers about silence


def parse_lexicon(
    lines: Iterable[str], language: str | None = None, form: UnicodeForm = "NFC"
) -> Lexicon:
    """Return the phones of each lower-cased word, from lines of `word [numbers] phone ...`.

    Of a word's pronunciations the most probable is kept, or else the first. `language` and
    `form` are `data.language` and `data.unicode_form`.
    """
    entries = []
    for line in lines:
        line = _COMMENT.sub("", as_written(line)).strip()
        # After a tab, the word may have spaces.
        word, *rest = line.split("\t" if "\t" in line else None, 1) or [""]
        if rest:
            entries.append((word, rest[0].split(), "\t" in rest[0]))
    all_have_numbers = all(_NUMBER.fullmatch(fields[0]) for _, fields, _ in entries)
    lexicon: dict[str, list[str]] = {}
    best: dict[str, float] = {}
    for word, fields, has_columns in entries:
        word = lower(normalise(_VARIANT.sub("", word), form), language).replace("\u2019", "'")
        count = _count_numbers(fields, has_columns or all_have_numbers)
        probability = float(fields[0]) if count else 1.0
        if probability > best.get(word, -1):
            best[word] = probability
            lexicon[word] = [as_written(phone, form) for phone in fields[count:]]
    return lexicon


def _count_numbers(fields: list[str], expects_probability: bool) -> int:
    """How many fields stand before the phones. In X-SAMPA a digit may be a phone, too."""
    numbers = list(itertools.takewhile(_NUMBER.fullmatch, fields[:-1]))
    if len(numbers) >= _MFA_NUMBERS and float(numbers[0]) <= 1:
        return _MFA_NUMBERS
    if expects_probability and numbers[:1] == ["1"]:
        numbers[0] = "1.0"
    return len(list(itertools.takewhile(lambda number: not number.isdigit(), numbers)))
