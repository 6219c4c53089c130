"""Unicode and white space normalisation, so that equivalent texts compare equal."""

import functools
import re
import unicodedata
from typing import Literal

UnicodeForm = Literal["NFC", "NFKC"]

_INVISIBLE = re.compile("[\u200b\u2060\ufeff\ud800-\udfff]")
_SOFT_HYPHEN = "\u00ad"
_LATIN_LIGATURES = range(0xFB00, 0xFB07)
_PRESENTATION_BLOCKS = range(0xFB00, 0xFFF0)
_SHAPES = ("<wide>", "<narrow>", "<isolated>", "<initial>", "<medial>", "<final>")


def normalise(text: str, form: UnicodeForm = "NFC") -> str:
    """Return `text` with composed accents, no invisible marks and single spaces.

    Forms that differ only in print (full width, ligatures, Arabic letter shapes) become the plain
    letters. No letter becomes another. `form` is `data.unicode_form`: NFKC also
    flattens superscripts and splits letters of Thai, Lao and Armenian.
    """
    if not text.isascii():
        text = _INVISIBLE.sub("", text)
        if form == "NFKC":
            text = unicodedata.normalize("NFKC", text)
        else:
            text = text.replace(_SOFT_HYPHEN, "")
            if not unicodedata.is_normalized("NFKC", text):
                text = unicodedata.normalize("NFC", text.translate(_plain_forms()))
    # Most lines need no splitting, and this shortcut matters for a manifest with millions.
    is_tidy = text.isprintable() and "  " not in text
    return text.strip() if is_tidy else " ".join(text.split())


def as_written(symbol: str, form: UnicodeForm = "NFC") -> str:
    """Return a phone without the white space around it. NFKC treats it like a text."""
    return normalise(symbol, form) if form == "NFKC" else _INVISIBLE.sub("", symbol).strip()


@functools.cache
def _plain_forms() -> dict[int, str]:
    """The table from presentation forms to the letters that they show."""
    table = {}
    for code in _PRESENTATION_BLOCKS:
        shape, _, letters = unicodedata.decomposition(chr(code)).partition(" ")
        if shape in _SHAPES or code in _LATIN_LIGATURES:
            table[code] = "".join(chr(int(letter, 16)) for letter in letters.split())
    return table
