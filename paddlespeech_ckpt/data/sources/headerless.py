"""Tables without a header: LJSpeech's, Piper's, and the file lists of VITS and its successors."""

import dataclasses
import itertools
import re
from pathlib import Path

from ...audio.io import SUFFIXES
from ...errors import InputError
from ..column_names import Role
from ..utterance import Utterance
from .audio_paths import find_audio
from .cells import join_records, split_cells
from .listing import read_rows
from .rules import Rules
from .table_layouts import LJSPEECH, is_sentence, layout_of, may_be_speakers
from .transcripts import columns_line, is_path, refuse_other_than_text

_HEAD = 20  # lines
_EXAMINED = 2000  # rows, spread over the table
_QUOTING = re.compile(r'^"|\|"[^|]*""[^|]*"(\||$)|^[^|"]*"(\||$)')
Table = list[tuple[int, list[str]]]


def read_headerless(path: Path, lines: list[tuple[int, str]], rules: Rules) -> list[Utterance]:
    """Return the utterances of a known layout, of audio and text, or by `data.columns`."""
    delimiter = _find_delimiter(path, [line for _, line in lines[:_HEAD]], rules)
    table = _split(path, lines, delimiter, rules)
    width = max(len(cells) for _, cells in table)
    for _, cells in table:
        cells += [""] * (width - len(cells))
    sample = [cells for _, cells in table[:: len(table) // _EXAMINED + 1]]
    columns = [list(column) for column in zip(*sample, strict=True)]
    audio = _audio_column(path, columns, rules) + 1
    roles: dict[Role, int] = {"audio": audio}
    if not _has_segments(rules):  # A file that is listed many times cannot serve as the id.
        roles["id"] = audio
    layout: dict[Role, int] | None = {}
    if not rules.columns.keys() & {"text", "text_file"}:
        layout = _find_layout(columns, audio, delimiter, rules)
    if layout is None:
        raise _unclear_columns(path, table, columns, audio, rules)
    if layout is LJSPEECH:
        for _, cells in table:
            cells[2] = cells[2] or cells[1]  # The normalised text may be left out.
    names = [f"column {number}" for number in range(1, width + 1)]
    rows = ((line, dict(zip(names, cells, strict=True))) for line, cells in table)
    settled = dataclasses.replace(rules, columns={**roles, **layout, **rules.columns})
    utterances = read_rows(path, rows, settled)
    if "text" in layout:
        refuse_other_than_text(utterances, layout["text"], rules.columns)
    return utterances


def _find_layout(
    columns: list[list[str]], audio: int, delimiter: str, rules: Rules
) -> dict[Role, int] | None:
    """Return the roles besides the audio, by number from 1, or None if they would be a guess."""
    free = _free_columns(columns, audio, rules)
    if not free:
        return {}
    if len(free) == 1:
        (number,) = free
        # Before the audio, a single word is more often an id than a text.
        is_text = number > audio or any(map(is_sentence, free[number]))
        return {"text": number} if is_text else None
    if delimiter != "|" or audio != 1:
        return None
    layout = layout_of(columns[: max(free)])
    return layout if layout and layout["text"] in free else None


def _free_columns(columns: list[list[str]], audio: int, rules: Rules) -> dict[int, list[str]]:
    """Return the columns that hold something and have no role yet, by number from 1."""
    taken = {audio, *rules.columns.values()}
    return {
        number: cells
        for number, cells in enumerate(columns, 1)
        if any(cells) and number not in taken
    }


def _unclear_columns(
    path: Path, table: Table, columns: list[list[str]], audio: int, rules: Rules
) -> InputError:
    """Return the error that shows a row, and proposes roles for the user to confirm."""
    free = _free_columns(columns, audio, rules)
    text = max(free, key=lambda number: _count_letters(free[number]))
    proposed: dict[Role, int] = {"audio": audio, "text": text}
    # The first column is left out, since it often holds ids.
    speakers = [n for n, cells in free.items() if n not in (1, text) and may_be_speakers(cells)]
    if len(speakers) == 1:
        proposed["speaker"] = speakers[0]
    line, cells = max(table, key=lambda row: sum(map(bool, row[1])))
    shown = ", ".join(f"{number} is {cell[:30]!r}" for number, cell in enumerate(cells, 1))
    return InputError(
        f"{path}:{line}: there is no header, so it is not clear which column is the text, or what "
        f"the others are ({shown}). Number the columns that are needed: audio, text, speaker, id, "
        f"language, start, end. If this is right, {columns_line({**proposed, **rules.columns})}"
    )


def _count_letters(cells: list[str]) -> int:
    """Spaces do not count, or a column of spelled letters would beat its own text."""
    return sum(sum(map(str.isalpha, cell)) for cell in cells if not is_path(cell))


def _audio_column(path: Path, columns: list[list[str]], rules: Rules) -> int:
    """Return the index of the column that names the files, with or without their suffix."""
    chosen = rules.columns.get("audio")
    if isinstance(chosen, int):
        return chosen - 1
    for index, cells in enumerate(columns):
        if sum(_names_audio(cell) for cell in cells) > len(cells) / 2:
            return index
    found = (
        n for n, cells in enumerate(columns) if find_audio(path, cells[:_HEAD], rules.audio_dir)
    )
    return next(found, 0)


def _has_segments(rules: Rules) -> bool:
    return bool(rules.columns.get("start") or rules.columns.get("channel"))


def _names_audio(cell: str) -> bool:
    return cell.strip().lower().endswith(SUFFIXES)


def _split(path: Path, lines: list[tuple[int, str]], delimiter: str, rules: Rules) -> Table:
    """Return the cells of each row, without a title above the rows and without empty rows."""
    if delimiter == " ":
        return [(number, line.strip().split(maxsplit=1)) for number, line in lines]
    # LJSpeech quotes nothing, so quotation marks there belong to the sentence. A program that
    # quotes leaves a doubled mark, a quoted name, or a cell that closes on a later line.
    is_quoted = delimiter != "|" or any(_QUOTING.search(line) for _, line in lines)
    records = join_records(iter(lines), delimiter) if is_quoted else lines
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
    has_audio = [any(_names_audio(cell) for cell in cells) for _, cells in table[:2]]
    if has_audio != [False, True]:
        return table
    if isinstance(rules.columns.get("text"), int):
        return table[1:]
    raise InputError(
        f"{path}:{table[0][0]}: no header names an audio column; there are only "
        f"{', '.join(table[0][1])}. Set data.columns.audio and data.columns.text to two of them."
    )


def _find_delimiter(path: Path, head: list[str], rules: Rules) -> str:
    # In a table with tabs, a bar may be part of a text, as between the words of "o n e | t w o".
    if sum("|" in line.partition("\t")[0] for line in head) >= len(head) / 2:
        return "|"
    for delimiter in "\t|;, ":
        rows = [cells for line in head if len(cells := split_cells(line, delimiter)) > 1]
        if delimiter == " ":
            rows = [cells[:1] for cells in rows]
        if sum(any(_names_audio(c) for c in cells) for cells in rows) >= len(head) / 2:
            return delimiter
        if find_audio(path, [cells[0].strip() for cells in rows], rules.audio_dir):
            return delimiter
    if all(_names_audio(line) for line in head):
        return "\t"  # a plain list of files
    raise InputError(
        f"{path}:1: no header names an audio column, and no column names audio files. Begin the "
        "file with a line such as audio,text, or set data.columns.audio and data.audio_dir."
    )
