"""Splits the lines of a table into cells.

The csv module is not used: one stray quotation mark makes it swallow the rows that follow.
"""

import functools
import itertools
import re
from collections import deque
from collections.abc import Iterator

from ...audio.io import SUFFIXES
from .rows import Lines

DELIMITERS = "\t;,|"
_LONGEST_CELL = 20  # lines


@functools.cache
def _quoted_cell(delimiter: str) -> re.Pattern[str]:
    return re.compile(rf' *"((?:[^"]|"")*)" *(?:{re.escape(delimiter)}|$)')


def split_cells(line: str, delimiter: str, quoted: bool = True, most: int = 0) -> list[str]:
    """Quotation marks count only around a whole cell. The `most`-th cell takes the rest."""
    if not quoted or '"' not in line:
        return line.split(delimiter, most - 1)
    cells: list[str] = []
    at = 0
    while at < len(line) and len(cells) != most - 1:
        if match := _quoted_cell(delimiter).match(line, at):
            cell = match[1].replace('""', '"')
            at = match.end()
        else:
            cell = line[at:].partition(delimiter)[0]
            at += len(cell) + 1
        cells.append(cell)
    if at < len(line) or line.endswith(delimiter):
        cells.append(line[at:])
    return cells


def join_records(lines: Lines, delimiter: str) -> Iterator[tuple[int, str]]:
    """A quoted cell may span lines, if it closes soon and no line in it looks like a row."""
    ahead = deque(itertools.islice(lines, _LONGEST_CELL))
    opening = re.compile(rf'(?:^|{re.escape(delimiter)}) *"(?:[^"]|"")*$')
    closing = re.compile(rf'(?:[^"]|"")*" *(?:{re.escape(delimiter)}|$)')
    while ahead:
        number, record = ahead.popleft()
        if record.count('"') % 2 and opening.search(record):
            for count, (_, line) in enumerate(ahead, 1):
                if any(f"{suffix}{delimiter}" in line.lower() for suffix in SUFFIXES):
                    break
                if closing.match(line):
                    record = " ".join([record, *(ahead.popleft()[1] for _ in range(count))])
                    break
        ahead.extend(itertools.islice(lines, _LONGEST_CELL - len(ahead)))
        yield number, record
