"""One spelling for text that only looks different."""

import re
import unicodedata

_INVISIBLE = re.compile("[\u200b\u2060\ufeff\ud800-\udfff]")


def normalise(text: str) -> str:
    """Compose accents, narrow full-width forms, drop invisible marks and collapse white space."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    is_tidy = text.isprintable() and "  " not in text  # most are, and a manifest has millions
    return text.strip() if is_tidy else " ".join(text.split())
