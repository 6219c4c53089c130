"""Reads all rows of one listing, and says how its columns were understood."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...errors import InputError, abridge
from ...terminal import log
from ..column_names import EXTRA, Role
from ..utterance import Utterance
from .audio_paths import find_audio
from .columns import roles_among
from .rows import Row, RowReader
from .rules import Rules
from .time_units import find_time_unit
from .transcripts import refuse_other_than_text

_HEAD = 50  # rows that decide the audio's folder and the unit of time
_CONTENT: tuple[Role, ...] = ("audio", "text", "text_file")
_TOTAL = re.compile(r"(sub|grand )?totals?:?", re.IGNORECASE)


def read_rows(
    path: Path, rows: Iterable[tuple[int, Row]], rules: Rules, audio_folder: Path | None = None
) -> list[Utterance]:
    """Return the utterances of the numbered `rows` of the listing at `path`.

    `audio_folder` is where the format keeps its audio. Without it, the usual places are searched.
    """
    rows = _without_summaries(path, rows, rules)
    head = list(itertools.islice(rows, _HEAD))
    audio_folder = rules.audio_dir.absolute() if rules.audio_dir else audio_folder
    rules = dataclasses.replace(rules, time_unit=find_time_unit(path, head, rules))
    cells = [row.get(roles_among(tuple(row), rules).get("audio", "")) for _, row in head]
    names = [cell.strip() for cell in cells if isinstance(cell, str)]
    audio_folder, suffix = find_audio(path, names, audio_folder) or (audio_folder, "")
    read = RowReader(path, audio_folder, rules, suffix)
    utterances = [read(row, number) for number, row in itertools.chain(head, rows)]
    if not utterances:
        return []
    names = list(dict.fromkeys(itertools.chain(*read.roles_by_names)))
    used = list(dict.fromkeys(p for roles in read.roles_by_names.values() for p in roles.items()))
    roles = {role for role, _ in used}
    for role, column in rules.columns.items():
        if column is not None and role not in roles:
            raise InputError(
                f"{path}: data.columns.{role} is {column!r}, but the columns are "
                f"{abridge(names, 20)}. Name one of them."
            )
    if "text" in roles and "text" not in rules.columns:
        refuse_other_than_text(utterances, dict(used)["text"], rules.columns)
    _report(path, names, used, rules, audio_folder)
    if not roles & {"text", "text_file"}:
        mark_textless(
            utterances,
            f"{path}: no column holds the text; there are only {abridge(names, 20)}. Name one "
            "'text', or set data.columns.text to its name.",
        )
    elif not any(utterance.text for utterance in utterances):
        mark_textless(
            utterances,
            f"{path}: every row has an empty text. Fill the texts in, or set data.columns.text to "
            f"another of {abridge(names, 20)}.",
        )
    return utterances


def _without_summaries(
    path: Path, rows: Iterable[tuple[int, Row]], rules: Rules
) -> Iterator[tuple[int, Row]]:
    """Leave out what a spreadsheet adds to its rows: totals, units, and rows without values."""
    skipped = []
    for number, row in rows:
        roles = roles_among(tuple(row), rules)
        if "audio" in roles and _is_summary([row[roles[r]] for r in _CONTENT if r in roles]):
            skipped.append(number)
        else:
            yield number, row
    if skipped:
        log.warning(
            "%s: these lines have neither audio nor text, and are skipped: %s",
            path,
            abridge(skipped),
        )


def _is_summary(cells: list[object]) -> bool:
    """A real row may say "total" too, but then none of its cells is empty."""
    texts = [str(cell).strip() for cell in cells if cell is not None]
    filled = [text for text in texts if text]
    return len(filled) < len(cells) and all(map(_TOTAL.fullmatch, filled))


def mark_textless(utterances: list[Utterance], error: str) -> None:
    """Store the one `error` that a task raises if it needs text. A vocoder needs none."""
    for utterance in utterances:
        utterance.textless_error = error


def _report(
    path: Path, names: list[str], used: list[tuple[Role, str]], rules: Rules, folder: Path | None
) -> None:
    notes = []
    taken = {"", EXTRA, *(name for _, name in used)}
    unused = [name for name in names if name not in taken]
    if unused:
        notes.append(f"Not used: {abridge(unused, 10)}. They are kept in utterance.extra.")
    if rules.time_unit not in (None, "seconds"):
        notes.append(f"Times are in {rules.time_unit}.")
    if folder and folder != path.parent:
        notes.append(f"Audio paths start in {folder}.")
    if notes or any(role != name for role, name in used):
        columns = ", ".join(role if role == name else f"{name} as {role}" for role, name in used)
        log.info("%s", " ".join([f"{path}: read {columns}.", *notes]))
