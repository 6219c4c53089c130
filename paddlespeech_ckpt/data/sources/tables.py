"""CSV and TSV with a header, Common Voice's among them, and LJSpeech's `metadata.csv`.

The csv module is not used: one stray quotation mark makes it swallow the rows that follow.
"""

import functools
import itertools
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from ...audio.io import SUFFIXES
from ...errors import InputError
from ..utterance import Utterance
from .rows import Lines, RowReader, fields_among

_DELIMITERS = "\t;,|"
_HEADER_WITHIN = 20  # lines; a title may stand above it
_LONGEST_CELL = 20  # lines


def read_table(path: Path, lines: Lines) -> list[Utterance]:
    head = list(itertools.islice(lines, _HEADER_WITHIN))
    has_bars = sum("|" in line for _, line in head) > len(head) / 2
    headers = [
        (len(fields), -at, len(names), delimiter, names)
        for at, (_, line) in enumerate(head)
        for delimiter in _DELIMITERS
        if "audio" in (fields := fields_among(names := tuple(_cells(line, delimiter))))
        and len(fields) > has_bars  # one of LJSpeech's texts may be the word "file"
    ]
    if headers:
        _, above, _, delimiter, names = max(headers)
        return _read_rows(path, itertools.chain(head[1 - above :], lines), delimiter, names)
    if any("|" in line for _, line in head):
        return _read_ljspeech(path, [*head, *lines])
    if not head:
        return []
    raise InputError(
        f"{path}:{head[0][0]}: no header names an audio column, and it is not JSON Lines. Begin "
        "the file with the line: audio,text"
    )


def _read_rows(path: Path, lines: Lines, delimiter: str, names: tuple[str, ...]) -> list[Utterance]:
    # Common Voice quotes nothing, so a quotation mark there is part of the sentence.
    quoted = not {"client_id", "path", "sentence"} <= {name.strip().lower() for name in names}
    clips = path.parent / "clips"
    read = RowReader(path, clips if not quoted and clips.is_dir() else None)
    fields, width = fields_among(names), len(names)
    ends_in_text = fields.get("text") == names[-1]
    times = [
        names.index(fields[field]) for field in ("start", "duration", "end") if field in fields
    ]
    utterances = []
    for number, line in _records(lines, delimiter) if quoted else lines:
        cells = _cells(line, delimiter, quoted)
        if not "".join(cells).strip() or tuple(cells) == names:  # an empty row, or two joined files
            continue
        if len(cells) > width:
            may_be_decimal = any(f"{cells[n]}{cells[n + 1]}".strip().isdigit() for n in times)
            if not ends_in_text or may_be_decimal:
                raise InputError(
                    f"{path}:{number}: {len(cells)} columns under a header of {width}. Put double "
                    f"quotes around a value that holds {delimiter!r}."
                )
            if "".join(cells[width:]).strip():
                cells = _cells(line, delimiter, quoted, most=width)
        utterances.append(read(dict(zip(names, [*cells, *[""] * width], strict=False)), number))
    return utterances


@functools.cache
def _quoted_cell(delimiter: str) -> re.Pattern[str]:
    return re.compile(rf' *"((?:[^"]|"")*)" *(?:{re.escape(delimiter)}|$)')


def _cells(line: str, delimiter: str, quoted: bool = True, most: int = 0) -> list[str]:
    """Quotation marks count only around a whole cell. The `most`-th cell takes the rest."""
    if not quoted or '"' not in line:
        return line.split(delimiter, most - 1)
    cells: list[str] = []
    at = 0
    while at < len(line) and len(cells) != most - 1:
        if match := _quoted_cell(delimiter).match(line, at):
            cell, at = match[1].replace('""', '"'), match.end()
        else:
            cell = line[at:].partition(delimiter)[0]
            at += len(cell) + 1
        cells.append(cell)
    return cells + [line[at:]] * (at < len(line) or line.endswith(delimiter))


def _records(lines: Lines, delimiter: str) -> Iterator[tuple[int, str]]:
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


def _read_ljspeech(path: Path, lines: list[tuple[int, str]]) -> list[Utterance]:
    """`id|text|normalised text`, without a header or quoting; the audio is `wavs/ID.wav`."""
    listed = itertools.dropwhile(lambda numbered: "|" not in numbered[1], lines)
    rows = [(number, [cell.strip() for cell in line.split("|")]) for number, line in listed]
    first = rows[0][1]
    names_files = first[0].lower().endswith(SUFFIXES)
    if len(first) > 2 and (names_files or all(cells[-1].isdigit() for _, cells in rows)):
        raise InputError(
            f"{path}:{rows[0][0]}: it is not clear which column is the text. Begin the file with "
            "a header, such as: audio|text|speaker"
        )
    wavs = path.parent / "wavs"
    read, utterances = RowReader(path, wavs if wavs.is_dir() else None), []
    for number, (name, *texts) in rows:
        audio = name.removeprefix("wavs/") if names_files else f"{name}.wav"
        text = next(filter(None, reversed(texts)), "")
        utterances.append(read({"id": name, "audio": audio, "text": text}, number))
    return utterances
