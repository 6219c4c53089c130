"""CSV and TSV with a header, Common Voice's among them, and LJSpeech's `metadata.csv`."""

import csv
import itertools
from collections.abc import Iterator
from pathlib import Path

from ...audio.io import SUFFIXES
from ...errors import InputError
from ..utterance import Utterance
from .rows import Lines, RowReader, fields_among

_DELIMITERS = "\t;,|"
_HEADER_WITHIN = 20  # lines; a title may stand above it


def read_table(path: Path, lines: Lines) -> list[Utterance]:
    head = list(itertools.islice(lines, _HEADER_WITHIN))
    headers = [
        (len(fields), -at, len(names), delimiter, names)
        for at, (_, line) in enumerate(head)
        for delimiter in _DELIMITERS
        if "audio" in (fields := fields_among(names := tuple(_cells(line, delimiter))))
    ]
    if headers:
        _, above, _, delimiter, names = max(headers)
        return _read_rows(path, itertools.chain(head[1 - above :], lines), delimiter, names)
    if any("|" in line for _, line in head):
        return _read_ljspeech(path, itertools.chain(head, lines))
    if not head:
        return []
    raise InputError(
        f"{path}:{head[0][0]}: no header names an audio column, and it is not JSON Lines. Begin "
        "the file with the line: audio,text"
    )


def _read_rows(path: Path, lines: Lines, delimiter: str, names: tuple[str, ...]) -> list[Utterance]:
    is_common_voice = {"client_id", "path", "sentence"} <= set(names)
    clips = path.parent / "clips"
    read = RowReader(path, clips if is_common_voice and clips.is_dir() else None)
    while not names[-1].strip():
        names = names[:-1]
    ends_in_text = fields_among(names).get("text") == names[-1]
    utterances = []
    # Common Voice quotes nothing, so a quotation mark there is part of the sentence.
    for number, cells in _records(lines, delimiter, len(names), quoted=not is_common_voice):
        while cells and not cells[-1].strip() and len(cells) != len(names):
            cells.pop()
        if not "".join(cells).strip() or tuple(cells) == names:  # an empty row, or two joined files
            continue
        if len(cells) > len(names):
            if not ends_in_text:
                raise InputError(
                    f"{path}:{number}: {len(cells)} columns under a header of {len(names)}. Put "
                    f"double quotes around a value that holds {delimiter!r}."
                )
            cells[len(names) - 1 :] = [delimiter.join(cells[len(names) - 1 :])]
        utterances.append(read(dict(itertools.zip_longest(names, cells, fillvalue="")), number))
    return utterances


def _records(
    lines: Lines, delimiter: str, width: int, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """A quoted cell may span lines, but a stray quotation mark never swallows the next row."""
    number, record = 0, ""
    for next_number, line in lines:
        is_open = quoted and record.count('"') % 2 and _strictly(record, delimiter) is None
        if is_open and not _is_a_row(line, delimiter, width) and len(record) < 10_000:
            record += f" {line}"
            continue
        if number:
            yield number, _cells(record, delimiter, quoted)
        number, record = next_number, line
    if number:
        yield number, _cells(record, delimiter, quoted)


def _is_a_row(line: str, delimiter: str, width: int) -> bool:
    names_audio = any(suffix in line.lower() for suffix in SUFFIXES)
    return names_audio and line.count(delimiter) >= width - 1


def _cells(line: str, delimiter: str, quoted: bool = True) -> list[str]:
    cells = line.split(delimiter)
    has_quoted_cell = quoted and any(cell.lstrip().startswith('"') for cell in cells)
    return (has_quoted_cell and _strictly(line, delimiter)) or cells


def _strictly(line: str, delimiter: str) -> list[str] | None:
    for attempt in (line, line.replace(f'" {delimiter}', f'"{delimiter}').rstrip(" ")):
        try:
            return next(
                csv.reader([attempt], delimiter=delimiter, strict=True, skipinitialspace=True)
            )
        except csv.Error:
            continue
    return None


def _read_ljspeech(path: Path, lines: Lines) -> list[Utterance]:
    """`id|text|normalised text`, without a header or quoting; the audio is `wavs/ID.wav`."""
    wavs = path.parent / "wavs"
    read, utterances = RowReader(path, wavs if wavs.is_dir() else None), []
    for number, line in itertools.dropwhile(lambda numbered: "|" not in numbered[1], lines):
        name, *texts = (cell.strip() for cell in line.split("|"))
        audio = name if name.lower().endswith(SUFFIXES) else f"{name}.wav"
        text = next(filter(None, reversed(texts)), "")
        utterances.append(
            read({"id": name, "audio": audio.removeprefix("wavs/"), "text": text}, number)
        )
    return utterances
