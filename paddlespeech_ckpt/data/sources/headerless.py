"""Tables without a header: LJSpeech's, Piper's, and the file lists of VITS and its successors."""

import dataclasses
import itertools
import re
from pathlib import Path

from ...errors import InputError, abridge
from ...terminal import log
from ..utterance import Utterance
from .audio_paths import find_audio
from .cells import join_records, split_cells
from .column_guessing import guess_roles
from .listing import read_rows
from .rules import Role, Rules

_HEAD = 20  # lines
_GUESS_FROM = 2000  # rows, spread over the table
_QUOTING = re.compile(r'^"|\|"[^|]*""[^|]*"(\||$)|^[^|"]*"(\||$)')
Table = list[tuple[int, list[str]]]


def read_headerless(path: Path, lines: list[tuple[int, str]], rules: Rules) -> list[Utterance]:
    """Return the utterances of a table whose columns are known by content or `data.columns`."""
    table = _split(path, lines, rules)
    width = max(len(cells) for _, cells in table)
    for _, cells in table:
        cells += [""] * (width - len(cells))
    sample = [cells for _, cells in table[:: len(table) // _GUESS_FROM + 1]]
    columns = [list(column) for column in zip(*sample, strict=True)]
    audio = _audio_column(path, columns, rules)
    roles: dict[Role, int] = {"audio": audio, "id": audio}
    if "text" not in rules.columns:
        taken = {audio} | {n - 1 for n in rules.columns.values() if isinstance(n, int)}
        free = {n: cells for n, cells in enumerate(columns) if n not in taken}
        guessed = guess_roles(free)
        if guessed is None:
            line, cells = max(table, key=lambda row: sum(map(bool, row[1])))
            shown = ", ".join(f"{n} is {cell!r:.30}" for n, cell in enumerate(cells, 1))
            raise InputError(
                f"{path}:{line}: it is not clear which column is the text, or what the others are "
                f"({shown}). Number them in data.columns, as in {{text: 2, speaker: 3}}, or begin "
                "the file with a header."
            )
        roles |= guessed.roles
        if "speaker" not in rules.columns:
            _warn_of_doubtful_speakers(path, free, roles)
        if guessed.raw_text is not None:
            for _, cells in table:
                cells[roles["text"]] = cells[roles["text"]] or cells[guessed.raw_text]
    numbers = {role: index + 1 for role, index in roles.items()}
    if roles["id"] == audio and _has_segments(rules):
        del numbers["id"]  # A file may be listed many times, so the id has to tell its part.
    names = [f"column {number}" for number in range(1, width + 1)]
    rows = ((line, dict(zip(names, cells, strict=True))) for line, cells in table)
    return read_rows(path, rows, dataclasses.replace(rules, columns={**numbers, **rules.columns}))


def _warn_of_doubtful_speakers(
    path: Path, columns: dict[int, list[str]], roles: dict[Role, int]
) -> None:
    for index, cells in columns.items():
        values = list(dict.fromkeys(filter(None, cells)))
        if index == roles.get("speaker"):
            # Piper and VITS name the speaker before the text. After it, a word may be any remark.
            is_doubtful = index > roles["text"] and not all(map(str.isdecimal, values))
            guess = "is taken for the speaker"
        else:
            # pandas writes the speakers' numbers like this if one of them is missing.
            is_whole = bool(values) and all(re.fullmatch(r"\d+\.0", value) for value in values)
            is_doubtful = is_whole and "speaker" not in roles and index not in roles.values()
            guess = "is not used, but may be the speaker"
        if is_doubtful:
            log.warning(
                "%s: column %d (%s) %s. Set data.columns.speaker to %d if it is, or else to null.",
                *(path, index + 1, abridge(values, 3), guess, index + 1),
            )


def _audio_column(path: Path, columns: list[list[str]], rules: Rules) -> int:
    """Return the index of the column that names the files, with or without their suffix."""
    if isinstance(chosen := rules.columns.get("audio"), int):
        return chosen - 1
    for index, cells in enumerate(columns):
        if sum(_names_audio(cell, rules) for cell in cells) > len(cells) / 2:
            return index
    found = (n for n, cells in enumerate(columns) if find_audio(path, cells[:_HEAD], rules))
    return next(found, 0)


def _has_segments(rules: Rules) -> bool:
    return bool(rules.columns.get("start") or rules.columns.get("channel"))


def _names_audio(cell: str, rules: Rules) -> bool:
    return cell.strip().lower().endswith(rules.suffixes)


def _split(path: Path, lines: list[tuple[int, str]], rules: Rules) -> Table:
    """Return the cells of each row, without a title above the rows and without empty rows."""
    delimiter = _find_delimiter(path, [line for _, line in lines[:_HEAD]], rules)
    if delimiter == " ":
        return [(number, line.strip().split(maxsplit=1)) for number, line in lines]
    # LJSpeech quotes nothing, so quotation marks there belong to the sentence. A program that
    # quotes leaves a doubled mark, a quoted name, or a cell that closes on a later line.
    is_quoted = delimiter != "|" or any(_QUOTING.search(line) for _, line in lines)
    records = join_records(iter(lines), delimiter, rules.suffixes) if is_quoted else lines
    table: Table = []
    for number, line in records:
        cells = split_cells(line, delimiter, is_quoted)
        is_spaced = [cell.startswith(" ") for cell in cells[1:]]
        if delimiter in ",;" and any(is_spaced) and not is_spaced[0] and not rules.columns:
            raise InputError(
                f"{path}:{number}: a {delimiter!r} may be part of the text here. Put double quotes "
                "around the text, or begin the file with a header, such as: audio,text"
            )
        if "".join(cells).strip():
            table.append((number, [cell.strip() for cell in cells]))
    below_title = list(itertools.dropwhile(lambda row: sum(map(bool, row[1])) < 2, table))
    return _without_header(path, below_title or table, rules)


def _without_header(path: Path, table: Table, rules: Rules) -> Table:
    """A first row that alone names no audio file is a header whose names are not known."""
    if not table:
        raise InputError(f"{path}: it lists no utterances. Check that it is the right file.")
    has_audio = [any(_names_audio(cell, rules) for cell in cells) for _, cells in table[:2]]
    if has_audio != [False, True]:
        return table
    if isinstance(rules.columns.get("text"), int):
        return table[1:]
    raise InputError(
        f"{path}:{table[0][0]}: no header names an audio column; there are only "
        f"{', '.join(table[0][1])}. Set data.columns.audio and data.columns.text to two of them."
    )


def _find_delimiter(path: Path, head: list[str], rules: Rules) -> str:
    if sum("|" in line for line in head) >= len(head) / 2:
        return "|"
    for delimiter in "|\t;, ":
        rows = [cells for line in head if len(cells := split_cells(line, delimiter)) > 1]
        if delimiter == " ":
            rows = [cells[:1] for cells in rows]
        if sum(any(_names_audio(c, rules) for c in cells) for cells in rows) >= len(head) / 2:
            return delimiter
        if find_audio(path, [cells[0].strip() for cells in rows], rules):
            return delimiter
    if all(_names_audio(line, rules) for line in head):
        return "\t"  # a plain list of files
    raise InputError(
        f"{path}:1: no header names an audio column, and no column names audio files. Begin the "
        "file with a line such as audio,text, or set data.columns.audio and data.audio_dir."
    )
