"""Lower case that respects the dotted and the dotless i of Turkish and its relatives."""

import re

from .languages import base_language

_DOTTED_CAPITAL = "\u0130"
_DOTLESS_SMALL = "\u0131"
_WITH_DOTLESS_I = {"tr", "az", "crh", "gag"}
_TURKISH_LETTER = re.compile("[\u0130\u0131\u011e\u011f]")  # those two, and the soft g
_ENGLISH_I = re.compile(r"\bI\b")


def looks_turkish(text: str) -> bool:
    """Whether `text` has letters that only Turkish and its relatives use, and no English "I"."""
    return bool(_TURKISH_LETTER.search(text)) and not _ENGLISH_I.search(text)


def lower(text: str, language: str | None = None) -> str:
    """Return `text` in lower case. Without a `language`, its letters tell if it is Turkish."""
    is_turkic = base_language(language) in _WITH_DOTLESS_I if language else looks_turkish(text)
    if is_turkic:
        text = text.replace("I", _DOTLESS_SMALL)
    # Python would turn the dotted capital into an i and a combining dot.
    return text.replace(_DOTTED_CAPITAL, "i").lower()
