"""The tables without a header that other tools define: which column has which role."""

import re
import unicodedata
from collections.abc import Sequence

from ..column_names import Role

Column = Sequence[str]
LJSPEECH: dict[Role, int] = {"text": 3}
_ID_SPEAKER_TEXT: dict[Role, int] = {"speaker": 2, "text": 3}
_GPT_SOVITS: dict[Role, int] = {"speaker": 2, "language": 3, "text": 4}

_LJSPEECH_ID = re.compile(r"LJ\d{3}-\d{4}")
_GPT_SOVITS_LANGUAGES = {"zh", "en", "ja", "jp", "ko", "kr", "yue"}
_VITS_SPEAKER = re.compile(r"\d{1,3}")
# A longer number, or one with a point, is more likely a length than a name.
_SPEAKER = re.compile(r"\d{1,4}|(?![\d.,]+$)[^\s/\\]+( \S+)?")
_FEW_SPEAKERS = 10


def layout_of(columns: Sequence[Column]) -> dict[Role, int] | None:
    """Return the roles, by number from 1, if `columns` are those of a known `audio|...` table."""
    if len(columns) == 3 and _is_ljspeech(*columns):
        return LJSPEECH
    if len(columns) == 3 and (_is_vits(*columns[1:]) or _is_piper(*columns[1:])):
        return _ID_SPEAKER_TEXT
    if len(columns) == 4 and _is_gpt_sovits(*columns[1:3]):
        return _GPT_SOVITS
    return None


def _is_ljspeech(ids: Column, printed: Column, spoken: Column) -> bool:
    """The two texts differ only where there is a number or an abbreviation."""
    if all(map(_LJSPEECH_ID.fullmatch, ids)) and _has_sentences(printed) and _has_sentences(spoken):
        return True
    pairs = [pair for pair in zip(printed, spoken, strict=True) if all(pair)]
    same = sum(_letters(first) == _letters(second) for first, second in pairs)
    return same > 0 and same >= len(pairs) / 2


def _is_vits(speakers: Column, texts: Column) -> bool:
    return all(map(_VITS_SPEAKER.fullmatch, speakers)) and any(map(is_sentence, texts))


def _is_piper(speakers: Column, texts: Column) -> bool:
    return may_be_speakers(speakers) and _has_sentences(texts)


def _is_gpt_sovits(speakers: Column, languages: Column) -> bool:
    codes = {language.lower() for language in languages}
    return codes <= _GPT_SOVITS_LANGUAGES and may_be_speakers(speakers)


def may_be_speakers(column: Column) -> bool:
    """Whether every cell is a name or a small number, and a long column repeats them."""
    names = set(column)
    are_names = all(_SPEAKER.fullmatch(name) and not is_sentence(name) for name in names)
    return are_names and len(names) <= max(_FEW_SPEAKERS, len(column) / 2)


def _has_sentences(column: Column) -> bool:
    return sum(map(is_sentence, column)) >= len(column) / 2


def is_sentence(cell: str) -> bool:
    """Whether a cell is longer than a name: three words, or five Chinese or Japanese letters."""
    if len(cell.split()) >= 3:
        return True
    return sum(unicodedata.east_asian_width(letter) == "W" for letter in cell) >= 5


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text).lower()
