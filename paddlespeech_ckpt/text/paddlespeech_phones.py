"""Text as the phones of PaddleSpeech's voices: pinyin, ARPAbet, and `sp` for a pause."""

import re
import unicodedata
from collections import ChainMap
from collections.abc import Container

from .lexicon import Lexicon
from .mandarin import read_mandarin
from .normaliser import normalise_text
from .pronunciation import cmudict, english_phones, is_punctuation, spell_out

PAUSE = "sp"

_HAN = "\u3007\u3400-\u9fff\U00020000-\U0003ffff"
_PIECE = re.compile(rf"([{_HAN}]+)|([^\W\d_{_HAN}]+(?:'[a-z]+)*)|\S")
_PAUSE_MARKS = ",.;:!?\u3001\u3002\u2014"


def pronounce(text: str, kind: str, lexicon: Lexicon, known: Container[str]) -> list[str]:
    """Return the phones for `text`, which may mix Chinese and English.

    Args:
        text: words, or else phones that the voice knows, with spaces between them.
        kind: "mandarin" or "english", the language in which numbers are read.
        lexicon: English words, which override CMUdict.
        known: the voice's phones. A final that is not among them is replaced, if it can be.
    """
    parts = text.split()
    if all(part in known for part in parts) and any(part[-1].isdigit() for part in parts):
        return parts
    text = (
        spell_out(text) if kind == "english" else normalise_text(text, ("numbers", "lower"), "zh")
    )
    phones: list[str] = []
    for piece in _PIECE.finditer(text):
        if piece[1]:
            phones += [
                found for phone in read_mandarin(piece[1]) for found in _nearest(phone, known)
            ]
        elif piece[2]:
            phones += english_phones(piece[2], ChainMap(lexicon, cmudict()))
        elif unicodedata.normalize("NFKC", piece[0])[0] in _PAUSE_MARKS:
            phones += [PAUSE] if phones and phones[-1] != PAUSE else []
        elif not is_punctuation(piece[0]):
            phones.append(piece[0])  # to be reported as unknown
    return phones[:-1] if phones[-1:] == [PAUSE] else phones


def _nearest(phone: str, known: Container[str]) -> list[str]:
    """A voice knows only the finals with erhua or the neutral tone that its recordings had."""
    if phone in known:
        return [phone]
    plain = phone[:-2] + phone[-1:]
    if re.fullmatch(r"\w+r\d", phone) and plain in known:
        return [plain, "er2"]
    toned = (phone[:-1] + tone for tone in "4132" if phone.endswith("5"))
    return [next((other for other in toned if other in known), phone)]
