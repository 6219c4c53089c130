"""Lays out a table for a terminal of some width, and never breaks a word or a number."""

import itertools
from collections.abc import Sequence

from rich.cells import cell_len

_GAP = "  "
_NARROWEST_TEXT = 30  # A column is never wrapped to less, so dates and amounts stay on one line.

Column = list[list[str]]  # the lines of each cell


def lay_out(rows: Sequence[Sequence[str]], width: int) -> str:
    """Return `rows`, of which the first is the header, as lines of at most `width` columns.

    Long texts are wrapped between words. The columns that do not fit follow in further blocks,
    each of which repeats the first column. Only a word too long for its line can exceed `width`.
    """
    first, *others = ([[cell] for cell in column] for column in zip(*rows, strict=True))
    blocks = [[first]]
    for column in others:
        fitted = _wrapped(column, _room_beside(blocks[-1], width))
        if _width_of(fitted) > _room_beside(blocks[-1], width) and len(blocks[-1]) > 1:
            blocks.append([first])
            fitted = _wrapped(column, _room_beside(blocks[-1], width))
        blocks[-1].append(fitted)
    return "\n\n".join(map(_text_of, blocks))


def _width_of(column: Column) -> int:
    return max(cell_len(line) for cell in column for line in cell)


def _room_beside(block: Sequence[Column], width: int) -> int:
    return width - sum(_width_of(column) + len(_GAP) for column in block)


def _wrapped(column: Column, room: int) -> Column:
    room = max(room, _NARROWEST_TEXT)
    return [[part for line in cell for part in _wrap(line, room)] for cell in column]


def _wrap(text: str, room: int) -> list[str]:
    """Unlike `textwrap`, this knows that a Chinese character takes two columns."""
    first, *words = text.split(" ")
    lines = [first]
    for word in words:
        if cell_len(f"{lines[-1]} {word}") <= room:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _text_of(block: Sequence[Column]) -> str:
    widths = [_width_of(column) for column in block]
    return "\n".join(
        _GAP.join(
            part + " " * (width - cell_len(part)) for part, width in zip(line, widths, strict=True)
        ).rstrip()
        for row in zip(*block, strict=True)
        for line in itertools.zip_longest(*row, fillvalue="")
    )
