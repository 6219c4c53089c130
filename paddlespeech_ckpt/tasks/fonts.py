"""Finds a font for a text in any script."""

import functools
from contextlib import suppress
from pathlib import Path

import matplotlib
from PIL import ImageFont


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont:
    """Return the font that has most of the characters of `text`, at `size` pixels.

    Matplotlib's DejaVu Sans comes first: it has Latin, Greek, Cyrillic, Arabic, Hebrew and IPA.
    For other scripts, the fonts of the system are searched.
    """
    path = str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
    if not text.isascii():
        path = _most_complete(frozenset("".join(text.split())), path)
    return _load(path, size)


_load = functools.cache(ImageFont.truetype)


@functools.lru_cache(maxsize=1024)
def _most_complete(characters: frozenset[str], first_choice: str) -> str:
    if _count_known(characters, first_choice) == len(characters):
        return first_choice
    return max([first_choice, *_system_fonts()], key=lambda path: _count_known(characters, path))


def _count_known(characters: frozenset[str], path: str) -> int:
    from matplotlib.ft2font import FT2Font

    with suppress(OSError, RuntimeError):  # a damaged font
        if (font := FT2Font(path)).scalable:
            return sum(bool(font.get_char_index(ord(character))) for character in characters)
    return 0


@functools.cache
def _system_fonts() -> list[str]:
    from matplotlib.font_manager import findSystemFonts  # slow to import

    # Short names first: they are the regular styles, and the others add "Bold" or "Italic".
    return sorted(findSystemFonts(), key=lambda path: (len(Path(path).name), path))
