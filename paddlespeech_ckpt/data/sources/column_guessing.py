"""Tells the text, the speaker and the language apart in a table without a header."""

import re
import statistics
import unicodedata
from typing import NamedTuple

from rapidfuzz import fuzz, utils

from .rules import Role

_DECIMAL = re.compile(r"\d*[.,\uff0e]\d+([eE][-+]?\d+)?")
_LANGUAGES = {"zh", "en", "ja", "jp", "ko", "kr", "yue", "de", "es", "fr", "it", "pt", "ru"}
_MANY_ROWS = 20  # among so many, some speaker has two


class Guess(NamedTuple):
    roles: dict[Role, int]
    raw_text: int | None = None  # LJSpeech's second column, which serves where its third is empty


def guess_roles(columns: dict[int, list[str]]) -> Guess | None:
    """Return the roles of `columns`, which are cells by index, or None if they are uncertain."""
    has_empty_column = not all(map(any, columns.values()))
    columns = {index: cells for index, cells in columns.items() if any(cells)}
    if not columns:
        return Guess({})
    lengths = [index for index, cells in columns.items() if _is_decimal(cells)]
    if len(lengths) > 1:  # They may be a start and an end, or a start and a duration.
        return None
    rest = [index for index in columns if index not in lengths]
    raw_text = None
    for index in rest:
        if index + 1 in rest and _is_same_text(columns[index], columns[index + 1]):
            raw_text = index
    if raw_text is not None:
        rest.remove(raw_text)
        texts = [raw_text + 1]
    else:
        texts = rest if len(rest) == 1 else [n for n in rest if _is_sentences(columns[n])]
    if len(texts) != 1:
        return None
    if has_empty_column and all(cell.isdecimal() for cell in columns[texts[0]]):
        return None  # They may be speakers' numbers, beside a text that has not been filled in.
    roles: dict[Role, int] = {"text": texts[0]}
    for index in (n for n in rest if n != texts[0]):
        role = _role_of_label(columns[index], is_first=index == 0)
        if role is None or role in roles or _is_sentences(columns[index]):
            return None
        roles[role] = index
    return Guess(roles, raw_text)


def _is_decimal(cells: list[str]) -> bool:
    """A few cells may hold something else, such as "n/a"."""
    others = [cell for cell in cells if cell and not cell.isdecimal()]
    return bool(others) and sum(bool(_DECIMAL.fullmatch(c)) for c in others) >= len(others) / 2


def _is_same_text(raw: list[str], normalised: list[str]) -> bool:
    scores = [
        fuzz.ratio(first, second, processor=utils.default_process)
        for first, second in zip(raw, normalised, strict=True)
        if first and second
    ]
    if not scores or all(cell.isdecimal() for cell in normalised):
        return False
    return statistics.mean(scores) >= 60 or scores.count(100) >= len(scores) / 3


def _is_sentences(cells: list[str]) -> bool:
    """A name may have two or three words too, but names repeat."""
    words = statistics.mean(_count_words(cell) for cell in cells if cell)
    return words >= 3.5 or (words > 1.5 and len(set(cells)) > len(cells) / 2)


def _count_words(cell: str) -> float:
    """Estimate the number, also for scripts that are written without spaces."""
    wide = sum(unicodedata.east_asian_width(character) == "W" for character in cell)
    return max(len(cell.split()), wide / 2, 0 if cell.isascii() else len(cell) / 8)


def _role_of_label(cells: list[str], is_first: bool) -> Role | None:
    if sum(map(bool, cells)) <= len(cells) / 2:  # the rest of a text that holds the delimiter
        return None
    if {cell.lower() for cell in cells} <= _LANGUAGES:
        return "language"
    if len(set(cells)) == len(cells) and is_first:
        return "id"
    if len(cells) >= _MANY_ROWS and len(set(cells)) > 0.9 * len(cells):
        return None
    return "speaker"
